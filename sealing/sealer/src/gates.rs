//! `verify --lock` and `verify --rebuild`: a verified bundle against the lock that it should come from.

use std::path::{self, Path, PathBuf};

use clap::Args;
use sealcask_manifests::{IoContext, Lock, Manifest, Result, bounds};
use sealcask_places::{Places, read_bounded};
use sealcask_sources::{Network, check_fresh};

use crate::commands::seal::{Project, Sealer};
use crate::output;

#[derive(Args)]
pub(crate) struct GateArgs {
    /// Also check that the bundle's packages, permissions and definitions are this lock's
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// Also build the lock again (--lock, or else sealcask.lock here) and check that it gives the same files
    #[arg(long)]
    rebuild: bool,
    /// Rebuild from the download cache alone
    #[arg(long, requires = "rebuild")]
    offline: bool,
}

impl GateArgs {
    pub(crate) fn check(&self, manifest: &Manifest) -> Result<()> {
        let Some(file) = self.lock.as_deref().or(self.rebuild.then_some(Lock::FILE_NAME.as_ref())) else {
            return Ok(());
        };
        let lock = read_lock(file)?;
        sealcask_review::check_built_from(manifest, &lock).map_err(|error| error.in_file(file))?;
        output::note(format!("the bundle for {} matches {}", manifest.platform, file.display()));
        if self.rebuild {
            sealcask_review::check_same_files(manifest, &self.build_again(manifest, &lock, file)?)?;
            output::note("building it again gives the same files");
        }
        Ok(())
    }

    fn build_again(&self, manifest: &Manifest, lock: &Lock, lock_file: &Path) -> Result<Manifest> {
        let lock_file = path::absolute(lock_file).cannot("find", lock_file)?;
        let Project { spec, folder } = Project::open(lock_file.parent().unwrap_or(&lock_file))?;
        check_fresh(&spec, &folder, lock)?;
        let sealer = Sealer::new(&Places::from_env()?, if self.offline { Network::Offline } else { Network::Online })?;
        sealer.lay_out(&spec, &folder, lock, manifest.platform).map(|(rebuilt, _)| rebuilt)
    }
}

pub(super) fn read_lock(path: &Path) -> Result<Lock> {
    Lock::parse(&read_bounded(path, bounds::MAX_MANIFEST_BYTES)?).map_err(|error| error.in_file(path))
}
