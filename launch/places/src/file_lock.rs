//! Taking turns between processes.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use sealcask_manifests::{IoContext, Result};

use crate::ensure_private_folder;

/// An advisory lock, held until it is dropped or the process ends.
#[derive(Debug)]
#[must_use]
pub struct FileLock {
    _held: File,
}

impl FileLock {
    /// Waits until nobody else holds the lock at `path`.
    pub fn exclusive(path: &Path) -> Result<Self> {
        Self::take(path, File::lock)
    }

    /// Waits until nobody holds the lock at `path` exclusively.
    pub fn shared(path: &Path) -> Result<Self> {
        Self::take(path, File::lock_shared)
    }

    fn take(path: &Path, lock: fn(&File) -> std::io::Result<()>) -> Result<Self> {
        path.parent().map_or(Ok(()), ensure_private_folder)?;
        let file = File::options().read(true).append(true).create(true).mode(0o600).open(path).cannot("lock", path)?;
        lock(&file).cannot("lock", path)?;
        Ok(Self { _held: file })
    }
}
