//! What an `oci://` reference means to the commands that take a bundle.

use std::sync::Arc;

use sealcask_manifests::{Error, Platform, Result};
use sealcask_registry::{Access, Reference, Repository};
use sealcask_verifier::{BlobSource, Image, Signature};

use crate::commands::trust::Opened;
use crate::output;

pub(super) fn connect(reference: &Reference, access: Access) -> Result<Repository> {
    Repository::connect(reference, access, |text| output::warning(text))
}

/// The one bundle at `reference`, or each of its index with this machine's first.
pub(crate) fn open_every_platform(reference: &str) -> Result<Vec<Opened>> {
    let repository = connect(&reference.parse()?, Access::Read)?;
    let images = repository.images()?;
    let source: Arc<dyn BlobSource> = Arc::new(repository);
    let mut bundles: Vec<_> = images.into_iter().map(|image| Opened { image, source: source.clone() }).collect();
    bundles.sort_by_key(|opened| platform_of(opened) != Platform::HOST);
    Ok(bundles)
}

/// The bundle for `platform`. With none given it is this machine's, or else the only one there.
pub(crate) fn open(reference: &str, platform: Option<Platform>) -> Result<Opened> {
    let bundles = open_every_platform(reference)?;
    let offered: Vec<String> = bundles.iter().map(|opened| platform_of(opened).to_string()).collect();
    bundles.into_iter().find(|opened| platform.is_none_or(|wanted| platform_of(opened) == wanted)).ok_or_else(|| {
        Error::other(format!("{reference} has no bundle for that platform")).with("it has", offered.join(", "))
    })
}

fn platform_of(opened: &Opened) -> Platform {
    opened.image.manifest().platform
}

pub(crate) fn attach_signature(reference: &str, image: &Image, signature: &Signature) -> Result<()> {
    connect(&reference.parse()?, Access::Write)?.sign(image, signature)
}
