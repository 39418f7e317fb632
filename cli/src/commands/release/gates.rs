//! `verify --lock` and `verify --rebuild`: a verified bundle against the lock that it should come from.

use std::path::{Path, PathBuf};

use clap::Args;
use sealcask_manifests::{Lock, Manifest, Result, bounds};
use sealcask_places::read_bounded;

use crate::output;

#[derive(Args)]
pub(crate) struct GateArgs {
    /// Also check that the bundle's packages, permissions and definitions are this lock's
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
}

impl GateArgs {
    pub(crate) fn check(&self, manifest: &Manifest) -> Result<()> {
        let Some(path) = &self.lock else { return Ok(()) };
        sealcask_review::check_built_from(manifest, &read_lock(path)?).map_err(|error| error.in_file(path))?;
        output::note(format!("the bundle for {} matches {}", manifest.platform, path.display()));
        Ok(())
    }
}

pub(super) fn read_lock(path: &Path) -> Result<Lock> {
    Lock::parse(&read_bounded(path, bounds::MAX_MANIFEST_BYTES)?).map_err(|error| error.in_file(path))
}
