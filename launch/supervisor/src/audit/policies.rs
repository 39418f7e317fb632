//! Recording each change of a policy once, whoever made it and however many launches notice it.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::FileExt;

use sealcask_manifests::Sha256;

use super::record::{ITSELF, MAX_LINE_BYTES};
use super::{Audit, AuditEvent, files};

/// The hash of each policy's text, by its path.
pub type PolicyDigests = BTreeMap<String, Sha256>;

impl Audit {
    /// Records how `now`, which is all of this host's policies, differs from what was last seen.
    pub fn policies_are(&self, now: &PolicyDigests) {
        self.with_last_seen(|seen| {
            let gone = seen.keys().filter(|file| !now.contains_key(*file));
            for file in now.keys().filter(|file| seen.get(*file) != now.get(*file)).chain(gone) {
                self.record(
                    ITSELF,
                    &AuditEvent::Policy { file: file.clone(), sha256: now.get(file).copied(), changes: Vec::new() },
                );
            }
            seen.clone_from(now);
        });
    }

    /// Records what sealcask itself has done to `file`.
    pub fn policy_was_edited(&self, file: String, sha256: Sha256, changes: Vec<String>) {
        self.record(ITSELF, &AuditEvent::Policy { file: file.clone(), sha256: Some(sha256), changes });
        self.with_last_seen(|seen| seen.extend([(file, sha256)]));
    }

    fn with_last_seen(&self, update: impl FnOnce(&mut PolicyDigests)) {
        let opened = sealcask_places::ensure_private_folder(&self.folder)
            .ok()
            .and_then(|()| files::open(&self.folder.join("policies")).ok());
        // Whoever has the lock is about to record the same.
        let Some(seen) = opened.filter(|file| file.try_lock().is_ok()) else { return };
        let mut bytes = Vec::new();
        let _ = (&seen).take(MAX_LINE_BYTES).read_to_end(&mut bytes);
        let before: PolicyDigests = serde_json::from_slice(&bytes).unwrap_or_default();
        // On a full disk, the change waits for a launch that can note it.
        if bytes.is_empty() && seen.write_all_at(b"{}", 0).is_err() {
            return;
        }
        let mut now = before.clone();
        update(&mut now);
        if now == before {
            return;
        }
        // If this is cut short, the change is recorded again.
        let bytes = serde_json::to_vec(&now).unwrap_or_default();
        let _ = seen.write_all_at(&bytes, 0).and_then(|()| seen.set_len(bytes.len() as u64));
    }
}
