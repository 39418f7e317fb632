//! The audit log: JSON Lines in numbered files, each line holding the hash of the one before.

mod aside;
mod event;
mod files;
mod left_out;
mod policies;
mod read;
mod record;
mod subject;
mod system_log;
mod write;

use std::io::Write as _;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use sealcask_manifests::{AuditRules, Error, Result};
use sealcask_places::Places;

pub use event::{AuditEvent, Decision};
pub(crate) use left_out::LeftOut;
pub use policies::PolicyDigests;
pub use read::AuditSummary;
pub use record::AuditRecord;
pub use subject::Subject;

/// A file that has grown past this is followed by a new one.
const ROTATE_BYTES: u64 = 4 << 20;
const KEPT_FILES: u64 = 32;

#[derive(Clone, Debug)]
pub struct Audit {
    folder: PathBuf,
    rules: AuditRules,
    rotate_bytes: u64,
    kept_files: u64,
    /// Records that have found the lock taken since it was last had.
    waiting: Arc<AtomicU64>,
    /// Missing records that nothing on disk tells of yet.
    uncounted: Arc<AtomicU64>,
}

impl Audit {
    pub fn new(places: &Places, rules: AuditRules) -> Self {
        Self { rules, ..Self::in_folder(places.audit.clone()) }
    }

    #[must_use]
    pub(crate) fn under(&self, rules: AuditRules) -> Self {
        Self { rules, ..self.clone() }
    }

    fn in_folder(folder: PathBuf) -> Self {
        let (waiting, uncounted) = Default::default();
        Self {
            folder,
            rules: AuditRules::default(),
            rotate_bytes: ROTATE_BYTES,
            kept_files: KEPT_FILES,
            waiting,
            uncounted,
        }
    }

    pub(crate) fn is_required(&self) -> bool {
        self.rules.required
    }

    /// For what may not happen unless it is on record.
    pub(crate) fn insist(&self, subject: Subject<'_>, event: &AuditEvent) -> Result<()> {
        self.append(subject, event).map_err(|error| {
            Error::refused("the policy allows no launch that the audit log does not record")
                .with("cause", error.summary())
        })
    }

    /// A log that cannot be written is reported once and stops no server.
    pub fn record<'a>(&self, subject: impl Into<Subject<'a>>, event: &AuditEvent) {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        if let Err(error) = self.append(subject, event)
            && !HAS_WARNED.swap(true, Ordering::Relaxed)
        {
            let _ = writeln!(std::io::stderr(), "sealcask: the audit log is missing records: {}", error.summary());
        }
    }
}

#[cfg(test)]
mod tests;
