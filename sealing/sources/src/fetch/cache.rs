//! The download cache: archives named by their hash. Anyone may have written to it, and many may at once.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use sealcask_manifests::{ByteSize, Error, ErrorKind, Integrity, IoContext, Lock, Result};
use sealcask_places::{AtomicFile, Places, ensure_private_folder, list_folder};
use sealcask_tree::{Content, Spool};
use tempfile::NamedTempFile;

use super::hash::check_hash;

const LIMIT_VARIABLE: &str = "SEALCASK_CACHE_LIMIT";
const DEFAULT_LIMIT: ByteSize = ByteSize(2 << 30);

/// An archive's time of change is that of its last use. When this is dropped, those past the limit go, oldest first.
pub(super) struct Cache {
    folder: PathBuf,
    limit: ByteSize,
    has_grown: AtomicBool,
}

pub(super) enum Cached {
    Whole(Content),
    Damaged(PathBuf),
    Absent,
}

impl Cache {
    pub(super) fn new(root: &Path) -> Result<Self> {
        let limit = std::env::var_os(LIMIT_VARIABLE).filter(|text| !text.is_empty());
        let limit = limit.map_or(Ok(DEFAULT_LIMIT), |text| text.to_string_lossy().parse());
        let limit = limit.map_err(|error: Error| {
            error.context(format!("{LIMIT_VARIABLE} is not a size")).with_kind(ErrorKind::Usage)
        })?;
        Ok(Self { folder: root.join("archives"), limit, has_grown: false.into() })
    }

    /// Deletes the archives that are not `wanted`, and then those past the limit. Gives their bytes.
    fn trim(&self, is_wanted: impl Fn(&Path) -> bool) -> u64 {
        const DRAFT_LIFE: Duration = Duration::from_secs(24 * 3600);
        let describe = |path: PathBuf| {
            let (file, name) = (path.symlink_metadata().ok()?, path.file_name()?.to_str()?);
            let used = file.modified().ok()?;
            // The user may have pointed the cache at a folder that holds other things.
            let is_ours = match name.split_once('-') {
                _ if name.starts_with(AtomicFile::DRAFT_PREFIX) => used.elapsed().is_ok_and(|age| age > DRAFT_LIFE),
                hash => hash
                    .is_some_and(|(kind, hex)| kind.starts_with("sha") && hex.len() >= 40 && hex::decode(hex).is_ok()),
            };
            (is_ours && file.is_file()).then_some((Reverse(used), file.len(), path))
        };
        let mut archives: Vec<_> = list_folder(&self.folder).into_iter().flatten().filter_map(describe).collect();
        archives.sort();
        let (mut kept, mut freed) = (0, 0);
        for (_, bytes, path) in archives {
            if is_wanted(&path) && kept + bytes <= self.limit.0 {
                kept += bytes;
            } else if fs::remove_file(path).is_ok() {
                freed += bytes;
            }
        }
        freed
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
        let _ = file.set_modified(SystemTime::now());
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
        self.has_grown.store(true, Ordering::Relaxed);
        let _ = draft.persist(self.path(hash));
    }

    fn path(&self, hash: Integrity) -> PathBuf {
        self.folder.join(format!("{}-{}", hash.algorithm(), hash.hex()))
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        if *self.has_grown.get_mut() {
            self.trim(|_| true);
        }
    }
}

/// Deletes the downloads that none of `locks` names, and gives their bytes.
pub fn trim_downloads(places: &Places, locks: &[Lock]) -> Result<u64> {
    let cache = Cache::new(&places.cache)?;
    let packages = locks.iter().flat_map(Lock::all_packages);
    let wanted: BTreeSet<PathBuf> = packages.filter_map(|package| Some(cache.path(package.hash?))).collect();
    Ok(cache.trim(|path| wanted.contains(path)))
}
