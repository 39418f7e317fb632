//! Writes that are whole or absent, even after a crash or on a full disk.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use sealcask_manifests::{Error, IoContext, Result};
use tempfile::NamedTempFile;

/// Who may read a new file. A file that is replaced keeps its mode and owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// This user alone.
    Private,
    /// Whoever the umask allows.
    Shared,
}

/// A file being written beside its destination. It is removed if it is dropped before a commit.
#[derive(Debug)]
pub struct AtomicFile {
    draft: NamedTempFile,
    destination: PathBuf,
}

impl AtomicFile {
    /// How the name of an unfinished file starts. One that a killed process left behind may be deleted.
    pub const DRAFT_PREFIX: &str = ".sealcask-draft-";

    /// Starts writing `destination`. If that is a symbolic link, the link stays and its target is replaced.
    pub fn create(destination: &Path, access: Access) -> Result<Self> {
        let destination =
            fs::canonicalize(destination).or_else(|_| std::path::absolute(destination)).cannot("write", destination)?;
        let existing = fs::metadata(&destination).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Err(Error::other(format!("cannot write {}: it is not a regular file", destination.display()))
                .help("name a file"));
        }
        let mode = if access == Access::Private || existing.is_some() { 0o600 } else { 0o666 };
        let draft = tempfile::Builder::new()
            .prefix(Self::DRAFT_PREFIX)
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder_of(&destination))
            .cannot("write", &destination)?;
        if let Some(existing) = existing {
            // Only root can give a file away. For anyone else the new file is their own, as after any editor.
            let _ = fchown(draft.as_file(), Some(existing.uid()), Some(existing.gid()));
            let mode = Permissions::from_mode(existing.mode() & 0o777);
            draft.as_file().set_permissions(mode).cannot("write", &destination)?;
        }
        Ok(Self { draft, destination })
    }

    pub fn file(&mut self) -> &mut File {
        self.draft.as_file_mut()
    }

    /// Puts the file in place, over any that is there.
    pub fn commit(self) -> Result<()> {
        let Self { draft, destination } = self;
        draft.as_file().sync_all().cannot("write", &destination)?;
        draft.persist(&destination).cannot("write", &destination)?;
        sync_folder_of(&destination)
    }

    /// Puts the file in place only if nothing is there. Returns whether it did.
    pub fn commit_if_absent(self) -> Result<bool> {
        let Self { draft, destination } = self;
        draft.as_file().sync_all().cannot("write", &destination)?;
        match draft.persist_noclobber(&destination) {
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            outcome => outcome.cannot("write", &destination).and_then(|_| sync_folder_of(&destination)).map(|()| true),
        }
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file().flush()
    }
}

pub fn write_atomically(destination: &Path, bytes: &[u8], access: Access) -> Result<()> {
    let mut file = AtomicFile::create(destination, access)?;
    file.write_all(bytes).cannot("write", destination)?;
    file.commit()
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn sync_folder_of(file: &Path) -> Result<()> {
    match File::open(folder_of(file)).and_then(|folder| folder.sync_all()) {
        // A folder that cannot be read, or a file system that cannot sync one, still has the whole file.
        Err(cause) if matches!(cause.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput) => Ok(()),
        outcome => outcome.cannot("write", file),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_file_keeps_its_link_and_mode() {
        let folder = tempfile::tempdir().unwrap();
        let (real, link) = (folder.path().join("real"), folder.path().join("link"));
        fs::write(&real, "old").unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        write_atomically(&link, b"new", Access::Shared).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&real).unwrap(), b"new");
        assert_eq!(fs::metadata(&real).unwrap().mode() & 0o777, 0o640);
    }

    #[test]
    fn an_abandoned_or_losing_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, "old").unwrap();
        AtomicFile::create(&path, Access::Private).unwrap().write_all(b"half").unwrap();
        assert!(!AtomicFile::create(&path, Access::Private).unwrap().commit_if_absent().unwrap());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
