//! From a bundle's name to a server that is ready to start.

use sealcask_manifests::{ErrorKind, Result};
use sealcask_options::LaunchOptions;
use sealcask_places::Places;
use sealcask_supervisor::{Audit, AuditEvent, Launcher, TrustedBundle};

use crate::commands::trust::{BundleRef, load_policies};
use crate::output;

/// Checks the signatures, the policy and the grants. A refusal goes into the audit log.
pub(crate) fn prepare(bundle: &BundleRef, launch: &LaunchOptions) -> Result<Launcher> {
    let places = Places::from_env()?;
    let launcher = launcher(&places, &open_trusted(&places, bundle)?, launch)?;
    launcher.plan().warnings().iter().for_each(output::warning);
    Ok(launcher)
}

pub(super) fn open_trusted(places: &Places, bundle: &BundleRef) -> Result<TrustedBundle> {
    let name = match bundle {
        BundleRef::Installed { name, .. } => name.to_string(),
        other => other.to_string(),
    };
    let opened = audited(places, &name, bundle.open_local())?;
    let trusted = audited(places, &name, load_policies(places).and_then(|policies| opened.trust(&policies)))?;
    Ok(TrustedBundle { trusted, source: opened.source, reference: bundle.to_string() })
}

pub(super) fn launcher(places: &Places, bundle: &TrustedBundle, launch: &LaunchOptions) -> Result<Launcher> {
    audited(places, bundle.trusted.manifest().name.as_str(), Launcher::new(places, bundle, launch))
}

/// A mistyped name or path is no refusal.
pub(super) fn audited<T>(places: &Places, server: &str, outcome: Result<T>) -> Result<T> {
    outcome.inspect_err(|error| {
        if !matches!(error.kind(), ErrorKind::Usage | ErrorKind::Other) {
            Audit::new(places).record(server, &AuditEvent::refused_launch(error));
        }
    })
}
