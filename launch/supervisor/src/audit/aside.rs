//! What could not go into the chain when it happened. The next writer that can, puts it there.
//!
//! `waiting/` has a file for each record that found the lock taken. The length of `unwritten` counts those that found the
//! disk full: a file with no content needs no space.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use sealcask_manifests::{IoContext, Result, json};
use sealcask_places::{ensure_private_folder, list_folder, read_bounded};

use super::files::open;
use super::record::{ITSELF, MAX_LINE_BYTES};
use super::{Audit, AuditEvent, AuditRecord};

impl Audit {
    pub(super) fn set_aside(&self, record: &AuditRecord) -> Result<()> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (time, count) = (record.time.as_nanosecond(), COUNT.fetch_add(1, Ordering::Relaxed));
        let name = format!("{time:020}-{}-{count:010}.json", record.pid);
        let (draft, bytes) = (self.folder.join(format!(".{name}")), json::to_compact(record)?);
        let place = || loop {
            ensure_private_folder(&self.waiting_folder())?;
            match fs::rename(&draft, self.waiting_folder().join(&name)) {
                // A writer has just emptied the folder, and removed it.
                Err(cause) if cause.kind() == ErrorKind::NotFound && draft.exists() => {}
                outcome => return outcome.cannot("write", &draft),
            }
        };
        let written = open(&draft).and_then(|mut file| file.write_all(&bytes)).cannot("write", &draft);
        written.and_then(|()| place()).inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    /// Oldest first. One that a power cut has spoilt is a gap.
    pub(super) fn waiting(&self) -> Result<impl Iterator<Item = (PathBuf, AuditRecord)>> {
        let mut paths = list_folder(&self.waiting_folder())?;
        paths.sort_unstable();
        Ok(paths.into_iter().filter(|path| path.is_file()).map(|path| {
            let record = read_bounded(&path, MAX_LINE_BYTES).and_then(|bytes| json::parse(&bytes, "the record"));
            (path, record.unwrap_or_else(|_| AuditRecord::new(ITSELF, AuditEvent::unwritten(1))))
        }))
    }

    /// Hands `write` all that is set aside, and forgets what it has taken. The caller holds the lock.
    pub(super) fn catch_up(&self, mut write: impl FnMut(AuditRecord) -> Result<()>) -> Result<()> {
        if self.waiting_folder().exists() {
            for (path, record) in self.waiting()? {
                write(record).and_then(|()| fs::remove_file(&path).cannot("remove", &path))?;
            }
            // It stays if another record has come since.
            let _ = fs::remove_dir(self.waiting_folder());
        }
        let Some(gap) = self.unwritten() else { return Ok(()) };
        write(gap).and_then(|()| fs::remove_file(self.count_path()).cannot("remove", self.count_path()))
    }

    pub(super) fn unwritten(&self) -> Option<AuditRecord> {
        let count = self.count_path().metadata().ok().map(|file| file.len()).filter(|count| *count > 0)?;
        Some(AuditRecord::new(ITSELF, AuditEvent::unwritten(count)))
    }

    /// The caller holds the lock.
    pub(super) fn count_unwritten(&self, more: u64) -> std::io::Result<()> {
        let file = open(&self.count_path())?;
        file.set_len(file.metadata()?.len() + more)
    }

    fn waiting_folder(&self) -> PathBuf {
        self.folder.join("waiting")
    }

    fn count_path(&self) -> PathBuf {
        self.folder.join("unwritten")
    }
}
