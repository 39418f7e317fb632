//! Laying out the app as `npm ci` would, without npm.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_manifests::layout::APP;
use sealcask_manifests::{Error, LockedPackage, Origin, Platform, Result, TreePath};
use sealcask_tree::{Node, Tree};

use super::graph::{self, Graph, app_package, location_of, path_of};
use super::package_json::PackageJson;
use super::project::Project;
use super::registry::Registry;
use super::tarball::{self, Unpacked};
use crate::fetch::check_hash;
use crate::{elf, parallel};

pub(super) struct App {
    pub(super) tree: Tree,
    pub(super) graph: Graph,
    /// By the location of their files, which for a linked folder is not their path.
    pub(super) packages: BTreeMap<String, Vec<LockedPackage>>,
}

impl App {
    /// `packages` are the lock's. Those inside a tarball are found afresh, so that none can go unlisted.
    pub(super) fn unpack(
        registry: &Registry<'_>,
        project: Option<&Project>,
        mut packages: Vec<LockedPackage>,
    ) -> Result<Self> {
        packages.retain(|package| package.origin != Origin::Bundled);
        // The project comes first, and each package before those that are nested in it.
        packages.sort_by(|a, b| (a.origin != Origin::Project, &a.path).cmp(&(b.origin != Origin::Project, &b.path)));
        let unpacked = parallel::each(&packages, |package| unpack_one(registry, project, package))?;
        let mut app = Self { tree: Tree::default(), graph: Graph::default(), packages: BTreeMap::new() };
        for (mut package, (unpacked, size)) in packages.into_iter().zip(unpacked) {
            package.size = size;
            app.place(package, unpacked)?;
        }
        for (location, metadata) in packages_below(&app.tree, APP) {
            if let (false, Some((_, name))) = (app.packages.contains_key(&location), graph::split(&location)) {
                let package = app_package(metadata.purl(name), &location, Origin::Bundled)?;
                app.packages.insert(location.clone(), vec![package]);
                app.graph.packages.insert(location, metadata);
            }
        }
        let bundled = app.packages.values().flatten().filter(|package| package.origin == Origin::Bundled);
        registry.sources.vet(bundled.map(|package| &package.purl)).map(|()| app)
    }

    fn place(&mut self, package: LockedPackage, Unpacked { tree, metadata }: Unpacked) -> Result<()> {
        let mut location = location_of(&package.path).to_owned();
        match (package.origin, &package.file) {
            (Origin::Project, Some(folder)) => {
                let target = format!("{}{folder}", "../".repeat(location.matches('/').count()));
                self.tree.insert(package.path.clone(), Node::Link { target })?;
                self.graph.links.insert(std::mem::replace(&mut location, folder.clone()), folder.clone());
            }
            _ if self.packages.contains_key(&location) => return Err(misplaced(&package)),
            _ => self.tree.remove(package.path.as_str()),
        }
        self.tree.merge(tree)?;
        self.graph.packages.insert(location.clone(), metadata);
        self.packages.entry(location).or_default().push(package);
        Ok(())
    }

    /// Drops the optional packages whose own `package.json` shows them to be for another platform.
    pub(super) fn drop_foreign(&mut self, platform: Platform) -> Result<()> {
        let (all, needed) = (self.graph.needed(None), self.graph.needed(Some(platform)));
        let foreign: Vec<String> = all.difference(&needed).map(|location| (*location).to_owned()).collect();
        for location in foreign {
            if self.packages.get(&location).into_iter().flatten().all(|package| package.origin != Origin::Bundled) {
                let is_kept = |other: &String| *other != location && !other.starts_with(&format!("{location}/"));
                self.packages.retain(|other, _| is_kept(other));
                self.graph.packages.retain(|other, _| is_kept(other));
                self.tree.remove(path_of(&location)?.as_str());
            }
        }
        Ok(())
    }

    /// The files of the package at `location`, less those of the packages nested in it.
    pub(super) fn files_of<'a>(&self, tree: &'a Tree, location: &str) -> Result<Vec<(&'a TreePath, &'a Node)>> {
        let folder = path_of(location)?;
        let start = if location.is_empty() { String::new() } else { format!("{location}/") };
        let nested: Vec<&String> = self
            .packages
            .range(start.clone()..)
            .map(|(other, _)| other)
            .take_while(|other| other.starts_with(&start))
            .collect();
        let is_nested = |path: &TreePath| {
            nested
                .iter()
                .any(|other| location_of(path).strip_prefix(other.as_str()).is_some_and(|rest| rest.starts_with('/')))
        };
        Ok(tree.below(folder.as_str()).filter(|(path, node)| !node.is_folder() && !is_nested(path)).collect())
    }

    pub(super) fn install_scripts(&self, location: &str) -> Result<Vec<(&'static str, &str)>> {
        let has_binding_gyp = self.tree.get(path_of(location)?.join("binding.gyp")?.as_str()).is_some();
        Ok(self
            .graph
            .packages
            .get(location)
            .map(|metadata| metadata.install_scripts(has_binding_gyp))
            .unwrap_or_default())
    }

    /// The packages, with what their files say of them.
    pub(super) fn describe(&self, platform: Platform) -> Result<Vec<LockedPackage>> {
        let mut described = Vec::new();
        for (location, copies) in &self.packages {
            let files = self.files_of(&self.tree, location)?.into_iter().filter_map(|(_, node)| node.content());
            let native_code = elf::any_is_native(files, platform)?;
            let mut targets: BTreeSet<&str> = self.graph.edges(location).map(|(to, _)| to).collect();
            // Workspaces and bundled packages need not be declared.
            targets.extend(self.children_of(location));
            let edges = targets.into_iter().filter_map(|to| self.packages.get(to)?.first());
            let edges: BTreeSet<_> = edges.map(|package| package.purl.clone()).collect();
            for package in copies {
                described.push(LockedPackage {
                    license: self.graph.packages[location].license(),
                    dependencies: package
                        .dependencies
                        .union(&edges)
                        .filter(|purl| **purl != package.purl)
                        .cloned()
                        .collect(),
                    install_scripts: !self.install_scripts(location)?.is_empty(),
                    native_code,
                    ..package.clone()
                });
            }
        }
        Ok(described)
    }

    fn children_of<'a>(&'a self, location: &'a str) -> impl Iterator<Item = &'a str> {
        let is_child = move |package: &LockedPackage| {
            matches!(package.origin, Origin::Bundled | Origin::Project)
                && graph::split(location_of(&package.path)).is_some_and(|(folder, _)| folder == location)
        };
        self.packages.iter().filter(move |(_, copies)| copies.iter().any(is_child)).map(|(child, _)| child.as_str())
    }
}

/// The package's files, and the length of its archive.
fn unpack_one(
    registry: &Registry<'_>,
    project: Option<&Project>,
    package: &LockedPackage,
) -> Result<(Unpacked, Option<u64>)> {
    let sources = registry.sources;
    let is_in_node_modules = graph::split(location_of(&package.path)).is_some();
    let archive = match (package.origin, project, package.file.as_deref(), package.hash) {
        (Origin::Project, Some(project), folder, None)
            if folder.map_or(package.path.as_str() == APP, |_| is_in_node_modules) =>
        {
            return Ok((project.pack(sources, package)?, None));
        }
        (Origin::File, Some(project), Some(file), Some(hash)) if is_in_node_modules => {
            let archive = project.read(sources, file)?;
            check_hash(file, &archive, hash).map(|()| archive)?
        }
        (Origin::Registry, _, None, _) if is_in_node_modules => registry.fetch(package)?,
        _ => return Err(misplaced(package)),
    };
    Ok((tarball::unpack(sources, package, &archive)?, Some(archive.size())))
}

fn misplaced(package: &LockedPackage) -> Error {
    Error::malformed(format!(
        "the lock's entry for {} at `{}` is not one that npm could have made",
        package.purl.label(),
        package.path
    ))
    .help("run `sealcask lock --update`")
}

/// Every package in a `node_modules` below `folder`, by location.
pub(super) fn packages_below(tree: &Tree, folder: &str) -> Vec<(String, PackageJson)> {
    let found = tree.below(folder).filter_map(|(path, node)| {
        let location = location_of(path).strip_suffix("/package.json")?;
        graph::split(location).filter(|_| path.below(folder) != Some("package.json"))?;
        Some((location.to_owned(), PackageJson::read(node.content()?).ok()?))
    });
    found.collect()
}
