//! Taking turns between processes.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use sealcask_manifests::{IoContext, Result};

use crate::folders::ensure_private_folder;

/// A shorter wait is not worth a word.
const QUIET_WAIT: Duration = Duration::from_millis(500);

static TELL: OnceLock<fn(&str)> = OnceLock::new();

/// An advisory lock, held until it is dropped or the process ends.
#[derive(Debug)]
#[must_use]
pub struct FileLock {
    _held: File,
}

impl FileLock {
    /// From now on, `tell` hears what a long wait is for.
    pub fn report_waits_to(tell: fn(&str)) {
        TELL.get_or_init(|| tell);
    }

    /// Waits until nobody else holds the lock at `path`.
    pub fn exclusive(path: &Path) -> Result<Self> {
        Self::on(open(path)?, path)
    }

    /// Waits until nobody holds the lock at `path` exclusively.
    pub fn shared(path: &Path) -> Result<Self> {
        Self::take(open(path)?, path, File::try_lock_shared, File::lock_shared)
    }

    /// Like [`Self::exclusive`], for a file or folder that is open.
    pub fn on(file: File, path: &Path) -> Result<Self> {
        Self::take(file, path, File::try_lock, File::lock)
    }

    fn take(
        file: File,
        path: &Path,
        try_lock: fn(&File) -> Result<(), TryLockError>,
        lock: fn(&File) -> std::io::Result<()>,
    ) -> Result<Self> {
        if try_lock(&file).is_err() {
            let ((waiting, ended), file) = (mpsc::channel::<()>(), &file);
            let locked = std::thread::scope(move |scope| {
                scope.spawn(move || {
                    if let (Err(RecvTimeoutError::Timeout), Some(tell)) = (ended.recv_timeout(QUIET_WAIT), TELL.get()) {
                        let holder = holder_of(file).unwrap_or_else(|| "another process".to_owned());
                        tell(&format!("waiting for {holder}, which holds {}", path.display()));
                    }
                });
                let locked = lock(file);
                drop(waiting);
                locked
            });
            locked.cannot("lock", path)?;
        }
        Ok(Self { _held: file })
    }
}

fn open(path: &Path) -> Result<File> {
    path.parent().map_or(Ok(()), ensure_private_folder)?;
    File::options().read(true).append(true).create(true).mode(0o600).open(path).cannot("lock", path)
}

/// A line of `/proc/locks` reads `1: FLOCK ADVISORY WRITE PID MAJOR:MINOR:INODE 0 EOF`.
fn holder_of(file: &File) -> Option<String> {
    let (inode, locks) = (format!(":{}", file.metadata().ok()?.ino()), fs::read_to_string("/proc/locks").ok()?);
    let pid = locks.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, _, pid, place, ..] if place.ends_with(&inode) => Some(pid),
        _ => None,
    })?;
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
    // Later words may be secrets.
    let command: Vec<&str> = line.split('\0').take(2).filter_map(|word| word.rsplit('/').next()).collect();
    Some(format!("`{}` (process {pid})", command.join(" ")))
}
