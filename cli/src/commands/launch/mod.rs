//! Starting a bundle in the jail.

mod doctor;
mod run;

use std::process::ExitCode;

use clap::Subcommand;
use sealcask_manifests::Result;

pub(crate) use run::RunArgs;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Verify a bundle, start it in the jail and serve MCP on stdio
    Run(Box<RunArgs>),
    /// Try the whole set-up of the jail, and say what holds on this host and how to mend what does not
    Doctor(doctor::DoctorArgs),
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(args) => args.run(),
            Self::Doctor(args) => args.run(),
        }
    }
}
