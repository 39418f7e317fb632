//! Lists `catalog/*.toml` for `src/catalog.rs` to embed, so that a new entry is one new file.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=catalog");
    let mut names = Vec::new();
    for file in fs::read_dir("catalog")? {
        names.extend(file?.file_name().into_string().ok().filter(|name| name.ends_with(".toml")));
    }
    names.sort();
    let embed = |name| format!("include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/catalog/\", {name:?})),");
    let list: String = names.iter().map(embed).collect();
    let out_folder = env::var_os("OUT_DIR").map(PathBuf::from).ok_or(io::ErrorKind::NotFound)?;
    fs::write(out_folder.join("catalog.rs"), format!("&[{list}]"))
}
