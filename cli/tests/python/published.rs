//! A real server from the default index.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use sealcask_manifests::Sha256;
use sealcask_testkit::{Run, sealed_time, tool};
use serde_json::json;

use crate::{SEALCASK, SITE_PACKAGES, call, files_of, lock_in, package, packages, user_with_installed};

#[test]
fn the_time_server_converts_a_time() {
    let user = user_with_installed(&sealed_time(SEALCASK).join("time.cask"));
    let arguments = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    assert!(call(&user, "time", "convert_time", arguments).contains("21:00"));
}

#[test]
fn the_lock_pins_wheels_and_edges_and_no_address() {
    let lock = lock_in(&sealed_time(SEALCASK));
    assert!(!lock["platforms"].to_string().contains("://"));
    let core = package(&lock, "pkg:pypi/pydantic-core@");
    assert!(core["file"].as_str().unwrap().contains("-cp312-cp312-manylinux"), "{core}");
    assert!(core["hash"].as_str().unwrap().starts_with("sha256:"));
    assert_eq!((&core["native_code"], &core["license"]), (&json!(true), &json!("MIT")));
    assert!(package(&lock, "pkg:pypi/pydantic@")["dependencies"].as_array().unwrap().contains(&core["purl"]));
}

#[test]
fn the_root_is_small_and_holds_no_installer() {
    let files = files_of(&sealed_time(SEALCASK).join("time.cask"));
    let installers: Vec<_> = files
        .keys()
        .filter(|path| path.contains("/pip") && !path.contains("/pipe") || path.contains("ensurepip"))
        .collect();
    assert!(installers.is_empty(), "{installers:?}");
    let bytes: u64 = files.values().filter_map(|entry| entry["size"].as_u64()).sum();
    assert!(bytes <= 120 << 20, "{bytes}");
}

#[test]
fn real_wheels_are_laid_out_as_uv_does() {
    let folder = sealed_time(SEALCASK);
    let lock = lock_in(&folder);
    let purls =
        packages(&lock).iter().filter_map(|package| package["purl"].as_str().unwrap().strip_prefix("pkg:pypi/"));
    let pins: Vec<String> = purls.map(|purl| purl.replace('@', "==")).collect();
    let ours = comparable(&folder.join("time.cask"));
    assert!(ours.contains_key(&format!("{SITE_PACKAGES}/mcp_server_time/server.py")));
    assert_eq!(ours, installed_by_uv(&pins));
}

/// The hash of each file in a bundle's app, or nothing where installers differ by design.
pub(crate) fn comparable(cask: &Path) -> BTreeMap<String, String> {
    let files = files_of(cask).into_iter().filter(|(path, _)| path.starts_with("/cask/app/"));
    files.filter_map(|(path, entry)| for_comparison(path, entry["sha256"].as_str()?.to_owned())).collect()
}

/// The same for the environment that the real uv makes.
pub(crate) fn installed_by_uv(requirements: &[String]) -> BTreeMap<String, String> {
    let scratch = tempfile::tempdir().unwrap();
    let app = scratch.path().join("app");
    let platform = format!("{}-manylinux_2_39", sealcask_manifests::Platform::HOST.machine());
    let mut install = Command::new(tool("uv"));
    install
        .args(["pip", "install", "--no-deps", "--only-binary=:all:", "--python-platform", &platform, "--prefix"])
        .arg(&app);
    install.arg("--python").arg(tool("python3")).arg("--cache-dir").arg(sealcask_testkit::test_cache().join("uv"));
    install.args(requirements).run().succeeds();

    let files = walkdir::WalkDir::new(&app).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    let hashed = files.filter_map(|file| {
        let path = Path::new("/cask/app").join(file.path().strip_prefix(&app).unwrap());
        for_comparison(path.to_str().unwrap().to_owned(), Sha256::of(&fs::read(file.path()).unwrap()).to_string())
    });
    hashed.collect()
}

fn for_comparison(path: String, hash: String) -> Option<(String, String)> {
    let of_one_installer = ["/.lock", "/pyvenv.cfg", ".pyc", "/REQUESTED", "/direct_url.json", "/uv_cache.json"];
    let names_the_installer =
        path.starts_with("/cask/app/bin/") || path.ends_with("/RECORD") || path.ends_with("/INSTALLER");
    let is_compared = !of_one_installer.iter().any(|ending| path.ends_with(ending));
    is_compared.then(|| (path, if names_the_installer { String::new() } else { hash }))
}
