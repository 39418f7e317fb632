//! Names that are safe wherever they are used.

use std::str::FromStr;

use derive_more::Display;

use crate::{Error, Result, serde_as_string};

/// A bundle's name. It is valid as a file name, an OCI reference name and part of a tool name.
#[derive(Display, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

const MAX_NAME_LENGTH: usize = 64;

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The valid name closest to `text`, if it has any ASCII letter or digit.
    pub fn derived_from(text: &str) -> Option<Self> {
        let words: Vec<&str> =
            text.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut name = words.join("-").to_ascii_lowercase();
        name.truncate(MAX_NAME_LENGTH);
        name.trim_end_matches('-').parse().ok()
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        // A `.cask` ending would make the name read as a file.
        if text.len() <= MAX_NAME_LENGTH && text.split(['-', '_', '.']).all(is_word) && !text.ends_with(".cask") {
            return Ok(Self(text.to_owned()));
        }
        Err(Error::malformed(format!("`{text}` is not a valid name")).help(format!(
            "use up to {MAX_NAME_LENGTH} ASCII letters and digits, with a single `-`, `_` or `.` between them"
        )))
    }
}

serde_as_string!(Name);

/// The name of an environment variable or a secret.
#[derive(Display, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VariableName(String);

impl VariableName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for VariableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let starts_well = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
        if starts_well && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
            return Ok(Self(text.to_owned()));
        }
        // What follows an `=` may be a secret.
        let shown = text.split_once('=').map_or(text.to_owned(), |(name, _)| format!("{name}=…"));
        Err(Error::malformed(format!("`{shown}` is not a variable's name"))
            .help("use ASCII letters, digits and `_`, and start with a letter"))
    }
}

serde_as_string!(VariableName);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_be_a_path_a_flag_or_a_gateway_separator() {
        for bad in ["", "..", "a/b", "-a", "a__b", "a b", "é", "a@b", "old.cask"] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
        assert_eq!(Name::derived_from("@Scope/My__Server!").unwrap().as_str(), "scope-my-server");
        assert_eq!(Name::derived_from("日本"), None);
    }
}
