//! Talking to sealed servers, and the record of it.

use std::process::ExitCode;

use clap::Subcommand;
use sealcask_manifests::Result;

#[derive(Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {}
    }
}
