//! Opening a bundle wherever it is: in a file, in the store or in a registry.
//!
//! Only an installed name needs a [`Host`], so that a file can be checked by a user with no home.

use std::sync::Arc;

use sealcask_host::{BundleRef, Host, Opened};
use sealcask_manifests::{Error, Platform, Result};
use sealcask_registry::{Access, Reference, Repository};

use crate::dialogue::Dialogue;

pub fn connect(reference: &Reference, access: Access, dialogue: &Arc<dyn Dialogue>) -> Result<Repository> {
    let dialogue = Arc::clone(dialogue);
    Repository::connect(reference, access, Arc::new(move |text| dialogue.warning(text)))
}

/// See [`Host::resolve`].
pub fn resolve(bundle: &BundleRef) -> Result<BundleRef> {
    match bundle {
        BundleRef::Installed { .. } => Host::of_this_user()?.resolve(bundle),
        other => Ok(other.clone()),
    }
}

/// The one bundle, or each of a registry's index with this machine's first.
pub fn open_every_platform(bundle: &BundleRef, dialogue: &Arc<dyn Dialogue>) -> Result<Vec<Opened>> {
    let repository = match bundle {
        BundleRef::File(path) => return Ok(vec![Opened::file(path)?]),
        BundleRef::Installed { .. } => return Ok(vec![Host::of_this_user()?.open(bundle)?]),
        BundleRef::Registry(reference) => connect(&reference.parse()?, Access::Read, dialogue)?,
    };
    let images = repository.images()?;
    let source = Arc::new(repository);
    let mut bundles: Vec<_> = images.into_iter().map(|image| Opened { image, source: source.clone() }).collect();
    bundles.sort_by_key(|opened| platform_of(opened) != Platform::HOST);
    Ok(bundles)
}

/// The bundle for `platform`. With none given it is this machine's, or else the only one there.
pub fn open(bundle: &BundleRef, platform: Option<Platform>, dialogue: &Arc<dyn Dialogue>) -> Result<Opened> {
    let bundles = open_every_platform(bundle, dialogue)?;
    let offered: Vec<String> = bundles.iter().map(|opened| platform_of(opened).to_string()).collect();
    bundles.into_iter().find(|opened| platform.is_none_or(|wanted| platform_of(opened) == wanted)).ok_or_else(|| {
        Error::other(format!("{bundle} has no bundle for that platform")).with("it has", offered.join(", "))
    })
}

fn platform_of(opened: &Opened) -> Platform {
    opened.image.manifest().platform
}
