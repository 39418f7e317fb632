//! From a source to a bundle.

mod add;
mod build;
mod client_entry;
mod init;
mod lock;
mod progress;
mod project;
mod remedies;
mod sealer;
mod spec_args;

use std::process::ExitCode;

use clap::Subcommand;
use sealcask_manifests::Result;

pub(crate) use client_entry::own_command;
pub(crate) use project::{Project, history_folder, kept_folder};
pub(crate) use sealer::Sealer;
pub(crate) use spec_args::spec_for;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Seal a server, sign it with your own key, install it and print its client entry
    Add(Box<add::Args>),
    /// Write sealcask.toml here, from the catalog where it knows the server
    Init(Box<init::Args>),
    /// Pin every package in sealcask.lock, and check that the server starts
    Lock(lock::Args),
    /// Build the bundle that sealcask.lock pins
    Build(build::Args),
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::Add(args) => args.run(),
            Self::Init(args) => args.run(),
            Self::Lock(args) => args.run(),
            Self::Build(args) => args.run(),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
