//! `sealcask install`

use clap::Args;
use sealcask_bundle::{Names, Store};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, Name, Result};
use sealcask_places::Places;
use sealcask_verifier::TrustedManifest;

use super::{BundleRef, Opened, load_policies, verify};
use crate::output;

#[derive(Args)]
pub(crate) struct InstallArgs {
    /// A file, an oci:// reference, or a stored NAME@sha256:DIGEST to make current again
    bundle: BundleRef,
    /// Replace a newer bundle of the same name
    #[arg(long)]
    allow_downgrade: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct InstallOptions {
    pub allow_downgrade: bool,
    /// The `oci://` reference to remember.
    pub origin: Option<String>,
}

impl InstallArgs {
    pub(super) fn run(self) -> Result<()> {
        let origin = if let BundleRef::Registry(reference) = &self.bundle { Some(reference.clone()) } else { None };
        let options = InstallOptions { allow_downgrade: self.allow_downgrade, origin };
        let trusted = install(&Places::from_env()?, &self.bundle.open()?, options)?;
        if self.json {
            return output::report_json(&verify::summary(&trusted));
        }
        let (name, version) = (&trusted.manifest().name, one_line(&trusted.manifest().version));
        output::note(format!("installed {name} {version} as {name}@{}", trusted.digest()));
        Ok(())
    }
}

/// Verifies a bundle under this host's policies, stores it, and makes its name stand for it.
pub(crate) fn install(places: &Places, bundle: &Opened, options: InstallOptions) -> Result<TrustedManifest> {
    let trusted = bundle.trust(&load_policies(places)?)?;
    let names = Names::new(places);
    if let Some(origin) = &options.origin {
        check_origin_keeps_its_name(&names, origin, &trusted.manifest().name)?;
    }
    if !options.allow_downgrade {
        names.check_no_downgrade(trusted.manifest())?;
    }
    let _spared_by_gc = Store::new(places).install(&trusted, &*bundle.source)?;
    let bind = if options.allow_downgrade { Names::bind } else { Names::advance };
    bind(&names, trusted.image(), options.origin).map(|()| trusted)
}

/// A tag is not signed, so a registry could put any other trusted bundle under it.
fn check_origin_keeps_its_name(names: &Names, origin: &str, name: &Name) -> Result<()> {
    match names.all()?.iter().find(|(other, binding)| other != name && binding.origin.as_deref() == Some(origin)) {
        Some((other, _)) => Err(Error::refused(format!("{origin} was bundle `{other}`, and is now `{name}`"))
            .help(format!("if the publisher renamed it, run `sealcask remove {other}` first"))),
        None => Ok(()),
    }
}
