//! Which stored bundles a revocation is about.

use std::collections::BTreeSet;

use sealcask_manifests::{Name, Purl, Result, Revocation, Sha256};
use sealcask_verifier::{Image, Policies};
use serde::Serialize;

use crate::host::Host;
use crate::opening::Opened;

#[derive(Default, Serialize)]
pub struct Matches {
    pub matches: Vec<Match>,
    /// Stored packages that a range does not match, though their names are the same or nearly.
    pub similar: BTreeSet<String>,
    /// Stored bundles that are too damaged to tell.
    pub unreadable: Vec<Sha256>,
}

#[derive(Serialize)]
pub struct Match {
    pub name: Name,
    pub version: String,
    pub digest: Sha256,
    /// The revoked packages that it holds.
    pub packages: Vec<String>,
    /// Whether this host's policies refuse it. Another signer may still vouch for it.
    pub refused: bool,
}

impl Host {
    pub fn matches_of(&self, revocation: &Revocation) -> Result<Matches> {
        let (policies, mut found) = (self.policies()?, Matches::default());
        for digest in self.store().digests()? {
            let Ok(bundle) = self.open_stored(digest) else {
                found.unreadable.push(digest);
                continue;
            };
            let (manifest, mut packages) = (bundle.image.manifest(), BTreeSet::new());
            if let Revocation::Package(range) = revocation {
                for purl in packages_of(&bundle.image).filter(|purl| range.resembles(purl)) {
                    if range.matches(purl) { &mut packages } else { &mut found.similar }.insert(purl.label());
                }
            }
            if is_about(revocation, &bundle, &policies) {
                let (name, version) = (manifest.name.clone(), manifest.version.clone());
                let (packages, refused) = (Vec::from_iter(packages), bundle.trust(&policies).is_err());
                found.matches.push(Match { name, version, digest, packages, refused });
            }
        }
        found.matches.sort_by(|a, b| (&a.name, &a.version).cmp(&(&b.name, &b.version)));
        Ok(found)
    }

    /// Those of `digests` that are stored, and that a revocation keeps from running. In doubt, a bundle is not one.
    pub fn revoked_among(&self, digests: &BTreeSet<Sha256>) -> BTreeSet<Sha256> {
        let policies = self.policies().unwrap_or_default();
        let revocations: Vec<Revocation> = policies.files().flat_map(|file| file.policy.revoked.all()).collect();
        let is_revoked = |bundle: Opened| {
            bundle.trust(&policies).is_err() && revocations.iter().any(|it| is_about(it, &bundle, &policies))
        };
        let revoked =
            digests.iter().filter(|it| !revocations.is_empty() && self.open_stored(**it).is_ok_and(is_revoked));
        revoked.copied().collect()
    }

    pub fn open_stored(&self, digest: Sha256) -> Result<Opened> {
        let source = std::sync::Arc::new(self.store().open(&digest)?);
        Ok(Opened { image: Image::load(&*source, digest)?, source })
    }
}

fn is_about(revocation: &Revocation, Opened { image, source }: &Opened, policies: &Policies) -> bool {
    match revocation {
        Revocation::Digest(digest) => *digest == image.digest(),
        Revocation::Package(range) => packages_of(image).any(|purl| range.matches(purl)),
        Revocation::Key(_) | Revocation::Identity(_) => {
            policies.signers_of(image, &**source).unwrap_or_default().iter().any(|it| revocation.is_of_signer(it))
        }
    }
}

fn packages_of(image: &Image) -> impl Iterator<Item = &Purl> {
    image.manifest().packages.iter().map(|package| &package.purl).chain([&image.manifest().server])
}
