//! From a bundle's name to a server that is ready to start.

use std::sync::Arc;

use sealcask_manifests::{ErrorKind, Result};
use sealcask_places::Places;
use sealcask_supervisor::{Audit, AuditEvent, GuardSettings, Launch, Launcher};
use sealcask_verifier::{BlobSource, TrustedManifest};

use crate::commands::trust::{BundleRef, load_policies};
use crate::output;

/// A bundle whose signatures and policy hold.
pub(super) struct Trusted {
    pub(super) manifest: TrustedManifest,
    source: Arc<dyn BlobSource>,
}

/// Checks the signatures, the policy and the grants. A refusal goes into the audit log.
pub(crate) fn prepare(bundle: &BundleRef, launch: &Launch, settings: GuardSettings) -> Result<Launcher> {
    let places = Places::from_env()?;
    let launcher = Trusted::open(&places, bundle)?.launcher(&places, launch, settings)?;
    launcher.plan().warnings().iter().for_each(output::warning);
    Ok(launcher)
}

impl Trusted {
    pub(super) fn open(places: &Places, bundle: &BundleRef) -> Result<Self> {
        let name = match bundle {
            BundleRef::Installed { name, .. } => name.to_string(),
            other => other.to_string(),
        };
        let opened = audited(places, &name, bundle.open_local())?;
        let manifest = load_policies(places).and_then(|policies| opened.trust(&policies));
        Ok(Self { manifest: audited(places, &name, manifest)?, source: opened.source })
    }

    pub(super) fn launcher(&self, places: &Places, launch: &Launch, settings: GuardSettings) -> Result<Launcher> {
        let launcher = Launcher::new(places, &self.manifest, Arc::clone(&self.source), launch, settings);
        audited(places, self.manifest.manifest().name.as_str(), launcher)
    }
}

/// A mistyped name or path is no refusal.
pub(super) fn audited<T>(places: &Places, server: &str, outcome: Result<T>) -> Result<T> {
    outcome.inspect_err(|error| {
        if !matches!(error.kind(), ErrorKind::Usage | ErrorKind::Other) {
            Audit::new(places).record(server, &AuditEvent::refused_launch(error));
        }
    })
}
