//! Talking to sealed servers, and the record of it.

mod approve;
mod audit;
mod call;
mod gateway;
mod prepare;

use std::process::ExitCode;

use clap::Subcommand;
use sealcask_manifests::Result;

pub(crate) use approve::{DefinitionReview, review_definitions};
pub(crate) use gateway::GatewayArgs;
pub(crate) use prepare::prepare;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Verify a bundle, start it in the jail and call one tool
    Call(Box<call::CallArgs>),
    /// Review and accept tool definitions that depend on this host's settings
    Approve(Box<approve::ApproveArgs>),
    /// Serve several sealed servers as one, with rules for what may follow what
    Gateway(GatewayArgs),
    /// Read and check the log of launches, calls and refusals
    #[command(subcommand)]
    Audit(audit::Command),
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::Call(args) => args.run(),
            Self::Approve(args) => args.run(),
            Self::Gateway(args) => args.run(),
            Self::Audit(command) => command.run(),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
