//! Distributing bundles and reviewing changes.

mod completions;
mod man;
mod verify_file;

use std::process::ExitCode;

use clap::Subcommand;
use sealcask_manifests::Result;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Check any file against a Sigstore bundle, offline
    VerifyFile(verify_file::VerifyFileArgs),
    /// Print a shell's completion script
    Completions(completions::CompletionsArgs),
    /// Print the manual page, as roff
    Man(man::ManArgs),
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::VerifyFile(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Man(args) => args.run(),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
