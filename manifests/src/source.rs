//! Where a server comes from.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, serde_as_string};

/// A spec's `source`. What follows the colon is in the ecosystem's own grammar, which the resolver parses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// `@scope/name@1.2.3`, with any version, range or tag, or none.
    Npm(String),
    /// `name[extra]==1.2.3`, with any specifiers, or none.
    Pypi(String),
    /// A project's folder, relative to the spec.
    Path(String),
    /// An HTTPS address, or a file relative to the spec.
    Binary(String),
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.trim().split_once(':').map(|(kind, rest)| (kind, rest.trim().to_owned()));
        match parts.filter(|(_, rest)| !rest.is_empty()) {
            Some(("npm", rest)) => Ok(Self::Npm(rest)),
            Some(("pypi", rest)) => Ok(Self::Pypi(rest)),
            Some(("path", rest)) => Ok(Self::Path(rest)),
            Some(("binary", rest)) => Ok(Self::Binary(rest)),
            _ => Err(Error::malformed(format!("`{text}` is not a source"))
                .help("write `npm:PACKAGE`, `pypi:PACKAGE`, `path:FOLDER` or `binary:FILE-OR-URL`")),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Npm(rest) => write!(out, "npm:{rest}"),
            Self::Pypi(rest) => write!(out, "pypi:{rest}"),
            Self::Path(rest) => write!(out, "path:{rest}"),
            Self::Binary(rest) => write!(out, "binary:{rest}"),
        }
    }
}

serde_as_string!(Source);
