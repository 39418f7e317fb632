//! The files of the log: `000001.jsonl` and on, and `head`, which is the writers' lock and remembers the last record.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use sealcask_manifests::{IoContext, Result, json};
use serde::{Deserialize, Serialize};

use super::Audit;
use super::record::{FORMAT, Link};

/// The head is padded to one sector, which is written whole or not at all.
const HEAD_BYTES: usize = 512;

/// Nothing is synced, so after a restart of the machine the head may be ahead of the log through no one's fault.
static BOOT: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned());

/// Where the last writer left off.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Head {
    format: u32,
    pub(super) last: Link,
    pub(super) file: u64,
    pub(super) length: u64,
    boot: String,
}

impl Head {
    pub(super) fn new(last: Link, file: u64, length: u64) -> Self {
        Self { format: FORMAT, last, file, length, boot: BOOT.clone() }
    }

    pub(super) fn read(file: &File) -> Option<Self> {
        let mut bytes = [0; HEAD_BYTES];
        let length = file.read_at(&mut bytes, 0).ok()?;
        serde_json::from_slice(&bytes[..length]).ok().filter(|head: &Self| head.format == FORMAT)
    }

    pub(super) fn write(&self, file: &File) -> Result<()> {
        let mut bytes = json::to_compact(self)?;
        bytes.resize(HEAD_BYTES - 1, b' ');
        bytes.push(b'\n');
        file.write_all_at(&bytes, 0).cannot("write", "the head of the audit log")
    }

    /// Whether a log that ends in `last`, and then `torn_bytes` of an unfinished line, has lost its end to a person.
    pub(super) fn shows_removal(&self, last: Link, torn_bytes: u64) -> bool {
        let has_crashed = self.boot != *BOOT || (torn_bytes > 0 && last.seq + 1 == self.last.seq);
        last.seq <= self.last.seq && last != self.last && !has_crashed
    }
}

impl Audit {
    pub(super) fn head_path(&self) -> PathBuf {
        self.folder.join("head")
    }

    pub(super) fn file_path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number:06}.jsonl"))
    }

    /// In order.
    pub(super) fn file_numbers(&self) -> Result<Vec<u64>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.cannot("read", &self.folder)?,
        };
        let number = |entry: fs::DirEntry| {
            let number = entry.file_name().to_str()?.strip_suffix(".jsonl")?.parse().ok()?;
            (entry.path() == self.file_path(number)).then_some(number)
        };
        let mut numbers: Vec<u64> = entries.flatten().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Whether the lock was taken. Its holder may have been stopped, and then keeps it for as long as it likes.
pub(super) fn lock_within(patience: Duration, try_lock: impl Fn() -> Result<(), TryLockError>) -> io::Result<bool> {
    let start = Instant::now();
    loop {
        match try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(100) + start.elapsed() / 8),
            outcome => return Ok(outcome.map(|()| true)?),
        }
    }
}
