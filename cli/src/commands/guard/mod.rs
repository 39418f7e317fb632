//! Talking to sealed servers, and the record of it.

mod guard_args;

use std::process::ExitCode;

use clap::Subcommand;
use sealcask_manifests::Result;

pub(crate) use guard_args::GuardArgs;

#[derive(Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {}
    }
}
