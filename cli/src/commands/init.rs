//! `sealcask init`

use sealcask_manifests::{Result, Spec};
use sealcask_sealer::Project;

use crate::output;
use crate::spec_args::{SpecArgs, introduce};

#[derive(clap::Args)]
pub(crate) struct InitArgs {
    #[command(flatten)]
    spec: SpecArgs,
}

impl InitArgs {
    pub(super) fn run(self) -> Result<()> {
        let spec = self.spec.into_spec()?;
        Project::create_here(&spec)?;
        introduce(&spec);
        output::note(format_args!("Wrote {}. Next: sealcask lock", Spec::FILE_NAME));
        Ok(())
    }
}
