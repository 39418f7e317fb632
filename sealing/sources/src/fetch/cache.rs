//! The download cache: archives named by their hash. Anyone may have written to it, and many may at once.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sealcask_manifests::{ErrorKind, Integrity, IoContext, Result};
use sealcask_places::{AtomicFile, ensure_private_folder};
use sealcask_tree::{Content, Spool};
use tempfile::NamedTempFile;

use super::hash::check_hash;

pub(super) struct Cache {
    folder: PathBuf,
}

pub(super) enum Cached {
    Whole(Content),
    Damaged(PathBuf),
    Absent,
}

impl Cache {
    pub(super) fn new(root: &Path) -> Self {
        Self { folder: root.join("archives") }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn size_of(&self, hash: Integrity) -> Option<u64> {
        fs::metadata(self.path(hash)).ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len())
    }

    pub(super) fn read(&self, hash: Integrity, spool: &Spool) -> Result<Cached> {
        let path = self.path(hash);
        let Some((size, Ok(file))) = self.size_of(hash).map(|size| (size, File::open(&path))) else {
            return Ok(Cached::Absent);
        };
        match spool.add(file, size).and_then(|archive| check_hash("", &archive, hash).map(|()| archive)) {
            Ok(archive) => Ok(Cached::Whole(archive)),
            Err(error) if matches!(error.kind(), ErrorKind::Mismatch | ErrorKind::Malformed) => {
                Ok(Cached::Damaged(path))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn draft(&self) -> Result<NamedTempFile> {
        ensure_private_folder(&self.folder)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(AtomicFile::DRAFT_PREFIX).permissions(Permissions::from_mode(0o644));
        builder.tempfile_in(&self.folder).cannot("write in", &self.folder)
    }

    /// Every read is checked, so an entry need not be synced, and failing to keep one costs only a download.
    pub(super) fn keep(&self, draft: NamedTempFile, hash: Integrity) {
        let _ = draft.persist(self.path(hash));
    }

    fn path(&self, hash: Integrity) -> PathBuf {
        self.folder.join(format!("{}-{}", hash.algorithm(), hash.hex()))
    }
}
