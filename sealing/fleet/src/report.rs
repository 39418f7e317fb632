//! How a machine differs from a fleet file.

use sealcask_manifests::{Name, Sha256};
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub origin: String,
    pub serial: u64,
    /// That of the file that was in force.
    pub previous_serial: Option<u64>,
    /// Whether the file has another text or other signers than that one.
    pub file_changed: bool,
    /// Empty for a local file.
    pub signers: Vec<String>,
    pub changes: Vec<Change>,
}

#[derive(Serialize)]
pub struct Change {
    pub name: Name,
    pub action: Action,
    pub from: Option<Sha256>,
    pub to: Option<Sha256>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Install,
    Replace,
    /// The stored copy is damaged, or lacks a signature that now counts.
    Repair,
    Withdraw,
}

impl Report {
    pub fn has_drift(&self) -> bool {
        self.file_changed || !self.changes.is_empty()
    }
}
