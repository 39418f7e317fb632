//! Writes that are whole or absent, even after a crash or on a full disk.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use sealcask_manifests::{Error, IoContext, Result};
use tempfile::TempPath;

/// Who may read a new file. A file that is replaced keeps its mode and owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// This user alone.
    Private,
    /// Whoever the umask allows.
    Shared,
}

/// A file being written beside its destination. It is removed if it is dropped before a commit.
///
/// Where the file system allows, it has no name until then, so that a killed process leaves nothing behind either.
#[derive(Debug)]
pub struct AtomicFile {
    file: File,
    name: Option<TempPath>,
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
        let (file, name) = open_draft(folder_of(&destination), mode).cannot("write", &destination)?;
        if let Some(existing) = existing {
            // Only root can give a file away. For anyone else the new file is their own, as after any editor.
            let _ = fchown(&file, Some(existing.uid()), Some(existing.gid()));
            let mode = Permissions::from_mode(existing.mode() & 0o777);
            file.set_permissions(mode).cannot("write", &destination)?;
        }
        Ok(Self { file, name, destination })
    }

    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// Puts the file in place, over any that is there.
    pub fn commit(self) -> Result<()> {
        let (draft, destination) = self.finish()?;
        draft.persist(&destination).cannot("write", &destination)?;
        sync_folder_of(&destination)
    }

    /// Puts the file in place only if nothing is there. Returns whether it did.
    pub fn commit_if_absent(self) -> Result<bool> {
        let (draft, destination) = self.finish()?;
        match draft.persist_noclobber(&destination) {
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            outcome => outcome.cannot("write", &destination).and_then(|_| sync_folder_of(&destination)).map(|()| true),
        }
    }

    /// Gives the draft's name, once all of it is on disk, and the destination.
    fn finish(self) -> Result<(TempPath, PathBuf)> {
        let Self { file, name, destination } = self;
        file.sync_all().cannot("write", &destination)?;
        let name = name.map_or_else(|| give_name(&file, folder_of(&destination)), Ok).cannot("write", &destination)?;
        Ok((name, destination))
    }
}

fn open_draft(folder: &Path, mode: u32) -> io::Result<(File, Option<TempPath>)> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    match rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).map(File::from) {
        Ok(file) if path_in_proc(&file).exists() => Ok((file, None)),
        _ => {
            let mut named = tempfile::Builder::new();
            let named = named.prefix(AtomicFile::DRAFT_PREFIX).permissions(Permissions::from_mode(mode));
            named.tempfile_in(folder).map(|draft| draft.into_parts()).map(|(file, name)| (file, Some(name)))
        }
    }
}

/// A link cannot replace a file, so the draft has a name of its own for the moment before it is renamed.
fn give_name(file: &File, folder: &Path) -> io::Result<TempPath> {
    let link = |name: &Path| Ok(rustix::fs::linkat(CWD, path_in_proc(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
    Ok(tempfile::Builder::new().prefix(AtomicFile::DRAFT_PREFIX).make_in(folder, link)?.into_temp_path())
}

fn path_in_proc(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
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
    fn a_draft_has_no_name_for_a_kill_to_leave_behind() {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let mut file = AtomicFile::create(&folder.path().join("file"), Access::Private).unwrap();
        file.write_all(b"whole").unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        file.commit().unwrap();
        assert_eq!(fs::read(folder.path().join("file")).unwrap(), b"whole");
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
