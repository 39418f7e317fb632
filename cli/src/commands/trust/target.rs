//! Which policy a command edits.

use std::path::PathBuf;

use clap::Args;
use sealcask_host::{Host, edit_policy};
use sealcask_manifests::{PolicyEditor, Result};

use crate::output;

#[derive(Args)]
pub(super) struct Target {
    /// Edit this policy in place of the user's
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl Target {
    pub(super) fn edit<T>(&self, change: impl FnOnce(&mut PolicyEditor) -> Result<T>) -> Result<T> {
        match &self.policy {
            Some(path) => edit_policy(path, change),
            None => Host::of_this_user()?.edit_user_policy(output::warning, change),
        }
    }
}
