//! The commands, one to a file.

mod add;
mod adopt;
mod allow;
mod approve;
mod audit;
mod build;
mod call;
mod check;
mod completions;
mod diff;
mod doctor;
mod gateway;
mod gc;
mod init;
mod inspect;
mod install;
mod keygen;
mod list;
mod lock;
mod logs;
mod man;
mod outdated;
mod pull;
mod push;
mod remove;
mod rollback;
mod run;
mod scan;
mod secret;
mod serve;
mod sign;
mod status;
mod sync;
mod tools;
mod trust;
mod update;
mod verify;
mod verify_file;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, arg};
use sealcask_manifests::{Error, Result};

use crate::{help, output};

/// Pin, sign, verify and jail MCP servers
#[derive(Parser)]
#[command(name = "sealcask", version)]
enum Command {
    /// Seal the servers in an MCP client's config, and switch the config over to them
    Adopt(adopt::AdoptArgs),
    /// Seal a server or take a published one, install it and print its client entry
    Add(Box<add::AddArgs>),
    /// Verify a bundle, start it in the jail and serve MCP on stdio
    Run(Box<run::RunArgs>),
    /// Verify a bundle, start it in the jail and call one tool
    Call(Box<call::CallArgs>),
    /// List a bundle's tools, and start nothing
    Tools(Box<tools::ToolsArgs>),
    /// Give a server a path or a destination for good, list such grants, or withdraw them
    Allow(allow::AllowArgs),
    /// Keep secrets in the desktop's keyring
    #[command(subcommand)]
    Secret(secret::Command),
    /// Show which servers run, and what was lately denied or withheld
    Status(status::StatusArgs),
    /// Show what a server has lately written to stderr
    Logs(logs::LogsArgs),
    /// Review and accept tool definitions that depend on this host's settings
    Approve(Box<approve::ApproveArgs>),
    /// Serve several sealed servers as one, with rules for what may follow what
    Gateway(gateway::GatewayArgs),
    /// Offer a sealed server or a gateway over HTTP, with a jail for each session
    Serve(Box<serve::ServeArgs>),
    /// Show the installed bundles, or those that hold a package
    List(list::ListArgs),
    /// List the bundles that could be updated
    Outdated(outdated::OutdatedArgs),
    /// Lock or pull a bundle again, show what changed, and move its pins
    Update(update::UpdateArgs),
    /// Return a name, and the configs that pin it, to the bundle before
    Rollback(rollback::RollbackArgs),
    /// Uninstall a name and its bundles
    Remove(remove::RemoveArgs),
    /// Delete the stored bundles that nothing needs any more
    #[command(after_help = "Kept: each name's bundle and the one before it, those that configs pin, and those in use.")]
    Gc,
    /// Write sealcask.toml here, from the catalog where it knows the server
    Init(Box<init::InitArgs>),
    /// Pin every package in sealcask.lock, and check that the server starts
    Lock(lock::LockArgs),
    /// Build the bundle that sealcask.lock pins
    Build(build::BuildArgs),
    /// Show what is inside a bundle, signed or not
    Inspect(inspect::InspectArgs),
    /// Show what changed between two bundles or locks
    Diff(diff::DiffArgs),
    /// Look for known advisories, risky code, licences and missing provenance
    Scan(scan::ScanArgs),
    /// Make a key pair for signing bundles
    Keygen(keygen::KeygenArgs),
    /// Add a signature to a bundle
    Sign(sign::SignArgs),
    /// Upload a bundle and its signatures to an OCI registry
    Push(push::PushArgs),
    /// Download a bundle and its signatures into a file
    Pull(pull::PullArgs),
    /// Verify a bundle and put it in the store under its name
    Install(install::InstallArgs),
    /// Make the installed servers match a fleet file
    Sync(sync::SyncArgs),
    /// Say whose signatures count, and what is revoked
    #[command(subcommand)]
    Trust(trust::Command),
    /// Check a bundle's signatures, the policy and every byte, and run nothing
    Verify(verify::VerifyArgs),
    /// Check any file against a Sigstore bundle, offline
    VerifyFile(verify_file::VerifyFileArgs),
    /// Fail if a client's config starts a server that is not sealed and pinned
    Check(check::CheckArgs),
    /// Read and check the log of launches, calls and refusals
    #[command(subcommand)]
    Audit(audit::Command),
    /// Try the jail, and say what holds on this host and how to mend what does not
    Doctor,
    /// Print a shell's completion script
    Completions(completions::CompletionsArgs),
    /// Print the manual page, as roff
    Man(man::ManArgs),
}

pub(crate) fn run() -> Result<ExitCode> {
    let grammar = || help::grouped(Command::command().arg(arg!(--json "Report as JSON").global(true)));
    let mut words = grammar().try_get_matches().map_err(usage_error)?;
    output::JSON.get_or_init(|| words.get_flag("json"));
    match Command::from_arg_matches_mut(&mut words).unwrap_or_else(|error| error.exit()) {
        Command::Adopt(args) => return args.run(),
        Command::Add(args) => args.run(),
        Command::Run(args) => return args.run(),
        Command::Call(args) => args.run(),
        Command::Tools(args) => args.run(),
        Command::Allow(args) => args.run(),
        Command::Secret(args) => args.run(),
        Command::Status(args) => args.run(),
        Command::Logs(args) => args.run(),
        Command::Approve(args) => args.run(),
        Command::Gateway(args) => args.run(),
        Command::Serve(args) => args.run(),
        Command::List(args) => args.run(),
        Command::Outdated(args) => return args.run(),
        Command::Update(args) => return args.run(),
        Command::Rollback(args) => return args.run(),
        Command::Remove(args) => args.run(),
        Command::Gc => gc::run(),
        Command::Init(args) => args.run(),
        Command::Lock(args) => args.run(),
        Command::Build(args) => args.run(),
        Command::Inspect(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Scan(args) => args.run(),
        Command::Keygen(args) => args.run(),
        Command::Sign(args) => args.run(),
        Command::Push(args) => args.run(),
        Command::Pull(args) => args.run(),
        Command::Install(args) => args.run(),
        Command::Sync(args) => args.run(),
        Command::Trust(args) => args.run(),
        Command::Verify(args) => args.run(),
        Command::VerifyFile(args) => args.run(),
        Command::Check(args) => return args.run(),
        Command::Audit(args) => args.run(),
        Command::Doctor => return doctor::run(),
        Command::Completions(args) => args.run(grammar()),
        Command::Man(args) => args.run(grammar()),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// clap words its own errors, and its help, unless JSON was asked for.
fn usage_error(cause: clap::Error) -> Error {
    let wants_json = std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
    if !cause.use_stderr() || !*output::JSON.get_or_init(|| wants_json) {
        cause.exit();
    }
    Error::usage(cause.kind().as_str().unwrap_or("wrong usage")).with("cause", cause.render())
}
