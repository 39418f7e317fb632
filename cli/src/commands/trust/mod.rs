//! `sealcask trust`

mod add;
mod list;
mod remove;
mod revoke;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use sealcask_manifests::{IdentityPattern, IoContext, PolicyEditor, PublicKey, Result, Trustee};
use sealcask_places::{Access, Places, ensure_private_folder, read_bounded, read_if_present, write_atomically};

use super::policies::MAX_POLICY_BYTES;
use crate::output;

const MAX_PUBLIC_KEY_BYTES: u64 = 64 << 10;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Trust a key, or a keyless identity, to sign bundles
    Add(add::AddArgs),
    /// Show who is trusted, what is revoked, and the ceiling
    List(list::ListArgs),
    /// Stop trusting a key or an identity
    Remove(remove::RemoveArgs),
    /// Refuse a digest, a key, or every bundle that holds a package
    Revoke(revoke::RevokeArgs),
}

impl Command {
    pub(super) fn run(self) -> Result<()> {
        match self {
            Self::Add(args) => args.run(),
            Self::List(args) => args.run(),
            Self::Remove(args) => args.run(),
            Self::Revoke(args) => args.run(),
        }
    }
}

/// Which policy to edit.
#[derive(Args)]
struct Target {
    /// Edit this policy in place of the user's
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl Target {
    /// Applies `change`, and saves the policy if that altered it. A policy that is not there starts empty.
    fn edit<T>(&self, change: impl FnOnce(&mut PolicyEditor) -> Result<T>) -> Result<T> {
        let path = self.prepared_path()?;
        // Editors take turns by the folder, since the file itself is replaced.
        let folder = path.parent().unwrap_or(&path);
        let _turn = File::open(folder).and_then(|open| open.lock().map(|()| open)).cannot("lock", folder)?;
        let existing = read_if_present(&path, MAX_POLICY_BYTES)?;
        let mut editor =
            PolicyEditor::new(existing.as_deref().unwrap_or(PolicyEditor::EMPTY)).map_err(|it| it.in_file(&path))?;
        let before = editor.to_bytes()?;
        let outcome = change(&mut editor)?;
        let after = editor.to_bytes()?;
        if after != before {
            write_atomically(&path, &after, Access::Shared)?;
            if existing.is_none() && self.policy.is_none() && Path::new(Places::SYSTEM_POLICY).exists() {
                output::warning(format!(
                    "bundles must now pass {} as well as the system's policy, so add the signers that you rely on to it",
                    path.display()
                ));
            }
        }
        Ok(outcome)
    }

    fn prepared_path(&self) -> Result<PathBuf> {
        let Some(path) = &self.policy else {
            let places = Places::from_env()?;
            return ensure_private_folder(&places.config).map(|()| places.user_policy());
        };
        let path = std::path::absolute(path).cannot("find", path)?;
        path.parent().map_or(Ok(()), fs::create_dir_all).cannot("write", &path).map(|()| path)
    }
}

pub(super) fn read_public_key(path: &Path) -> Result<PublicKey> {
    PublicKey::parse(&read_bounded(path, MAX_PUBLIC_KEY_BYTES)?).map_err(|error| error.in_file(path))
}

fn describe(trustee: &Trustee) -> String {
    match trustee {
        Trustee::Key(key) => key.id().to_string(),
        Trustee::Identity(IdentityPattern { subject, issuer }) => format!("identity:{subject} issued by {issuer}"),
    }
}
