//! The packages that come from a project's own folder: itself, workspace members, and wheels kept beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use pep440_rs::Version;
use pep508_rs::{ExtraName, MarkerEnvironment, MarkerTree, PackageName};
use sealcask_manifests::{Error, Integrity, LockedPackage, Origin, Result};
use toml::Value;
use url::Url;

use super::Project;
use super::pyproject::{Pyproject, one_or_many};
use crate::python::distribution::Distribution;
use crate::python::index;
use crate::python::metadata::Metadata;
use crate::python::requirement::{self, Release, Requirement};
use crate::{Sources, local_file};

pub(in crate::python) struct Local {
    pub(in crate::python) package: LockedPackage,
    /// Of its requirements it has those that apply, each as a name and versions.
    pub(in crate::python) metadata: Metadata,
    declared: Vec<String>,
    /// The project whose `[tool.uv.sources]` speak for it.
    folder: PathBuf,
}

pub(in crate::python) struct Locals<'a> {
    project: &'a Project<'a>,
    sources: &'a Sources,
    markers: MarkerEnvironment,
    /// Gives the metadata of a distribution, which may mean asking its build backend.
    describe: &'a mut dyn FnMut(Distribution) -> Result<Metadata>,
    /// The workspace's, whose names in an index may be a stranger's.
    members: BTreeMap<PackageName, Pyproject>,
    pub(in crate::python) found: BTreeMap<PackageName, Local>,
    /// The requirements that name an index.
    pub(in crate::python) pinned: Vec<Requirement>,
}

impl<'a> Locals<'a> {
    pub(in crate::python) fn new(
        project: &'a Project<'a>,
        sources: &'a Sources,
        markers: MarkerEnvironment,
        describe: &'a mut dyn FnMut(Distribution) -> Result<Metadata>,
    ) -> Self {
        Self {
            project,
            sources,
            markers,
            describe,
            members: BTreeMap::new(),
            found: BTreeMap::new(),
            pinned: Vec::new(),
        }
    }

    /// Follows requirements from the project and from `further`. Returns the project's name.
    pub(in crate::python) fn collect(&mut self, further: &[Requirement]) -> Result<PackageName> {
        let own = self.load(&self.project.own.folder, None)?;
        self.members = self.project.members()?;
        for wanted in further {
            self.load_if_member(&wanted.name)?;
        }
        let mut pending = vec![(own.clone(), Vec::new())];
        pending.extend(further.iter().map(|wanted| (wanted.name.clone(), wanted.extras.clone())));
        let mut seen: BTreeSet<(PackageName, Vec<ExtraName>)> = BTreeSet::new();
        while let Some((name, extras)) = pending.pop() {
            let Some(local) = self.found.get(&name).filter(|_| seen.insert((name.clone(), extras.clone()))) else {
                continue;
            };
            let (declared, folder) = (local.declared.clone(), local.folder.clone());
            let mut applying = Vec::new();
            for text in &declared {
                if self.applies(text.split_once(';').map(|(_, marker)| marker), &extras)? {
                    let wanted = self.follow(text, &folder)?;
                    applying.push(wanted.to_string());
                    pending.push((wanted.name, wanted.extras));
                }
            }
            self.found.entry(name).and_modify(|local| local.metadata.requires.append(&mut applying));
        }
        Ok(own)
    }

    /// The members that nothing is known to need. uv is told of them, so that it asks no index for their names.
    pub(in crate::python) fn idle_members(&self) -> impl Iterator<Item = Metadata> {
        let is_idle =
            |name: &PackageName| !self.found.contains_key(name) && self.pinned.iter().all(|pin| pin.name != *name);
        self.members.iter().filter(move |(name, _)| is_idle(name)).map(|(name, member)| {
            let version = member.metadata(name.as_ref()).map_or(Version::new([0]), |it| it.release.version);
            let (requires_python, requires, extras, license) = Default::default();
            Metadata { release: Release { name: name.clone(), version }, requires_python, requires, extras, license }
        })
    }

    fn applies(&self, marker: Option<&str>, extras: &[ExtraName]) -> Result<bool> {
        marker.map_or(Ok(true), |marker| {
            let parsed = marker.parse::<MarkerTree>();
            let malformed = |_| Error::malformed(format!("`{}` is not an environment marker", marker.trim()));
            Ok(parsed.map_err(malformed)?.evaluate(&self.markers, extras))
        })
    }

    /// Loads what one requirement of the project in `folder` points at, if that is local.
    fn follow(&mut self, text: &str, folder: &Path) -> Result<Requirement> {
        if let Some((plain, path)) = file_reference(text) {
            let wanted = requirement::parse(&plain)?;
            self.load(&folder.join(path), Some(&wanted.name))?;
            return Ok(wanted);
        }
        let wanted = requirement::parse(text)?;
        let Some((source, folder)) = self.source_of(&wanted.name, folder)? else {
            return self.load_if_member(&wanted.name).map(|_| wanted);
        };
        let text = |key| source.get(key).and_then(Value::as_str);
        match (text("index"), text("path"), source.get("workspace")) {
            (Some(_), _, _) => self.pinned.push(Requirement { marker: MarkerTree::TRUE, ..wanted.clone() }),
            (_, Some(path), _) => drop(self.load(&folder.join(path), Some(&wanted.name))?),
            (_, _, Some(_)) => drop(self.load_if_member(&wanted.name)?.ok_or_else(|| {
                Error::other(format!("no member of the workspace is named `{}`", wanted.name))
                    .help("check `members` under [tool.uv.workspace]")
            })?),
            _ => return Err(requirement::from_elsewhere(wanted.name.as_ref())),
        }
        Ok(wanted)
    }

    /// The entry in `[tool.uv.sources]`, and the folder that its path starts from.
    fn source_of(&self, name: &PackageName, folder: &Path) -> Result<Option<(Value, PathBuf)>> {
        for pyproject in [&self.project.pyproject_in(folder)?, &self.project.workspace] {
            let is_for_name = |(key, _): &(&str, &Value)| key.parse().is_ok_and(|key: PackageName| key == *name);
            let Some((_, entry)) = pyproject.pairs("tool.uv.sources").find(is_for_name) else { continue };
            for source in one_or_many(entry) {
                if source.get("group").is_none() && self.applies(source.get("marker").and_then(Value::as_str), &[])? {
                    return Ok(Some((source.clone(), pyproject.folder.clone())));
                }
            }
        }
        Ok(None)
    }

    fn load_if_member(&mut self, name: &PackageName) -> Result<Option<PackageName>> {
        let folder = self.members.get(name).map(|member| member.folder.clone());
        folder.map(|folder| self.load(&folder, Some(name))).transpose()
    }

    fn load(&mut self, path: &Path, expected: Option<&PackageName>) -> Result<PackageName> {
        if let Some(name) = expected.filter(|name| self.found.contains_key(*name)) {
            return Ok(name.clone());
        }
        let path = self.project.locate(path)?;
        let relative = relative_to(&path, &self.project.own.folder).ok_or_else(|| {
            Error::malformed("the path to a dependency is not UTF-8").in_file(&path).help("rename it")
        })?;
        let archive = path.is_file().then(|| local_file::read(&path, &self.sources.spool)).transpose()?;
        let distribution = match (&archive, expected) {
            (Some(archive), Some(name)) => {
                Distribution::unpack(self.project.spec, name.as_ref(), &relative, archive, &self.sources.spool)?
            }
            _ => self.project.distribution(&path, self.sources, false)?,
        };
        let mut metadata = (self.describe)(distribution)?;
        let name = metadata.release.name.clone();
        if let Some(expected) = expected.filter(|expected| **expected != name) {
            return Err(Error::malformed(format!("{relative} holds `{name}`, not `{expected}`"))
                .help("correct the name or the path"));
        }
        let package = LockedPackage {
            origin: if archive.is_some() { Origin::File } else { Origin::Project },
            file: Some(relative).filter(|relative| !relative.is_empty()),
            hash: archive.as_ref().map(|archive| Integrity::Sha256(archive.sha256())),
            size: archive.as_ref().map(|archive| archive.size()),
            ..metadata.release.to_package()?
        };
        let folder = if archive.is_some() { self.project.own.folder.clone() } else { path };
        let declared = std::mem::take(&mut metadata.requires);
        self.found.insert(name.clone(), Local { package, metadata, declared, folder });
        Ok(name)
    }
}

/// Splits `name @ file:///…/a.whl ; marker` into the requirement without its address, and the path.
pub(in crate::python) fn file_reference(text: &str) -> Option<(String, PathBuf)> {
    let (wanted, marker) = text.split_at(text.find(';').unwrap_or(text.len()));
    let (name, address) = wanted.split_once('@').map(|(name, address)| (name, address.trim()))?;
    let in_project = ["{root:uri}/", "file:///${PROJECT_ROOT}/"].iter().find_map(|root| address.strip_prefix(root));
    let path = match (in_project, address.parse::<Url>()) {
        (Some(relative), _) => relative.into(),
        (None, Ok(url)) => index::local_path(&url)?,
        (None, Err(_)) => Some(address).filter(|path| path.starts_with(['.', '/']))?.into(),
    };
    Some((format!("{name}{marker}"), path))
}

/// Both are canonical.
fn relative_to(path: &Path, folder: &Path) -> Option<String> {
    let mut ways =
        folder.ancestors().enumerate().filter_map(|(steps, above)| Some((steps, path.strip_prefix(above).ok()?)));
    ways.next().and_then(|(steps, down)| Some("../".repeat(steps) + down.to_str()?))
}
