//! Fetching the attestations that the user's registries serve. Nothing here verifies one.

use std::collections::BTreeSet;
use std::path::Path;

use sealcask_manifests::{Integrity, Lock, LockedPackage, Result, Spec};
use serde_json::Value;

use crate::checkout::{self, Checkout};
use crate::fetch::Remote;
use crate::{Sources, npm, parallel, python};

const MAX_DOCUMENT_BYTES: usize = 4 << 20;
/// How many other releases are tried, to learn whether a registry serves any attestation.
const PROBES: usize = 4;

pub enum Attestation {
    Served {
        document: Value,
        archive: Integrity,
    },
    /// The registry lists none for this release, and serves that of another.
    Absent,
    NotServed,
}

/// Where a registry says that a package's attestations are.
pub(crate) struct Listing {
    pub(crate) registry: url::Origin,
    pub(crate) own: Option<Remote>,
    /// Those of some other release of it.
    pub(crate) other: Option<Remote>,
}

pub(crate) trait Attesting: Sync {
    fn listing(&self, package: &LockedPackage) -> Result<Listing>;

    /// Where they are as a rule, if that is quicker to try than to look up.
    fn guess(&self, package: &LockedPackage) -> Result<Listing> {
        self.listing(package)
    }

    /// The archive's hash, by the algorithm that this ecosystem's attestations use.
    fn archive(&self, package: &LockedPackage) -> Result<Integrity>;
}

impl Sources {
    /// One for each of `packages`, which `lock` pins from the registries of its one ecosystem.
    pub fn attestations(
        &self,
        spec: &Spec,
        folder: &Path,
        lock: &Lock,
        packages: &[&LockedPackage],
    ) -> Result<Vec<Attestation>> {
        let Some((first, locked)) = packages.first().zip(lock.platforms.values().next()) else { return Ok(Vec::new()) };
        self.progress.status("asking for attestations");
        let checkout = Checkout::as_locked(self, spec, folder, checkout::pinned_in(locked))?;
        let server = packages.iter().find(|package| package.purl == lock.server).unwrap_or(first);
        let fetch = |registry: &dyn Attesting| fetch_all(registry, packages, server);
        match first.purl.ecosystem.as_str() {
            "pypi" => python::with_indexes(self, &checkout.spec, folder, fetch),
            _ => npm::with_registry(self, &checkout.spec, folder, locked, fetch),
        }
    }
}

fn fetch_all(
    registry: &dyn Attesting,
    packages: &[&LockedPackage],
    server: &LockedPackage,
) -> Result<Vec<Attestation>> {
    let guessed = parallel::each(packages, |package| {
        let listing = registry.guess(package).ok();
        Ok((*package, listing.as_ref().and_then(|listing| document_at(listing.own.as_ref()?)), listing))
    })?;
    let name_of = |listing: &Listing| listing.registry.ascii_serialization();
    let served = guessed.iter().filter(|(_, document, _)| document.is_some());
    let mut serving: BTreeSet<String> = served.filter_map(|(.., listing)| listing.as_ref().map(name_of)).collect();
    if serving.is_empty() {
        let of_server = registry.listing(server).ok();
        let own = of_server.iter().map(|listing| (listing, &listing.own));
        let others = of_server.iter().chain(guessed.iter().flat_map(|(.., listing)| listing));
        let probes = own.chain(others.map(|listing| (listing, &listing.other)));
        let mut probes = probes.filter_map(|(listing, remote)| Some((listing, remote.as_ref()?))).take(PROBES);
        serving.extend(probes.find(|(_, remote)| document_at(remote).is_some()).map(|(listing, _)| name_of(listing)));
    }
    parallel::each(&guessed, |(package, document, listing)| {
        let serves = listing.as_ref().is_some_and(|listing| serving.contains(&name_of(listing)));
        let document = match document {
            None if serves => match registry.listing(package).map(|listing| listing.own) {
                Ok(None) => return Ok(Attestation::Absent),
                own => own.ok().flatten().as_ref().and_then(document_at),
            },
            document => document.clone(),
        };
        document.map_or(Ok(Attestation::NotServed), |document| {
            Ok(Attestation::Served { document, archive: registry.archive(package)? })
        })
    })
}

/// A mirror may answer any address with a page of its own.
fn document_at(remote: &Remote) -> Option<Value> {
    let bytes = remote.get("application/vnd.pypi.integrity.v1+json, application/json").ok()??;
    let document: Value = serde_json::from_slice(Some(&bytes).filter(|it| it.len() <= MAX_DOCUMENT_BYTES)?).ok()?;
    (document["attestations"][0].is_object() || document["attestation_bundles"][0].is_object()).then_some(document)
}
