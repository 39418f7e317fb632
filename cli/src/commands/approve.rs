//! `sealcask approve`

use std::fmt;

use clap::Args;
use sealcask_guard::Kind;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Definitions, Error, Result, json};
use sealcask_options::LaunchOptions;
use sealcask_places::Places;
use sealcask_supervisor::{Approvals, Audit, AuditEvent, TrustedBundle, Unapproved};
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use super::prepare::{audited, launcher, open_trusted};
use crate::commands::trust::BundleRef;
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
    /// Print the difference as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: LaunchOptions,
}

impl ApproveArgs {
    pub(super) fn run(self) -> Result<()> {
        let review = DefinitionReview::open(&self.bundle)?;
        review.check_policy()?;
        let review = if self.withheld { review.of_withheld()? } else { review.of_server(&self.options)? };
        let (name, digest) = (&review.bundle.trusted.manifest().name, review.bundle.trusted.digest());
        if self.json {
            output::report_json(&json!({"name": name, "digest": digest, "unapproved": review.unapproved}))?;
        } else if !review.is_empty() {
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

/// Starts the bundle as `launch` says, and compares what it shows with what is signed and approved.
pub(crate) fn review_definitions(bundle: &BundleRef, launch: &LaunchOptions) -> Result<DefinitionReview> {
    DefinitionReview::open(bundle)?.of_server(launch)
}

/// Definitions that wait for the user's word. `Display` shows them.
pub(crate) struct DefinitionReview {
    places: Places,
    bundle: TrustedBundle,
    /// What a yes stores, for each set of settings.
    shown: Vec<(Approvals, Definitions)>,
    unapproved: Vec<Unapproved>,
}

impl DefinitionReview {
    pub(crate) fn is_empty(&self) -> bool {
        self.unapproved.is_empty()
    }

    pub(crate) fn approve(&self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.check_policy()?;
        self.shown.iter().try_for_each(|(approvals, shown)| approvals.approve(shown))?;
        let definitions = self.unapproved.iter().map(title).collect();
        let event = AuditEvent::Approval { digest: self.bundle.trusted.digest(), definitions };
        Audit::new(&self.places).record(self.name(), &event);
        Ok(())
    }

    fn open(bundle: &BundleRef) -> Result<Self> {
        let places = Places::from_env()?;
        Ok(Self { bundle: open_trusted(&places, bundle)?, places, shown: Vec::new(), unapproved: Vec::new() })
    }

    fn name(&self) -> &str {
        self.bundle.trusted.manifest().name.as_str()
    }

    fn check_policy(&self) -> Result<()> {
        audited(&self.places, self.name(), self.bundle.trusted.ceiling().check_approval())
    }

    fn of_server(mut self, launch: &LaunchOptions) -> Result<Self> {
        let observed = launcher(&self.places, &self.bundle, launch)?.observe();
        let (mut shown, cleaner) =
            observed.map_err(|error| error.context(format!("`{}` did not list its tools", self.name())))?;
        let approvals = Approvals::of(&self.places, &self.bundle.trusted, launch);
        self.unapproved = approvals.compare(&self.bundle.trusted.manifest().definitions, &mut shown, &cleaner)?;
        self.shown.push((approvals, shown));
        Ok(self)
    }

    fn of_withheld(mut self) -> Result<Self> {
        for approvals in Approvals::with_withheld(&self.places, &self.bundle.trusted) {
            let (shown, mut unapproved) = approvals.withheld(&self.bundle.trusted.manifest().definitions)?;
            unapproved.retain(|found| !self.unapproved.contains(found));
            self.unapproved.extend(unapproved);
            self.shown.push((approvals, shown));
        }
        Ok(self)
    }
}

impl fmt::Display for DefinitionReview {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "`{}` shows definitions that are not signed:", self.name())?;
        for found in &self.unapproved {
            write!(out, "\n\n{} {}", if found.pinned.is_some() { "changed" } else { "new" }, one_line(&title(found)))?;
            let (old, new) = (found.pinned.as_ref().map(as_lines).unwrap_or_default(), as_lines(&found.definition));
            for change in TextDiff::from_lines(&old, &new).iter_all_changes() {
                let sign = match change.tag() {
                    ChangeTag::Delete => '-',
                    ChangeTag::Insert => '+',
                    ChangeTag::Equal => ' ',
                };
                write!(out, "\n{sign} {}", one_line(change.value().trim_end_matches('\n')))?;
            }
        }
        Ok(())
    }
}

fn title(found: &Unapproved) -> String {
    match found.kind {
        Kind::Instructions => found.kind.to_string(),
        kind => format!("{kind} `{}`", found.definition["name"].as_str().unwrap_or_default()),
    }
}

fn as_lines(definition: &Value) -> String {
    definition.as_str().map_or_else(
        || json::to_pretty(definition).unwrap_or_else(|_| definition.to_string()),
        |text| format!("{text}\n"),
    )
}
