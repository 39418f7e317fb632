//! Keys, signatures, the policy and the store.

mod bundle_ref;
mod gc;
mod inspect;
mod install;
mod keygen;
mod list;
mod own_seal;
mod password;
mod policies;
mod policy;
mod remove;
mod sign;
mod verify;

use std::process::ExitCode;

use clap::Subcommand;
use sealcask_manifests::Result;

pub(crate) use bundle_ref::{BundleRef, Opened};
pub(crate) use own_seal::{check_may_seal, install_own, store_own};
pub(crate) use policies::{load_policies, read_policy_file};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a key pair for signing bundles
    Keygen(keygen::KeygenArgs),
    /// Add a signature to a bundle
    Sign(sign::SignArgs),
    /// Check a bundle's signatures, the policy and every byte, and run nothing
    Verify(verify::VerifyArgs),
    /// Say whose signatures count, and what is revoked
    #[command(subcommand)]
    Trust(policy::Command),
    /// Verify a bundle and put it in the store under its name
    Install(install::InstallArgs),
    /// Show the installed bundles, or those that hold a package
    List(list::ListArgs),
    /// Uninstall a name and its bundles
    Remove(remove::RemoveArgs),
    /// Show what is inside a bundle, signed or not
    Inspect(inspect::InspectArgs),
    /// Delete the stored bundles that nothing needs any more
    Gc(gc::GcArgs),
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let outcome = match self {
            Self::Keygen(args) => args.run(),
            Self::Sign(args) => args.run(),
            Self::Verify(args) => args.run(),
            Self::Trust(command) => command.run(),
            Self::Install(args) => args.run(),
            Self::List(args) => args.run(),
            Self::Remove(args) => args.run(),
            Self::Inspect(args) => args.run(),
            Self::Gc(args) => args.run(),
        };
        outcome.map(|()| ExitCode::SUCCESS)
    }
}
