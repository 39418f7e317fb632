//! `sealcask init`

use sealcask_manifests::{Error, Result, Spec};
use sealcask_sealer::{Named, Project};
use serde_json::json;

use crate::spec_args::SpecArgs;
use crate::{output, permits};

#[derive(clap::Args)]
pub(crate) struct InitArgs {
    #[command(flatten)]
    spec: SpecArgs,
}

impl InitArgs {
    pub(super) fn run(self) -> Result<()> {
        let (Named::Spec(spec) | Named::SelfNamed(spec)) = self.spec.into_named()? else {
            return Err(
                Error::usage("an image in a registry has no spec to write").help("install it with `sealcask add`")
            );
        };
        Project::create_here(&spec)?;
        permits::show_spec(&spec);
        output::note(format_args!("Wrote {}. Next: sealcask lock", Spec::FILE_NAME));
        output::data(
            &json!({"name": spec.name, "file": Spec::FILE_NAME, "permissions": spec.permissions, "needs": spec.needs}),
        )
    }
}
