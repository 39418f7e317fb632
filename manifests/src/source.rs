//! Where a server comes from.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::{Error, RemoteProject, Result, Sha256, serde_as_string};

/// A spec's `source`. What follows the colon is in the ecosystem's own grammar, which the resolver parses.
#[derive(Display, Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// `@scope/name@1.2.3`, with any version, range or tag, or none.
    #[display("npm:{_0}")]
    Npm(String),
    /// `name[extra]==1.2.3`, with any specifiers, or none.
    #[display("pypi:{_0}")]
    Pypi(String),
    /// A project's folder, or one script, relative to the spec.
    #[display("path:{_0}")]
    Path(String),
    /// An HTTPS address, or a file relative to the spec.
    #[display("binary:{_0}")]
    Binary(String),
    /// An MCP Bundle, likewise.
    #[display("mcpb:{_0}")]
    Mcpb(String),
    /// A repository, as [`RemoteProject::repository`] reads it.
    #[display("git:{_0}")]
    Git(String),
    /// The address of a project's tarball or zip.
    #[display("archive:{_0}")]
    Archive(String),
}

impl Source {
    /// `None` for a source that is neither `git:` nor `archive:`.
    pub fn remote_project(&self) -> Result<Option<RemoteProject>> {
        match self {
            Self::Git(text) => RemoteProject::repository(text).map(Some),
            Self::Archive(text) => RemoteProject::archive(text).map(Some),
            _ => Ok(None),
        }
    }

    /// The address or the path of a source that is one file.
    pub fn file(&self) -> Option<&str> {
        if let Self::Binary(place) | Self::Mcpb(place) = self { Some(place) } else { None }
    }

    /// The same kind of file, at another place.
    #[must_use]
    pub fn moved_to(&self, place: String) -> Self {
        if let Self::Mcpb(_) = self { Self::Mcpb(place) } else { Self::Binary(place) }
    }

    /// The same source, less any user name and password in its address.
    #[must_use]
    pub fn without_credentials(&self) -> Self {
        let Some((scheme, rest)) = self.file().and_then(|address| address.split_once("://")) else {
            return self.clone();
        };
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        self.moved_to(format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..]))
    }
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let checked = |source: Self| source.remote_project().map(|_| source);
        if RemoteProject::is_repository(text.trim()) {
            return checked(Self::Git(text.trim().trim_start_matches("git+").to_owned()));
        }
        let parts = text.trim().split_once(':').map(|(kind, rest)| (kind, rest.trim().to_owned()));
        match parts.filter(|(_, rest)| !rest.is_empty()) {
            Some(("npm", rest)) => Ok(Self::Npm(rest)),
            Some(("pypi", rest)) => Ok(Self::Pypi(rest)),
            Some(("path", rest)) => Ok(Self::Path(rest)),
            Some(("binary", rest)) => Ok(Self::Binary(rest)),
            Some(("mcpb", rest)) => Ok(Self::Mcpb(rest)),
            Some(("git", rest)) => checked(Self::Git(rest)),
            Some(("archive", rest)) => checked(Self::Archive(rest)),
            _ => Err(Error::malformed(format!("`{text}` is not a source")).help(
                "write `npm:PACKAGE`, `pypi:PACKAGE`, `path:FOLDER`, `git:URL`, `archive:URL`, `binary:FILE-OR-URL` or `mcpb:FILE-OR-URL`",
            )),
        }
    }
}

serde_as_string!(Source);

/// The file of a `binary:` source on one platform.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlatformBinary {
    pub source: Source,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Checksum>,
}

/// A SHA-256 as people paste it: in either case, with or without `sha256:`.
#[derive(Display, Clone, Copy, Debug, PartialEq, Eq)]
#[display("{}", _0.hex())]
pub struct Checksum(pub Sha256);

impl FromStr for Checksum {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.trim().to_ascii_lowercase();
        let digest = format!("sha256:{}", digits.strip_prefix("sha256:").unwrap_or(&digits)).parse();
        digest.map(Self).map_err(|_| {
            Error::malformed(format!("`{text}` is not a SHA-256")).help("write the 64 hex digits that sha256sum prints")
        })
    }
}

serde_as_string!(Checksum);
