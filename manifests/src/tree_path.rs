//! A path inside a bundle.

use std::borrow::Borrow;
use std::str::FromStr;

use derive_more::Display;

use crate::bounds::MAX_PATH_BYTES;
use crate::{Error, Result, serde_as_string};

const MAX_COMPONENT_BYTES: usize = 255;

/// An absolute UTF-8 path below the root, with exactly one spelling. A parent sorts before its children.
#[derive(Display, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreePath(String);

impl TreePath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The path without its leading slash.
    pub fn relative(&self) -> &str {
        &self.0[1..]
    }

    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// `None` for an entry directly in the root.
    pub fn parent(&self) -> Option<Self> {
        self.parent_str().map(|parent| Self(parent.to_owned()))
    }

    pub(crate) fn parent_str(&self) -> Option<&str> {
        self.0.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty())
    }

    /// Appends a path from outside, such as an archive's. `.` and doubled slashes are dropped; `..` and an
    /// absolute path are refused.
    pub fn join(&self, relative: &str) -> Result<Self> {
        if relative.starts_with('/') {
            return Err(bad_path(relative, "it is absolute"));
        }
        let mut joined = self.0.clone();
        for component in relative.split('/').filter(|component| !matches!(*component, "" | ".")) {
            joined.push('/');
            joined.push_str(component);
        }
        flaw(&joined).map_or(Ok(Self(joined)), |cause| Err(bad_path(relative, cause)))
    }

    /// What follows `folder` and its slash, if this path lies below it.
    pub fn below(&self, folder: &str) -> Option<&str> {
        self.0.strip_prefix(folder)?.strip_prefix('/')
    }

    /// Whether this path is `folder` or lies below it.
    pub fn is_within(&self, folder: &str) -> bool {
        self.0 == folder || self.below(folder).is_some()
    }
}

fn flaw(path: &str) -> Option<&'static str> {
    let Some(relative) = path.strip_prefix('/') else {
        return Some("it does not start with `/`");
    };
    if path.len() > MAX_PATH_BYTES {
        return Some("it is longer than 4095 bytes");
    }
    // Every launch reads thousands of paths, and this clears most of them without a branch.
    let pairs = path.bytes().zip(relative.bytes());
    let is_odd = |(before, byte): (u8, u8)| (byte == 0) | ((before == b'/') & ((byte == b'/') | (byte == b'.')));
    if path.len() <= MAX_COMPONENT_BYTES && !path.ends_with('/') && !pairs.fold(false, |any, pair| any | is_odd(pair)) {
        return None;
    }
    if path.contains('\0') {
        return Some("it holds a NUL");
    }
    relative.as_bytes().split(|byte| *byte == b'/').find_map(|component| match component {
        b".." => Some("it goes up through `..`"),
        b"" | b"." => Some("it is not normalised"),
        _ if component.len() > MAX_COMPONENT_BYTES => Some("a name in it is longer than 255 bytes"),
        _ if component.starts_with(b".wh.") => Some("container runtimes read a `.wh.` name as a whiteout"),
        _ => None,
    })
}

fn bad_path(path: &str, cause: &str) -> Error {
    Error::malformed(format!("the path `{path}` cannot be in a bundle: {cause}"))
}

impl FromStr for TreePath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        flaw(text).map_or_else(|| Ok(Self(text.to_owned())), |cause| Err(bad_path(text, cause)))
    }
}

impl Borrow<str> for TreePath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

serde_as_string!(TreePath);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_joined_path_never_leaves_its_folder() {
        let app: TreePath = "/cask/app".parse().unwrap();
        assert_eq!(app.join("./a//b/./c/").unwrap().as_str(), "/cask/app/a/b/c");
        for bad in ["../x", "a/../b", "/etc/passwd", "a\0", ".wh.a"] {
            assert!(app.join(bad).is_err(), "{bad}");
        }
        assert!(!"/cask/apple".parse::<TreePath>().unwrap().is_within("/cask/app"));
    }

    #[test]
    fn only_the_normal_spelling_parses() {
        for bad in ["", "/", "a", "/a/", "/a//b", "/./a", "/a/.."] {
            assert!(bad.parse::<TreePath>().is_err(), "{bad}");
        }
    }
}
