//! The versions and hashes in a project's `uv.lock`, or in poetry's or pdm's lockfile, which has the same shape.

use std::path::Path;

use sealcask_manifests::{Error, LockedPackage, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::host_settings::read_toml;
use crate::python::requirement::{self, ECOSYSTEM, Requirement};

const FORMAT: u32 = 1;
const FILES: [&str; 3] = ["uv.lock", "poetry.lock", "pdm.lock"];

#[derive(Deserialize)]
pub(in crate::python) struct UvLock {
    #[serde(skip)]
    pub(in crate::python) file: String,
    /// Only uv's has one here.
    version: Option<u32>,
    /// The others have this instead, and poetry writes it last.
    metadata: Option<IgnoredAny>,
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
    #[serde(alias = "files")]
    wheels: Vec<PinnedFile>,
}

#[derive(Deserialize)]
struct PinnedFile {
    hash: Option<String>,
}

impl UvLock {
    pub(super) fn read(folder: &Path, script: Option<&Path>) -> Result<Option<Self>> {
        let usual = || FILES.map(|name| folder.join(name)).into_iter().find(|path| path.exists());
        let Some(path) = script.map_or_else(usual, |script| Some(script.with_added_extension("lock"))) else {
            return Ok(None);
        };
        let Some(mut lock) = read_toml::<Self>(&path)? else { return Ok(None) };
        lock.file = path.file_name().unwrap_or_default().display().to_string();
        if lock.version.is_none() && lock.metadata.is_none() {
            return Err(Error::malformed(format!("{} is empty or cut short, so its pins are not known", lock.file))
                .in_file(&path)
                .help("restore it, or delete it and lock the project again"));
        }
        if let Some(version) = lock.version.filter(|version| *version != FORMAT) {
            return Err(Error::malformed(format!(
                "{} has version {version}, and this sealcask reads {FORMAT}",
                lock.file
            ))
            .in_file(&path)
            .help("upgrade sealcask"));
        }
        for package in &mut lock.package {
            package.name = requirement::package_name(&package.name).map_err(|error| error.in_file(&path))?.to_string();
        }
        Ok(Some(lock))
    }

    pub(in crate::python) fn is_uvs(&self) -> bool {
        self.version.is_some()
    }

    fn published(&self) -> impl Iterator<Item = &Pinned> {
        let is_published = |package: &&Pinned| match self.is_uvs() {
            true => package.source.contains_key("registry"),
            false => {
                !package.wheels.is_empty()
                    && package.source.get("type").is_none_or(|kind| kind.as_str() == Some("legacy"))
            }
        };
        self.package.iter().filter(is_published)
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
        constraints.collect::<Result<_>>().map_err(|error| error.context(format!("{} is malformed", self.file)))
    }

    /// Fails if the lock knows the package and none of its files has the hash that was chosen.
    pub(in crate::python) fn check(&self, chosen: &LockedPackage) -> Result<()> {
        let is_it = |package: &Pinned| chosen.purl.ecosystem == ECOSYSTEM && package.name == chosen.purl.name;
        let is_from_index = chosen.origin == sealcask_manifests::Origin::Registry;
        if !self.is_uvs() && is_from_index && self.package.iter().any(is_it) && !self.published().any(is_it) {
            return Err(Error::refused(format!("{} does not take {} from an index, or lists no file of it", self.file, chosen.purl.name))
                .help("the index's package of that name may be a stranger's; lock the project with a current tool, or with uv"));
        }
        let same = self.published().filter(|package| is_it(package));
        let files = same.flat_map(|package| package.wheels.iter().chain(&package.sdist));
        let hashes: Vec<&str> =
            files.filter_map(|file| file.hash.as_deref()).filter(|hash| hash.starts_with("sha256:")).collect();
        match chosen.hash.map(|hash| hash.to_string()) {
            Some(hash) if !hashes.is_empty() && !hashes.contains(&hash.as_str()) => Err(Error::mismatch(format!(
                "the index offers a file of {} that {} does not pin",
                chosen.purl.label(),
                self.file
            ))
            .with("file", chosen.file.as_deref().unwrap_or_default())
            .with("found", hash)
            .help("if you trust that file, lock the project again, as with `uv lock --refresh`")),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lockfile_that_is_empty_or_cut_short_is_not_taken_for_one_with_fewer_pins() {
        let six = "[[package]]\nname = 'six'\nversion = '1.15.0'\nfiles = [{ hash = 'sha256:00' }]\n";
        for file in FILES {
            let folder = tempfile::tempdir().unwrap();
            let pins = |text: &str| {
                std::fs::write(folder.path().join(file), text).unwrap();
                Ok::<_, Error>(UvLock::read(folder.path(), None)?.unwrap().constraints()?.len())
            };
            for text in ["", "# A header\n", six] {
                assert!(pins(text).unwrap_err().message().starts_with(&format!("{file} is empty or cut short")));
            }
            assert_eq!(pins(&format!("{six}[metadata]\nlock-version = '2.1'\n")).unwrap(), 1);
            assert_eq!(pins("version = 1\n").unwrap(), 0);
        }
    }
}
