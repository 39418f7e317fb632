//! The `sealcask` binary: arguments in, words and exit codes out.

mod commands;
mod help;
mod output;
mod password;
mod permits;
mod spec_args;
mod terminal;

use std::process::ExitCode;

use sealcask_manifests::text::one_line;
use sealcask_places::FileLock;
use sealcask_supervisor::Plugs;

/// musl's own allocator makes a build a fifth slower.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    sealcask_host::run_helper_if_asked();
    sealcask_places::spare_owner_from_umask();
    Plugs { broker: sealcask_broker::start, keyring: sealcask_keyring::get }.plug_in();
    FileLock::report_waits_to(|text| output::note(one_line(text)));
    commands::run().unwrap_or_else(|error| {
        output::last_error(&error);
        output::exit_code(Some(error.kind()))
    })
}
