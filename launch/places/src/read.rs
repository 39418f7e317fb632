//! Reading a whole file or folder that might be anything.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use sealcask_manifests::{ByteSize, Error, IoContext, Result};

/// Reads all of `path`, and refuses one longer than `limit` bytes.
pub fn read_bounded(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_open(File::open(path).cannot("read", path)?, path, limit)
}

/// Like [`read_bounded`], for a file that the user has not named. `None` if nothing is there.
///
/// A dangling link is an error. So is a pipe, which could keep us waiting for ever.
pub fn read_if_present(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let file = match rustix::fs::open(path, OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()) {
        Err(Errno::NOENT) if !path.is_symlink() => return Ok(None),
        opened => File::from(opened.cannot("read", path)?),
    };
    if file.metadata().cannot("read", path)?.file_type().is_fifo() {
        return Err(Error::other(format!("{} is a pipe, not a file", path.display())).help("save its text in a file"));
    }
    read_open(file, path, limit).map(Some)
}

/// Like [`read_if_present`], for a file that must be there.
pub fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_if_present(path, limit)?.ok_or(Errno::NOENT).cannot("read", path)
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
