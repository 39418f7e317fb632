//! Reading a whole file or folder that might be anything.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use sealcask_manifests::{ByteSize, Error, IoContext, Result};

/// Reads all of `path`, and refuses one longer than `limit` bytes.
pub fn read_bounded(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_open(File::open(path).cannot("read", path)?, path, limit)
}

/// Like [`read_bounded`], with `None` if nothing is there. A dangling link or any other failure is an error.
pub fn read_if_present(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    match File::open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        opened => read_open(opened.cannot("read", path)?, path, limit).map(Some),
    }
}

/// A folder that is not there is empty.
pub fn list_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    match std::fs::read_dir(folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listing => listing.and_then(|all| all.map(|entry| Ok(entry?.path())).collect()).cannot("read", folder),
    }
}

fn read_open(file: File, path: &Path, limit: u64) -> Result<Vec<u8>> {
    let stated = file.metadata().cannot("read", path)?.len();
    let mut bytes = Vec::new();
    if stated <= limit {
        bytes.reserve(stated as usize);
        file.take(limit.saturating_add(1)).read_to_end(&mut bytes).cannot("read", path)?;
    }
    if stated.max(bytes.len() as u64) > limit {
        return Err(Error::malformed(format!("{} is past the limit of {}", path.display(), ByteSize(limit)))
            .help("check that it is the file you mean"));
    }
    Ok(bytes)
}
