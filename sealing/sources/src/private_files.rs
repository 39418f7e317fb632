//! What is never packed from a user's own project, whatever its settings say.

use std::path::{Path, PathBuf};

use memchr::memmem;
use sealcask_manifests::{Lock, Result, Spec};
use sealcask_places::{AtomicFile, Places};
use sealcask_tree::Content;

/// Keys are short, and a longer file that mentions one is code or documentation.
pub(crate) const MAX_KEY_BYTES: u64 = 64 << 10;
const PRIVATE_NAMES: [&str; 6] = [".netrc", ".npmrc", ".pypirc", "uv.toml", Spec::FILE_NAME, Lock::FILE_NAME];
const PRIVATE_FOLDERS: [&str; 3] = [".aws", ".gnupg", ".ssh"];
const PRIVATE_ENDINGS: [&str; 8] = [".cask", ".env", ".jks", ".key", ".p12", ".pfx", ".ppk", ".pub"];
/// How a bundle starts, whatever it was named.
const BUNDLE_START: &[u8] = b"oci-layout\0";
const CODE_ENDINGS: [&str; 5] = [".py", ".js", ".mjs", ".cjs", ".ts"];

/// sealcask's own folders, as far as they lie in a project.
pub(crate) struct OwnFolders(Vec<PathBuf>);

impl OwnFolders {
    /// `project` has no link in it.
    pub(crate) fn in_project(places: &Places, project: &Path) -> Self {
        let real = places.all().into_iter().filter_map(|place| place.canonicalize().ok());
        Self(real.filter(|place| !project.starts_with(place)).collect())
    }

    pub(crate) fn hold(&self, real: &Path) -> bool {
        self.0.iter().any(|place| real.starts_with(place))
    }
}

/// Whether the file at the relative `path` is a secret, or one of sealcask's own files.
pub(crate) fn is_private(path: &str, content: &Content) -> Result<bool> {
    let length = if is_code(path) { BUNDLE_START.len() as u64 } else { MAX_KEY_BYTES + 1 };
    Ok(has_private_name(path) || starts_privately(path, &content.head(length)?))
}

/// `head` is the whole file, or more than [`MAX_KEY_BYTES`] of it.
pub(crate) fn starts_privately(path: &str, head: &[u8]) -> bool {
    head.starts_with(BUNDLE_START) || (!is_code(path) && head.len() as u64 <= MAX_KEY_BYTES && holds_private_key(head))
}

pub(crate) fn is_code(path: &str) -> bool {
    CODE_ENDINGS.iter().any(|ending| path.ends_with(ending))
}

pub(crate) fn has_private_name(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    PRIVATE_NAMES.contains(&name)
        || name.starts_with(AtomicFile::DRAFT_PREFIX)
        || PRIVATE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || path.split('/').any(|name| name.starts_with(".env") || PRIVATE_FOLDERS.contains(&name))
}

fn holds_private_key(bytes: &[u8]) -> bool {
    ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"].iter().any(|mark| memmem::find(bytes, mark.as_bytes()).is_some())
}
