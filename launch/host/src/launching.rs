//! From a bundle's name to a server that is ready to start.

use std::sync::Arc;

use sealcask_activity::Activity;
use sealcask_manifests::{ErrorKind, Result, shell};
use sealcask_options::LaunchOptions;
use sealcask_supervisor::{AuditEvent, Launcher, Subject, TrustedBundle};
use serde_json::Value;

use crate::allowances::Remembered;
use crate::approvals::Approvals;
use crate::bundle_ref::BundleRef;
use crate::host::Host;
use crate::policy_watch::{PolicyWatch, Snapshot};

impl Host {
    /// Checks the signatures, the policy and the grants. A refusal goes into the audit log.
    pub fn launcher(&self, bundle: &BundleRef, options: &LaunchOptions) -> Result<Launcher> {
        self.launcher_of(&self.open_trusted(bundle)?, options)
    }

    /// The tools under `options`. Where only approvals give any, and none is for these options, those of all.
    pub fn tools(&self, bundle: &BundleRef, options: &LaunchOptions) -> Result<Vec<Value>> {
        let bundle = self.open_trusted(bundle)?;
        let mut tools = self.launcher_of(&bundle, options)?.tools();
        if tools.is_empty() && bundle.trusted.manifest().definitions.skipped.is_some() {
            tools = Approvals::all_tools(self.places(), &bundle.trusted)?;
        }
        Ok(tools)
    }

    pub(crate) fn open_trusted(&self, bundle: &BundleRef) -> Result<TrustedBundle> {
        let name = match bundle {
            BundleRef::Installed { name, .. } => name.to_string(),
            other => other.to_string(),
        };
        let opened = self.audited(name.as_str(), self.open(bundle))?;
        let subject = Subject::bundle(&name, opened.image.digest());
        let snapshot = self.audited(subject, Snapshot::take(self))?;
        let policies = snapshot.policies();
        let audit = self.audit_under(&policies);
        let trusted = self.audited(subject, opened.trust(&policies))?;
        let policies = Arc::new(PolicyWatch::from(self, snapshot));
        Ok(TrustedBundle { trusted, source: opened.source, reference: shell::file(bundle), policies, audit })
    }

    pub(crate) fn launcher_of(&self, bundle: &TrustedBundle, options: &LaunchOptions) -> Result<Launcher> {
        self.launcher_with(bundle, &self.options_for(bundle, options)?)
    }

    /// Those that are `stated`, and any of the fleet's.
    pub(crate) fn options_for(&self, bundle: &TrustedBundle, stated: &LaunchOptions) -> Result<LaunchOptions> {
        let subject = Subject::bundle(bundle.trusted.manifest().name.as_str(), bundle.trusted.digest());
        Ok(self.audited(subject, self.with_fleet_grants(&bundle.trusted, stated))?.unwrap_or_else(|| stated.clone()))
    }

    pub(crate) fn launcher_with(&self, bundle: &TrustedBundle, options: &LaunchOptions) -> Result<Launcher> {
        let name = &bundle.trusted.manifest().name;
        if !options.ephemeral {
            self.names().settle_homes(name, None)?;
        }
        let approvals = Box::new(Approvals::of(self.places(), &bundle.trusted, options));
        let launcher = Launcher::new(self.places(), bundle, options, approvals, Box::new(Remembered::of(self, bundle)));
        self.audited(Subject::bundle(name.as_str(), bundle.trusted.digest()), launcher)
    }

    /// A mistyped name or path is no refusal.
    pub(crate) fn audited<'a, T>(&self, subject: impl Into<Subject<'a>>, outcome: Result<T>) -> Result<T> {
        let subject = subject.into();
        outcome.inspect_err(|error| {
            if !matches!(error.kind(), ErrorKind::Usage | ErrorKind::Other) {
                self.audit().record(subject, &AuditEvent::refused_launch(error));
                // A client would hide why its server does not start.
                let _ = subject
                    .server
                    .parse()
                    .and_then(|name| Activity::of(self.places(), &name).add_to_log(&format!("error: {error}\n")));
            }
        })
    }
}
