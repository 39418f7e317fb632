//! Moving clients' configs onto sealed servers, and keeping them there.

mod backup;
mod check;
mod config_file;
mod convert;
mod pins;
mod record;
mod sealed_entry;
mod specs;
mod trial;
mod undo;

use std::process::ExitCode;

use clap::Subcommand;
use sealcask_manifests::Result;

use crate::output;
pub(crate) use record::pinned_digests;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Seal the servers in an MCP client's config, and switch the config over to them
    Adopt(convert::AdoptArgs),
    /// Fail if a client's config starts a server that is not sealed and pinned
    Check(check::CheckArgs),
    /// Lock or pull a bundle again, show what changed, and move its pins
    Update(pins::UpdateArgs),
    /// List the bundles that could be updated
    Outdated(pins::OutdatedArgs),
    /// Return a name, and the configs that pin it, to the bundle before
    Rollback(pins::RollbackArgs),
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::Adopt(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Update(args) => args.run(),
            Self::Outdated(args) => args.run(),
            Self::Rollback(args) => args.run(),
        }
    }
}

/// Does every job although some fail, reports each failure, and gives the exit code of the first.
fn carry_on(jobs: impl Iterator<Item = Result<()>>) -> ExitCode {
    let codes: Vec<u8> =
        jobs.filter_map(Result::err).inspect(output::error).map(|error| error.kind().exit_code()).collect();
    codes.first().map_or(ExitCode::SUCCESS, |code| ExitCode::from(*code))
}
