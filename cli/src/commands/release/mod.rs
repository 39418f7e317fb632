//! Distributing bundles and reviewing changes.

mod completions;
mod diff;
mod gates;
mod man;
mod pull;
mod push;
pub(crate) mod remote;
mod verify_file;

use std::process::ExitCode;

use clap::Subcommand;
use sealcask_manifests::Result;

pub(crate) use gates::GateArgs;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Upload a bundle and its signatures to an OCI registry
    Push(push::PushArgs),
    /// Download a bundle and its signatures into a file
    Pull(pull::PullArgs),
    /// Show what changed between two bundles or locks
    Diff(diff::DiffArgs),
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
            Self::Push(args) => args.run(),
            Self::Pull(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::VerifyFile(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Man(args) => args.run(),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
