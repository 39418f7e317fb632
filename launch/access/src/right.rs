//! One grant that no flag states.

use std::path::{Path, PathBuf};

use derive_more::Display;
use sealcask_manifests::{IoContext, NetRule, Result, shell};
use sealcask_places::{HostPath, expand_tilde};
use serde::{Deserialize, Serialize};

#[derive(Display, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "Stored")]
pub enum Right {
    #[display("read {}", _0.written.display())]
    Read(Place),
    #[display("write {}", _0.written.display())]
    Write(Place),
    #[display("net {_0}")]
    Net(NetRule),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    /// Absolute, or below `~`.
    pub written: PathBuf,
    /// Where it led when the user agreed. A link that appears later must not move the grant.
    pub real: PathBuf,
}

/// Our parser takes an enum only as a word.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    read: Option<Place>,
    write: Option<Place>,
    net: Option<NetRule>,
}

impl TryFrom<Stored> for Right {
    type Error = &'static str;

    fn try_from(Stored { read, write, net }: Stored) -> Result<Self, Self::Error> {
        match (read, write, net) {
            (Some(place), None, None) => Ok(Self::Read(place)),
            (None, Some(place), None) => Ok(Self::Write(place)),
            (None, None, Some(rule)) => Ok(Self::Net(rule)),
            _ => Err("a grant has one of `read`, `write` and `net`"),
        }
    }
}

impl Place {
    /// A relative path starts from this process's folder.
    pub fn of(written: &Path) -> Result<Self> {
        let found = resolve(written)?;
        let is_below_home = written.starts_with("~") && written.iter().all(|part| part != "..");
        Ok(Self {
            written: if is_below_home { written.components().collect() } else { found.spelling },
            real: found.real,
        })
    }

    pub fn has_moved(&self) -> bool {
        !resolve(&self.written).is_ok_and(|found| found.real == self.real)
    }
}

fn resolve(written: &Path) -> Result<HostPath> {
    let absolute = expand_tilde(written).map_or_else(|| std::path::absolute(written), Ok);
    Ok(HostPath::resolve(&absolute.cannot("find", written)?))
}

impl Right {
    pub fn to_path(place: Place, is_writable: bool) -> Self {
        if is_writable { Self::Write(place) } else { Self::Read(place) }
    }

    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Read(place) | Self::Write(place) => Some(place),
            Self::Net(_) => None,
        }
    }

    /// As `run` and `allow` take it, fit to be pasted into a shell.
    pub fn flag(&self) -> String {
        match self {
            Self::Read(place) => format!("--read {}", shell::word(place.written.display())),
            Self::Write(place) => format!("--write {}", shell::word(place.written.display())),
            Self::Net(rule) => format!("--net {}", shell::word(rule)),
        }
    }

    /// What follows "to" in a question.
    pub fn in_words(&self) -> String {
        let (verb, Place { written, real }) = match self {
            Self::Read(place) => ("read", place),
            Self::Write(place) => ("read and write", place),
            Self::Net(rule) => return format!("connect to {rule}"),
        };
        let what = if real.is_dir() { "everything in the folder" } else { "the file" };
        let really = if real == written { String::new() } else { format!(", which is {}", real.display()) };
        format!("{verb} {what} {}{really}", written.display())
    }
}
