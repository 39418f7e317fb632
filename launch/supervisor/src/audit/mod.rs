//! The audit log: JSON Lines in numbered files, each line holding the hash of the one before.

mod aside;
mod event;
mod files;
mod left_out;
mod read;
mod record;
mod write;

use std::io::Write as _;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use sealcask_places::Places;

pub use event::{AuditEvent, Decision};
pub(crate) use left_out::LeftOut;
pub use read::AuditSummary;
pub use record::AuditRecord;

/// A file that has grown past this is followed by a new one.
const ROTATE_BYTES: u64 = 4 << 20;
const KEPT_FILES: u64 = 32;

#[derive(Clone, Debug)]
pub struct Audit {
    folder: PathBuf,
    rotate_bytes: u64,
    kept_files: u64,
    /// Records that have found the lock taken since it was last had.
    waiting: Arc<AtomicU64>,
    /// Missing records that nothing on disk tells of yet.
    uncounted: Arc<AtomicU64>,
}

impl Audit {
    pub fn new(places: &Places) -> Self {
        Self::in_folder(places.audit.clone())
    }

    fn in_folder(folder: PathBuf) -> Self {
        let (waiting, uncounted) = Default::default();
        Self { folder, rotate_bytes: ROTATE_BYTES, kept_files: KEPT_FILES, waiting, uncounted }
    }

    /// Appends a record about `server`. A log that cannot be written is reported once and stops no server.
    pub fn record(&self, server: &str, event: &AuditEvent) {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        if let Err(error) = self.append(server, event)
            && !HAS_WARNED.swap(true, Ordering::Relaxed)
        {
            let _ = writeln!(std::io::stderr(), "sealcask: the audit log is missing records: {}", error.summary());
        }
    }
}

#[cfg(test)]
mod tests;
