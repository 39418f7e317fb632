//! `sealcask approve`

use clap::Args;
use sealcask_host::{BundleRef, Host, LaunchOptions, Pin};
use sealcask_manifests::{Error, Result};
use serde_json::json;

use crate::output;

#[derive(Args)]
pub(crate) struct ApproveArgs {
    /// An installed NAME, NAME@sha256:DIGEST, or a .cask file
    #[arg(value_name = "NAME")]
    bundle: BundleRef,
    /// Start nothing; review what the guard has withheld from your clients, under the settings that it had then
    #[arg(long)]
    withheld: bool,
    /// Accept without asking
    #[arg(long, short)]
    yes: bool,
    /// Show the difference and change nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    #[command(flatten)]
    options: LaunchOptions,
}

impl ApproveArgs {
    pub(super) fn run(self) -> Result<()> {
        let review = Host::of_this_user()?.review(&self.bundle)?;
        review.check_policy()?;
        let review = if self.withheld { review.of_withheld()? } else { review.of_server(&self.options)? };
        let Pin { name, digest } = review.pin();
        output::data(&json!({"name": name, "digest": digest, "unapproved": review.unapproved()}))?;
        if !review.is_empty() {
            output::report(&review)?;
        }
        if review.is_empty() {
            output::note(format_args!(
                "nothing to approve: every definition that `{name}` showed is signed or approved"
            ));
        } else if !self.dry_run {
            if !self.yes && !output::confirm(format_args!("Let `{name}` show these to the model?"))? {
                return Err(Error::other("nothing was approved"));
            }
            review.approve()?;
            output::note("approved for this digest and these settings; a running server must be started again");
        }
        Ok(())
    }
}
