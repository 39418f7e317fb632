//! The `sealcask` binary: arguments in, words and exit codes out.

mod commands;
mod help;
mod output;
mod password;
mod spec_args;
mod terminal;

use std::process::ExitCode;

fn main() -> ExitCode {
    sealcask_host::run_helper_if_asked();
    sealcask_places::spare_owner_from_umask();
    commands::run().unwrap_or_else(|error| {
        output::error(&error);
        output::exit_code(Some(error.kind()))
    })
}
