//! The versions and hashes in a project's `uv.lock`.

use std::path::Path;

use sealcask_manifests::{Error, LockedPackage, Result};
use serde::Deserialize;

use crate::host_settings::read_toml;
use crate::python::requirement::{self, ECOSYSTEM, Requirement};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
pub(in crate::python) struct UvLock {
    version: u32,
    #[serde(default)]
    package: Vec<Pinned>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Pinned {
    name: String,
    version: String,
    source: toml::Table,
    /// Where the lock holds several versions of a package, the environments that this one is for.
    resolution_markers: Vec<String>,
    sdist: Option<PinnedFile>,
    wheels: Vec<PinnedFile>,
}

#[derive(Deserialize)]
struct PinnedFile {
    hash: Option<String>,
}

impl UvLock {
    pub(super) fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join("uv.lock");
        match read_toml::<Self>(&path)? {
            Some(lock) if lock.version != FORMAT => {
                Err(Error::malformed(format!("uv.lock has version {}, and this sealcask reads {FORMAT}", lock.version))
                    .in_file(&path)
                    .help("upgrade sealcask"))
            }
            lock => Ok(lock),
        }
    }

    fn published(&self) -> impl Iterator<Item = &Pinned> {
        self.package.iter().filter(|package| package.source.contains_key("registry"))
    }

    /// One exact constraint for each published package.
    pub(in crate::python) fn constraints(&self) -> Result<Vec<Requirement>> {
        let is_ambiguous = |package: &Pinned| {
            let is_twin = |other: &Pinned| other.name == package.name && other.version != package.version;
            package.resolution_markers.is_empty() && self.published().any(is_twin)
        };
        // Versions that differ only by extra have no marker to tell them apart; `check` holds them to the lock.
        let constraints = self.published().filter(|package| !is_ambiguous(package)).map(|package| {
            let markers: Vec<String> = package.resolution_markers.iter().map(|marker| format!("({marker})")).collect();
            let condition = if markers.is_empty() { String::new() } else { format!(" ; {}", markers.join(" or ")) };
            requirement::parse(&format!("{}=={}{condition}", package.name, package.version))
        });
        constraints.collect::<Result<_>>().map_err(|error| error.context("uv.lock is malformed"))
    }

    /// Fails if the lock knows the package and none of its files has the hash that was chosen.
    pub(in crate::python) fn check(&self, chosen: &LockedPackage) -> Result<()> {
        let same =
            self.published().filter(|package| chosen.purl.ecosystem == ECOSYSTEM && package.name == chosen.purl.name);
        let files = same.flat_map(|package| package.wheels.iter().chain(&package.sdist));
        let hashes: Vec<&str> =
            files.filter_map(|file| file.hash.as_deref()).filter(|hash| hash.starts_with("sha256:")).collect();
        match chosen.hash.map(|hash| hash.to_string()) {
            Some(hash) if !hashes.is_empty() && !hashes.contains(&hash.as_str()) => Err(Error::mismatch(format!(
                "the index offers a file of {} that uv.lock does not pin",
                chosen.purl.label()
            ))
            .with("file", chosen.file.as_deref().unwrap_or_default())
            .with("found", hash)
            .help("if you trust that file, run `uv lock --refresh`")),
            _ => Ok(()),
        }
    }
}
