//! The `sealcask` binary: arguments, wording and wiring.

mod commands;
mod output;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    sealcask_jail::run_helper_if_asked();
    commands::Cli::parse().run().unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::from(error.kind().exit_code())
    })
}
