//! What the package managers' settings files have in common.

use std::path::{Path, PathBuf};

use sealcask_manifests::{Result, text, toml_file};
use sealcask_places::read_if_present;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// One that is set to nothing counts as not set.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// For a program in the jail that has the network.
pub(crate) fn proxy_variables() -> impl Iterator<Item = (&'static str, String)> {
    let names = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];
    names.into_iter().filter_map(|name| Some((name, variable(name)?)))
}

/// A file that is not there is empty.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = read_if_present(path, MAX_FILE_BYTES)?.unwrap_or_default();
    Ok(text::decode(&bytes).map_err(|error| error.in_file(path))?.text)
}

/// `${NAME}` stays as it is if the variable is not set; `${NAME?}` becomes nothing.
pub(crate) fn expand_variables(text: &str, variable: impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = text.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let expanded = piece.split_once('}').and_then(|(name, rest)| match name.strip_suffix('?') {
            Some(name) => Some(variable(name).unwrap_or_default() + rest),
            None => Some(variable(name)? + rest),
        });
        text + &expanded.unwrap_or_else(|| format!("${{{piece}"))
    })
}

pub(crate) fn expand_home(path: &str) -> PathBuf {
    sealcask_places::expand_tilde(path.as_ref()).unwrap_or_else(|| path.into())
}

pub(crate) fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let parse = |bytes: Vec<u8>| toml_file::parse(&bytes, &name).map_err(|error| error.in_file(path));
    read_if_present(path, MAX_FILE_BYTES)?.map(parse).transpose()
}
