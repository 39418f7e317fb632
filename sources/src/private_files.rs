//! What is never packed from a user's own project, whatever its settings say.

use memchr::memmem;
use sealcask_manifests::{Lock, Result, Spec};
use sealcask_tree::Content;

/// Keys are short, and a longer file that mentions one is code or documentation.
const MAX_KEY_BYTES: u64 = 64 << 10;
const PRIVATE_NAMES: [&str; 6] = [".netrc", ".npmrc", ".pypirc", "uv.toml", Spec::FILE_NAME, Lock::FILE_NAME];
const PRIVATE_ENDINGS: [&str; 5] = [".cask", ".env", ".key", ".p12", ".pfx"];

/// Whether the file at the relative `path` is a secret, or one of sealcask's own files.
pub(crate) fn is_private(path: &str, content: &Content) -> Result<bool> {
    let name = path.rsplit('/').next().unwrap_or_default();
    if PRIVATE_NAMES.contains(&name)
        || PRIVATE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || path.split('/').any(|name| name.starts_with(".env"))
    {
        return Ok(true);
    }
    let is_code = [".py", ".js", ".mjs", ".cjs"].iter().any(|ending| name.ends_with(ending));
    Ok(!is_code && content.size() <= MAX_KEY_BYTES && memmem::find(&content.bytes()?, b"PRIVATE KEY-----").is_some())
}
