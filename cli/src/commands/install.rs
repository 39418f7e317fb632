//! `sealcask install`

use clap::Args;
use sealcask_host::{BundleRef, Host, InstallOptions};
use sealcask_manifests::Result;
use sealcask_manifests::text::one_line;
use sealcask_sealer::anywhere;

use super::verify;
use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct InstallArgs {
    /// A file, an oci:// reference, or a stored NAME@sha256:DIGEST to make current again
    bundle: BundleRef,
    /// Replace a newer bundle of the same name
    #[arg(long)]
    allow_downgrade: bool,
}

impl InstallArgs {
    pub(super) fn run(self) -> Result<()> {
        let origin = if let BundleRef::Registry(reference) = &self.bundle { Some(reference.clone()) } else { None };
        let options = InstallOptions { allow_downgrade: self.allow_downgrade, origin };
        let bundle = anywhere::open(&self.bundle, None, &Terminal::default().dialogue())?;
        let trusted = Host::of_this_user()?.install(&bundle, options)?;
        output::data(&verify::summary(&trusted))?;
        let (name, version) = (&trusted.manifest().name, one_line(&trusted.manifest().version));
        output::note(format!("installed {name} {version} as {name}@{}", trusted.digest()));
        Ok(())
    }
}
