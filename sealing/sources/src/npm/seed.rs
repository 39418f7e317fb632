//! Lockfiles for npm to start from, so that it keeps the pins that still fit.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sealcask_manifests::{Integrity, Layer, LockedPackage, Origin, Result};
use serde_json::{Map, Value, json};

use super::foreign::ForeignLock;
use super::graph::{self, location_of};
use super::package_json::PackageJson;
use super::registry::Registry;
use super::{app, tarball};
use crate::parallel;

const DESCRIBING_KEYS: [&str; 7] = ["name", "version", "peerDependenciesMeta", "engines", "os", "cpu", "libc"];

/// The project's own lockfile, less its addresses: they may be another mirror's.
pub(super) fn from_project(mut lockfile: Value) -> Value {
    fn forget_addresses(value: &mut Value) {
        if let Value::Object(map) = value {
            map.retain(|key, value| key != "resolved" || !value.as_str().is_some_and(|text| text.starts_with("http")));
            map.values_mut().for_each(forget_addresses);
        }
    }
    forget_addresses(&mut lockfile);
    lockfile
}

/// `folders` are the project's, and get the very versions that `foreign` pins.
pub(super) fn from_foreign(
    registry: &Registry<'_>,
    foreign: &ForeignLock,
    folders: &mut BTreeMap<String, PackageJson>,
) -> Result<Value> {
    // Otherwise every platform's build of a package would be downloaded, to find the one that fits.
    let with_platforms = |(location, entry): &(String, Value)| {
        let mut entry = entry.clone();
        if entry["optional"] == true && !foreign.knows_platforms() {
            let stated = registry.metadata_of(&PackageJson(entry.as_object().cloned().unwrap_or_default()).purl(""))?;
            ["os", "cpu", "libc"]
                .into_iter()
                .filter(|key| !stated.get(key).is_null())
                .for_each(|key| entry[key] = stated.get(key).clone());
        }
        Ok((location.clone(), entry))
    };
    let mut packages = Map::from_iter(parallel::each(&Vec::from_iter(foreign.hoist(folders)?), with_platforms)?);
    for (folder, metadata) in folders.iter().filter(|(folder, _)| !folder.is_empty()) {
        packages.insert(folder.clone(), Value::Object(metadata.dependencies_and(&["name", "version"])));
        packages.extend(
            metadata.text("name").map(|name| (graph::child("", name), json!({"link": true, "resolved": folder}))),
        );
    }
    Ok(json!({"lockfileVersion": 3, "packages": packages}))
}

/// Our earlier lock as one of npm's. It has no ranges, so they are read from the packages themselves.
pub(super) fn from_pins<'a>(
    registry: &Registry<'_>,
    previous: impl Iterator<Item = &'a LockedPackage>,
) -> Result<Option<Value>> {
    let is_pin = |package: &&LockedPackage| package.layer == Layer::App && package.origin == Origin::Registry;
    let pins: Vec<&LockedPackage> = previous.filter(is_pin).collect();
    let entries = parallel::each(&pins, |package| match entries_of(registry, package) {
        Err(_) if registry.has_withdrawn(&package.purl) => {
            registry
                .sources
                .progress
                .warning(&format!("the registry has withdrawn {}, so its pin goes", package.purl.label()));
            Ok(Vec::new())
        }
        entries => entries.map_err(|error| error.help("to let the pins move instead, run `sealcask lock --update`")),
    })?;
    let packages: Map<String, Value> = entries.into_iter().flatten().collect();
    Ok((!packages.is_empty()).then(|| json!({"lockfileVersion": 3, "packages": packages})))
}

fn entries_of(registry: &Registry<'_>, package: &LockedPackage) -> Result<Vec<(String, Value)>> {
    let unpacked = tarball::unpack(registry.sources, package, &registry.fetch(package)?)?;
    let bundled = app::packages_below(&unpacked.tree, package.path.as_str());
    let entry = |metadata: &PackageJson| Value::Object(metadata.dependencies_and(&DESCRIBING_KEYS));
    let mut own = entry(&unpacked.metadata);
    own["integrity"] = json!(package.hash.map(subresource_integrity));
    own["version"] = json!(package.purl.version);
    let location = location_of(&package.path);
    let direct = bundled.iter().filter_map(|(at, _)| graph::split(at)).filter(|(folder, _)| *folder == location);
    own["bundleDependencies"] = direct.map(|(_, name)| name).collect();
    let inner = bundled.iter().map(|(location, metadata)| (location.clone(), entry(metadata)));
    Ok(inner.chain([(location.to_owned(), own)]).collect())
}

fn subresource_integrity(hash: Integrity) -> String {
    let digest = match &hash {
        Integrity::Sha256(digest) => digest.0.as_slice(),
        Integrity::Sha512(digest) => digest,
    };
    format!("{}-{}", hash.algorithm(), BASE64_STANDARD.encode(digest))
}
