//! The commands, in groups by the job that they serve.

mod adopt;
mod guard;
mod launch;
mod release;
mod seal;
mod trust;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use sealcask_manifests::Result;

/// Pin, sign, verify and jail MCP servers
#[derive(Parser)]
#[command(name = "sealcask", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Adopt(adopt::Command),
    #[command(flatten)]
    Seal(Box<seal::Command>),
    #[command(flatten)]
    Launch(launch::Command),
    #[command(flatten)]
    Guard(guard::Command),
    #[command(flatten)]
    Trust(trust::Command),
    #[command(flatten)]
    Release(release::Command),
}

impl Cli {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Adopt(command) => command.run(),
            Command::Seal(command) => command.run(),
            Command::Launch(command) => command.run(),
            Command::Guard(command) => command.run(),
            Command::Trust(command) => command.run(),
            Command::Release(command) => command.run(),
        }
    }
}
