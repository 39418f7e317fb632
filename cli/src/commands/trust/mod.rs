//! `sealcask trust`

mod add;
mod list;
mod refresh;
mod remove;
mod revoke;
mod target;

use clap::Subcommand;
use sealcask_manifests::Result;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Trust a key, or a keyless identity, to sign bundles
    Add(add::AddArgs),
    /// Show who is trusted, what is revoked, and the ceiling
    List(list::ListArgs),
    /// Stop trusting a key or an identity
    Remove(remove::RemoveArgs),
    /// Refuse a digest, a signer, or every bundle that holds a package
    Revoke(revoke::RevokeArgs),
    /// Fetch Sigstore's current trusted root, for keyless signatures and attestations
    Refresh(refresh::RefreshArgs),
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::Add(args) => args.run(),
            Self::List(args) => args.run(),
            Self::Remove(args) => args.run(),
            Self::Refresh(args) => args.run(),
            Self::Revoke(args) => args.run(),
        }
    }
}
