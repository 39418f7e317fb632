//! From the lockfile that npm wrote to the packages of our lock.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sealcask_manifests::{Error, Integrity, LockedPackage, Origin, Platform, Purl, Result, Sha256};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::graph::{self, Graph, app_package};
use super::package_json::PackageJson;
use super::refusal::{leads_outside, not_in_a_registry};

pub(super) struct PackageLock(Graph);

/// A package, which may still lack a strong hash.
pub(super) struct Chosen {
    pub(super) package: LockedPackage,
    pub(super) sha1: Option<Vec<u8>>,
}

impl PackageLock {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Wire {
            packages: BTreeMap<String, Map<String, Value>>,
        }
        let wire: Wire = serde_json::from_slice(bytes)
            .map_err(|cause| Error::malformed("npm wrote a lockfile that cannot be read").with("cause", cause))?;
        let mut graph = Graph::default();
        for (location, entry) in wire.packages {
            let entry = PackageJson(entry);
            match entry.text("resolved").filter(|_| entry.get("link") == true) {
                Some(target) => drop(graph.links.insert(location, target.to_owned())),
                None => drop(graph.packages.insert(location, entry)),
            }
        }
        Ok(Self(graph))
    }

    /// Leaves out the `idle` members of the workspace, and gives those of them that are needed after all.
    pub(super) fn leave_out(&mut self, idle: &BTreeSet<String>) -> BTreeSet<String> {
        let Self(graph) = self;
        let roots = graph.links.values().filter(|target| !idle.contains(*target)).map(String::as_str).chain([""]);
        let reached = graph.reachable(roots.collect(), |_| true);
        let needed = idle.iter().filter(|folder| reached.contains(folder.as_str())).cloned().collect();
        graph.links.retain(|_, target| !idle.contains(target));
        needed
    }

    /// What `platform` needs. Packages inside another's tarball are left for its files to tell.
    pub(super) fn choose(&self, platform: Platform) -> Result<Vec<Chosen>> {
        let Self(graph) = self;
        let mut chosen = Vec::new();
        for (location, target) in &graph.links {
            let is_inside = target.split('/').all(|component| !["..", "", "node_modules"].contains(&component));
            if !is_inside || !graph.packages.contains_key(target) {
                return Err(leads_outside(graph::split(location).map_or(location.as_str(), |(_, name)| name), target));
            }
            let package = self.package(location, target, Origin::Project)?;
            chosen.push(Chosen { package: LockedPackage { file: Some(target.clone()), ..package }, sha1: None });
        }
        for location in graph.needed(Some(platform)) {
            let (Some(entry), Some(_)) = (graph.packages.get(location), graph::split(location)) else { continue };
            if entry.get("inBundle") != true {
                chosen.push(self.archive(location, entry)?);
            }
        }
        Ok(chosen)
    }

    fn archive(&self, location: &str, entry: &PackageJson) -> Result<Chosen> {
        let mut package = self.package(location, location, Origin::Registry)?;
        match entry.text("resolved").and_then(|address| Some((address, address.split_once(':')?))) {
            None | Some((_, ("http" | "https", _))) => {}
            Some((_, ("file", file))) => (package.origin, package.file) = (Origin::File, Some(file.to_owned())),
            Some((address, _)) => return Err(not_in_a_registry(&package.purl.name, address)),
        }
        let digest = |algorithm: &str| {
            let mut hashes =
                entry.text("integrity")?.split_whitespace().filter_map(|hash| hash.strip_prefix(algorithm));
            BASE64_STANDARD.decode(hashes.next()?.split('?').next()?).ok()
        };
        let sha512 = digest("sha512-").and_then(|bytes| bytes.try_into().ok()).map(Integrity::Sha512);
        let sha256 = digest("sha256-").and_then(|bytes| bytes.try_into().ok()).map(Sha256).map(Integrity::Sha256);
        package.hash = sha512.or(sha256);
        Ok(Chosen { package, sha1: digest("sha1-") })
    }

    fn package(&self, location: &str, folder: &str, origin: Origin) -> Result<LockedPackage> {
        let mut package = app_package(self.purl(folder), location, origin)?;
        package.dependencies = self.0.edges(folder).map(|(to, _)| self.purl(to)).collect();
        Ok(package)
    }

    fn purl(&self, location: &str) -> Purl {
        // npm leaves out a name that is its folder's, which takes in a parent that is named like a scope.
        let start = location.rmatch_indices('/').map(|(at, _)| at + 1).chain([0]).nth(1);
        let scoped = start.map(|start| &location[start..]).filter(|name| name.starts_with('@'));
        let folder_name = scoped.unwrap_or(super::name::unscoped(location));
        self.0.packages[location].purl(folder_name)
    }
}
