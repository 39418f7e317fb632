//! A verified bundle against the lock that it should come from.

use std::path::{self, Path};

use sealcask_manifests::{IoContext, Lock, Manifest, Result, bounds};
use sealcask_places::read_bounded;
use sealcask_sources::check_fresh;

use crate::locked::Locked;
use crate::project::Project;
use crate::sealer::Sealer;

pub fn read_lock(path: &Path) -> Result<Lock> {
    Lock::parse(&read_bounded(path, bounds::MAX_MANIFEST_BYTES)?).map_err(|error| error.in_file(path))
}

/// Fails unless the bundle's packages, permissions and definitions are those of the lock, which it gives.
pub fn check_built_from(manifest: &Manifest, lock_file: &Path) -> Result<Lock> {
    let lock = read_lock(lock_file)?;
    sealcask_review::check_built_from(manifest, &lock).map_err(|error| error.in_file(lock_file)).map(|()| lock)
}

impl Sealer {
    /// Fails unless `lock`, with the spec beside its file, builds the bundle's files.
    pub fn check_rebuilds(&self, manifest: &Manifest, lock: Lock, lock_file: &Path) -> Result<()> {
        let lock_file = path::absolute(lock_file).cannot("find", lock_file)?;
        let Project { spec, folder } = Project::open(lock_file.parent().unwrap_or(&lock_file))?;
        check_fresh(&spec, &folder, &lock)?;
        let (rebuilt, _) = self.lay_out(&Locked { spec, lock, folder }, manifest.platform)?;
        sealcask_review::check_same_files(manifest, &rebuilt)
    }
}
