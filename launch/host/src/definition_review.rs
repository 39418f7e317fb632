//! Comparing what a server shows with what is signed and approved, and recording the user's yes.

use std::fmt;

use sealcask_guard::Kind;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Definitions, Result, json};
use sealcask_options::LaunchOptions;
use sealcask_supervisor::{AuditEvent, Subject, TrustedBundle};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::approvals::{Approvals, Unapproved};
use crate::bundle_ref::{BundleRef, Pin};
use crate::host::Host;

/// Definitions that wait for the user's word. `Display` shows them.
pub struct DefinitionReview {
    host: Host,
    bundle: TrustedBundle,
    /// What a yes stores, for each set of settings.
    shown: Vec<(Approvals, Definitions)>,
    unapproved: Vec<Unapproved>,
    /// Whether `--lazy` would list just what the server has shown.
    pub is_steady: bool,
}

impl Host {
    /// A review of a trusted bundle, with nothing in it yet.
    pub fn review(&self, bundle: &BundleRef) -> Result<DefinitionReview> {
        let bundle = self.open_trusted(bundle)?;
        Ok(DefinitionReview { host: self.clone(), bundle, shown: Vec::new(), unapproved: Vec::new(), is_steady: false })
    }
}

impl DefinitionReview {
    pub fn pin(&self) -> Pin {
        Pin::of(self.bundle.trusted.image())
    }

    pub fn unapproved(&self) -> &[Unapproved] {
        &self.unapproved
    }

    pub fn is_empty(&self) -> bool {
        self.unapproved.is_empty()
    }

    pub fn approve(&self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.check_policy()?;
        self.shown.iter().try_for_each(|(approvals, shown)| approvals.approve(shown))?;
        let definitions = self.unapproved.iter().map(Unapproved::to_string).collect();
        self.bundle.audit.record(self.subject(), &AuditEvent::Approval { definitions });
        Ok(())
    }

    fn subject(&self) -> Subject<'_> {
        Subject::bundle(self.name(), self.bundle.trusted.digest())
    }

    fn name(&self) -> &str {
        self.bundle.trusted.manifest().name.as_str()
    }

    /// Fails if the policy allows no approvals.
    pub fn check_policy(&self) -> Result<()> {
        self.host.audited(self.subject(), self.bundle.trusted.ceiling().check_approval())
    }

    /// Starts the bundle as `launch` says, and adds what it shows.
    pub fn of_server(mut self, launch: &LaunchOptions) -> Result<Self> {
        let launcher = self.host.launcher_of(&self.bundle, launch)?;
        let observed = launcher.observe();
        let (mut shown, cleaner) =
            observed.map_err(|error| error.context(format!("`{}` did not list its tools", self.name())))?;
        let launch = self.host.options_for(&self.bundle, launch)?;
        let approvals = Approvals::of(self.host.places(), &self.bundle.trusted, &launch);
        self.unapproved = approvals.compare(&self.bundle.trusted.manifest().definitions, &mut shown, &cleaner)?;
        self.is_steady = launcher.is_steady(Some(&shown));
        self.shown.push((approvals, shown));
        Ok(self)
    }

    /// Adds what the guard has withheld from clients, and starts nothing.
    pub fn of_withheld(mut self) -> Result<Self> {
        for approvals in Approvals::with_withheld(self.host.places(), &self.bundle.trusted) {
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
            write!(
                out,
                "\n\n{} {}",
                if found.pinned.is_some() { "changed" } else { "new" },
                one_line(&found.to_string())
            )?;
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

impl fmt::Display for Unapproved {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Instructions => write!(out, "{}", self.kind),
            kind => write!(out, "{kind} `{}`", self.definition["name"].as_str().unwrap_or_default()),
        }
    }
}

fn as_lines(definition: &Value) -> String {
    definition.as_str().map_or_else(
        || json::to_pretty(definition).unwrap_or_else(|_| definition.to_string()),
        |text| format!("{text}\n"),
    )
}
