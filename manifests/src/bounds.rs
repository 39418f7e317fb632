//! The sizes past which input is refused.

use crate::{ByteSize, Error, Result};

/// Files, folders and links in one bundle.
pub(crate) const MAX_FILES: usize = 500_000;
pub const MAX_UNPACKED_BYTES: u64 = 8 << 30;
pub const MAX_MANIFEST_BYTES: u64 = 128 << 20;
/// JSON values in a manifest, besides its list of files.
pub(crate) const MAX_MANIFEST_VALUES: usize = 500_000;
/// Of a path, or of a link's target.
pub const MAX_PATH_BYTES: usize = 4095;
pub const MAX_SIGNATURES: usize = 64;
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// JSON nested this deep is refused. It is also serde_json's own bound.
pub const MAX_JSON_DEPTH: usize = 128;

pub fn check_file_count(count: usize) -> Result<()> {
    if count > MAX_FILES {
        return Err(Error::malformed(format!("past the limit of {MAX_FILES} files")));
    }
    Ok(())
}

pub fn check_unpacked_bytes(bytes: u64) -> Result<()> {
    if bytes > MAX_UNPACKED_BYTES {
        return Err(Error::malformed(format!("past the limit of {} unpacked", ByteSize(MAX_UNPACKED_BYTES))));
    }
    Ok(())
}

pub fn check_manifest_bytes(bytes: u64) -> Result<()> {
    if bytes > MAX_MANIFEST_BYTES {
        return Err(Error::malformed(format!("past the limit of {} for a manifest", ByteSize(MAX_MANIFEST_BYTES))));
    }
    Ok(())
}
