//! What became of one bundle.

use std::path::PathBuf;

use sealcask_manifests::{Name, Sha256};
use sealcask_verifier::Image;
use serde::Serialize;

use super::pinning::Pinning;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Moved,
    Unchanged,
    /// It would move, but for `--dry-run`.
    Planned,
    Declined,
}

#[derive(Serialize)]
pub struct Move {
    name: Name,
    status: Status,
    from: Sha256,
    to: Sha256,
    /// Of `to`.
    version: String,
    /// The configs and gateway files that pin it.
    files: Vec<String>,
}

impl Move {
    pub(super) fn new(status: Status, from: Sha256, to: &Image, pinnings: &[Pinning]) -> Self {
        let files = pinnings.iter().flat_map(Pinning::paths).map(|path: PathBuf| path.display().to_string()).collect();
        Self {
            name: to.manifest().name.clone(),
            status,
            from,
            to: to.digest(),
            version: to.manifest().version.clone(),
            files,
        }
    }
}
