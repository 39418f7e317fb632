//! Bundles and locks as a reviewer needs them: what changed, and what is inside. Nothing here does I/O.

mod change;
mod diff;
mod gates;
mod markdown;
mod plain;
pub mod sarif;
mod sbom;
mod snapshot;
mod words;

pub use change::{ChangeKind, Diff};
pub use diff::diff;
pub use gates::{check_built_from, check_same_files};
pub use sbom::sbom;
pub use snapshot::Snapshot;

#[cfg(test)]
mod tests;
