//! From a bundle's name to a server that is ready to start.

use sealcask_activity::Activity;
use sealcask_manifests::{ErrorKind, Result, shell};
use sealcask_options::LaunchOptions;
use sealcask_supervisor::{Audit, AuditEvent, Launcher, TrustedBundle};
use serde_json::Value;

use crate::allowances::Remembered;
use crate::approvals::Approvals;
use crate::bundle_ref::BundleRef;
use crate::host::Host;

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
        let opened = self.audited(&name, self.open(bundle))?;
        let trusted = self.audited(&name, self.policies().and_then(|policies| opened.trust(&policies)))?;
        Ok(TrustedBundle { trusted, source: opened.source, reference: shell::file(bundle) })
    }

    pub(crate) fn launcher_of(&self, bundle: &TrustedBundle, options: &LaunchOptions) -> Result<Launcher> {
        if !options.ephemeral {
            self.names().settle_homes(&bundle.trusted.manifest().name, None)?;
        }
        let approvals = Box::new(Approvals::of(self.places(), &bundle.trusted, options));
        let launcher = Launcher::new(self.places(), bundle, options, approvals, Box::new(Remembered::of(self, bundle)));
        self.audited(bundle.trusted.manifest().name.as_str(), launcher)
    }

    /// A mistyped name or path is no refusal.
    pub(crate) fn audited<T>(&self, server: &str, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            if !matches!(error.kind(), ErrorKind::Usage | ErrorKind::Other) {
                Audit::new(self.places()).record(server, &AuditEvent::refused_launch(error));
                // A client would hide why its server does not start.
                let _ = server
                    .parse()
                    .and_then(|name| Activity::of(self.places(), &name).add_to_log(&format!("error: {error}\n")));
            }
        })
    }
}
