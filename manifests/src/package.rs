//! The packages that a manifest lists.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::{Error, Integrity, Layer, Result, TreePath, is_default, serde_as_string};

/// A package URL of the form `pkg:TYPE/NAME@VERSION`, where the name includes any namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Purl {
    /// The purl type, such as `npm`, `pypi`, `conda` or `generic`.
    pub ecosystem: String,
    pub name: String,
    pub version: String,
}

impl Purl {
    pub fn new(ecosystem: &str, name: &str, version: &str) -> Self {
        Self { ecosystem: ecosystem.to_owned(), name: name.to_owned(), version: version.to_owned() }
    }

    pub fn is_shell(&self) -> bool {
        self.ecosystem == "conda" && self.name == crate::programs::SHELL
    }

    /// As users write it: `npm:@scope/name@1.0.0`.
    pub fn label(&self) -> String {
        format!("{}:{}@{}", self.ecosystem, self.name, self.version)
    }
}

fn percent_encode(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn percent_decode(text: &str) -> Option<Cow<'_, str>> {
    percent_decode_str(text).decode_utf8().ok().filter(|decoded| !decoded.is_empty())
}

impl FromStr for Purl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (ecosystem, rest) = text.strip_prefix("pkg:")?.split_once('/')?;
            let (name, version) = rest.rsplit_once('@')?;
            Some(Self::new(ecosystem, &percent_decode(name)?, &percent_decode(version)?))
        };
        let is_type =
            |ecosystem: &str| !ecosystem.is_empty() && ecosystem.bytes().all(|byte| byte.is_ascii_lowercase());
        // One spelling only, so that no package slips past a revocation under another.
        parse()
            .filter(|purl| is_type(&purl.ecosystem) && purl.to_string() == text)
            .ok_or_else(|| Error::malformed(format!("`{text}` is not a canonical package URL")))
    }
}

impl fmt::Display for Purl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let segments: Vec<String> = self.name.split('/').map(percent_encode).collect();
        write!(out, "pkg:{}/{}@{}", self.ecosystem, segments.join("/"), percent_encode(&self.version))
    }
}

serde_as_string!(Purl);

/// One copy of a package in a bundle. The same purl may be listed at several paths.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    pub purl: Purl,
    pub layer: Layer,
    /// The folder that it is unpacked into.
    pub path: TreePath,
    /// Of its archive. A project's own files, and a package inside another's archive, have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hash: Option<Integrity>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub license: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependencies: BTreeSet<Purl>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub install_scripts: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub native_code: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_purl_has_one_spelling() {
        let purl = Purl::new("npm", "@a/b", "1.0.0+x");
        assert_eq!(purl.to_string(), "pkg:npm/%40a/b@1.0.0%2Bx");
        assert_eq!(purl.to_string().parse::<Purl>().unwrap(), purl);
        for bad in ["pkg:npm/@a/b@1", "pkg:NPM/a@1", "pkg:npm/%61@1", "pkg:npm/a", "pkg:npm/a@", "pkg:npm/%é@1"] {
            assert!(bad.parse::<Purl>().is_err(), "{bad}");
        }
    }
}
