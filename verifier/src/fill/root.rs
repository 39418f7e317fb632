//! Making a manifest's entries below a folder, with modes that owe nothing to the umask.

use std::fs::File;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{self, AtFlags, Dir, Mode, OFlags};
use sealcask_manifests::{Entry, EntryKind, Error, IoContext, Result, layout};

const WRITING: OFlags = OFlags::WRONLY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
/// Told its size first, a tmpfs can give a file of at least this size huge pages.
const HUGE_PAGE_BYTES: u64 = 2 << 20;

pub(super) struct Root(OwnedFd);

pub(super) struct RootFile(File);

impl Root {
    pub(super) fn open_empty(folder: BorrowedFd<'_>) -> Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let listing = fs::openat(folder, ".", flags, Mode::empty()).and_then(Dir::new);
        for found in listing.cannot("read", "the private root")? {
            if !matches!(found.cannot("read", "the private root")?.file_name().to_bytes(), b"." | b"..") {
                return Err(Error::other("the folder to be filled is not empty"));
            }
        }
        folder.try_clone_to_owned().map(Self).cannot("read", "the private root")
    }

    pub(super) fn make_folders(&self, entries: &[Entry]) -> Result<()> {
        for Entry { path, kind } in entries.iter().filter(|entry| matches!(entry.kind, EntryKind::Folder { .. })) {
            let mode = Mode::from_raw_mode(kind.mode());
            fs::mkdirat(&self.0, path.relative(), mode)
                .and_then(|()| fs::chmodat(&self.0, path.relative(), mode, AtFlags::empty()))
                .cannot("make", path.as_str())?;
        }
        Ok(())
    }

    pub(super) fn make_links(&self, entries: &[Entry]) -> Result<()> {
        entries.iter().try_for_each(|Entry { path, kind }| match kind {
            EntryKind::Link { target } => fs::symlinkat(target, &self.0, path.relative()).cannot("make", path.as_str()),
            _ => Ok(()),
        })
    }

    pub(super) fn write_manifest(&self, bytes: &[u8]) -> Result<()> {
        let file = self.create_at(&layout::MANIFEST[1..], 0o644).cannot("make", layout::MANIFEST)?;
        RootFile(file).write_at(0, bytes)
    }

    pub(super) fn create(&self, Entry { path, kind }: &Entry) -> Result<RootFile> {
        let file = self.create_at(path.relative(), kind.mode()).cannot("make", path.as_str())?;
        if kind.size() >= HUGE_PAGE_BYTES {
            file.set_len(kind.size()).cannot("make", path.as_str())?;
        }
        Ok(RootFile(file))
    }

    /// Opens a file that [`Self::create`] made.
    pub(super) fn reopen(&self, Entry { path, .. }: &Entry) -> Result<RootFile> {
        let file = fs::openat(&self.0, path.relative(), WRITING, Mode::empty()).cannot("write", path.as_str())?;
        Ok(RootFile(file.into()))
    }

    fn create_at(&self, path: &str, mode: u32) -> rustix::io::Result<File> {
        let mode = Mode::from_raw_mode(mode);
        let file = fs::openat(&self.0, path, WRITING | OFlags::CREATE | OFlags::EXCL, mode)?;
        fs::fchmod(&file, mode).map(|()| file.into())
    }
}

impl From<Root> for OwnedFd {
    fn from(root: Root) -> Self {
        root.0
    }
}

impl RootFile {
    pub(super) fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.0.write_all_at(bytes, offset).cannot("write to", "the private root")
    }
}
