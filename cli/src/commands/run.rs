//! `sealcask run`

use std::process::ExitCode;

use clap::Args;
use sealcask_manifests::Result;
use sealcask_options::LaunchOptions;

use crate::commands::guard::prepare;
use crate::commands::trust::BundleRef;
use crate::output;

#[derive(Args)]
pub(crate) struct RunArgs {
    /// A .cask file, an installed NAME, or NAME@sha256:DIGEST
    pub(crate) bundle: BundleRef,
    /// Print the plan of the jail, and start nothing
    #[arg(long)]
    explain: bool,
    /// Print the plan as JSON
    #[arg(long, requires = "explain")]
    json: bool,
    #[command(flatten)]
    pub(crate) options: LaunchOptions,
}

impl RunArgs {
    pub(super) fn run(self) -> Result<ExitCode> {
        let launcher = prepare(&self.bundle, &self.options)?;
        if !self.explain {
            return launcher.serve().map(ExitCode::from);
        }
        let plan = launcher.plan().explain();
        if self.json { output::report_json(&plan) } else { output::report(plan) }.map(|()| ExitCode::SUCCESS)
    }
}
