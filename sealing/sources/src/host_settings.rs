//! What the package managers' settings files have in common.

use std::path::PathBuf;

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
