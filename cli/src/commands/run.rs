//! `sealcask run`

use std::process::ExitCode;

use clap::Args;
use sealcask_host::{BundleRef, Host, LaunchOptions};
use sealcask_manifests::Result;
use sealcask_supervisor::{Console, Launcher};

use crate::output;

#[derive(Args)]
pub(crate) struct RunArgs {
    /// A .cask file, an installed NAME, or NAME@sha256:DIGEST
    bundle: BundleRef,
    /// Print the plan of the jail, and start nothing
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    options: LaunchOptions,
}

impl RunArgs {
    pub(super) fn run(self) -> Result<ExitCode> {
        let launcher = launcher(&self.bundle, &self.options)?;
        if !self.explain {
            return launcher.serve(Console::standard).map(ExitCode::from);
        }
        let plan = launcher.plan().explain();
        output::data(&plan).and(output::report(plan)).map(|()| ExitCode::SUCCESS)
    }
}

pub(super) fn launcher(bundle: &BundleRef, options: &LaunchOptions) -> Result<Launcher> {
    Host::for_launch(options)?.launcher(bundle, options).inspect(|it| it.warnings().iter().for_each(output::warning))
}
