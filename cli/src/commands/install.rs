//! `sealcask install`

use clap::Args;
use sealcask_host::BundleRef;
use sealcask_manifests::Result;
use sealcask_manifests::text::one_line;

use super::verify;
use crate::terminal::Terminal;
use crate::{output, permits};

#[derive(Args)]
pub(crate) struct InstallArgs {
    /// A file, an oci:// reference, or a stored NAME@sha256:DIGEST to make current again
    bundle: BundleRef,
    /// Replace a newer bundle of the same name
    #[arg(long)]
    allow_downgrade: bool,
    /// Accept a bundle that permits more than the one it replaces
    #[arg(short, long)]
    yes: bool,
}

impl InstallArgs {
    pub(super) fn run(self) -> Result<()> {
        let trusted =
            Terminal::new(self.yes).sealer(false)?.install(&self.bundle, self.allow_downgrade, permits::show_bundle)?;
        output::data(&verify::summary(&trusted))?;
        let (name, version) = (&trusted.manifest().name, one_line(&trusted.manifest().version));
        output::note(format!("installed {name} {version} as {name}@{}", trusted.digest()));
        Ok(())
    }
}
