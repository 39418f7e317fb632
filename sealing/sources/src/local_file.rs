//! An archive or executable on this machine.

use std::fs::{self, File};
use std::path::Path;

use sealcask_manifests::{Error, Integrity, IoContext, LockedPackage, Result};
use sealcask_tree::{Content, Spool};

pub(crate) fn read(path: &Path, spool: &Spool) -> Result<Content> {
    // Checked first: opening a pipe would wait for ever.
    let metadata = fs::metadata(path).cannot("read", path)?;
    if !metadata.is_file() {
        return Err(Error::other(format!("{} is not a file", path.display())).help("name an executable or an archive"));
    }
    spool.add(File::open(path).cannot("read", path)?, metadata.len()).map_err(|error| error.in_file(path))
}

/// The file, if it still has the hash that `package` pins.
pub(crate) fn read_pinned(path: &Path, package: &LockedPackage, spool: &Spool) -> Result<Content> {
    let content = read(path, spool)?;
    if package.hash == Some(Integrity::Sha256(content.sha256())) {
        return Ok(content);
    }
    Err(Error::mismatch(format!("{} does not match the lock", package.purl.label()))
        .in_file(path)
        .with("expected", package.hash.map_or("a hash in the lock".to_owned(), |hash| hash.to_string()))
        .with("found", content.sha256())
        .help("if the file was meant to change, run `sealcask lock --update`"))
}
