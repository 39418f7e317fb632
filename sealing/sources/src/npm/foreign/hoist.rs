//! Another tool's choices as a lockfile of npm's, in which every package finds just the release that it was given.

use std::collections::{BTreeMap, VecDeque};

use sealcask_manifests::{Error, Result, bounds};
use serde_json::{Map, Value, json};

use super::{ForeignLock, Release};
use crate::npm::graph::child;
use crate::npm::package_json::{DEPENDENCY_KEYS, Need, PackageJson};
use crate::npm::project::local_path;

/// Only a circle of conflicting versions goes deeper, and that would never end.
const MAX_DEPTH: usize = 24;

struct Hoisting<'a> {
    lock: &'a ForeignLock,
    /// The key at each location. A folder of the project has none.
    placed: BTreeMap<String, Option<&'a String>>,
    pending: VecDeque<(String, &'a Release, bool)>,
}

impl ForeignLock {
    /// The entries below `node_modules` for the project's `folders`, whose ranges become the versions that are pinned.
    pub(in crate::npm) fn hoist(&self, folders: &mut BTreeMap<String, PackageJson>) -> Result<Map<String, Value>> {
        let own = folders.iter().filter(|(folder, _)| !folder.is_empty()).filter_map(|(_, it)| it.text("name"));
        let placed = own.map(|name| (child("", name), None)).collect();
        let mut hoisting = Hoisting { lock: self, placed, pending: VecDeque::new() };
        for (folder, metadata) in folders.iter_mut() {
            let declared = metadata.clone();
            for (name, (wanted, need)) in
                declared.dependencies().into_iter().filter(|(_, it)| local_path(it.0).is_none())
            {
                let is_peer = declared.get("dependencies").get(name).is_none() && need != Need::Optional;
                let Some(key) = self.key_for(folder, name, wanted).filter(|_| need != Need::IfPresent) else {
                    is_peer.then_some(()).ok_or_else(|| self.behind(&format!("{name}@{wanted}")))?;
                    continue;
                };
                let exact = hoisting.place(folder, name, key, need == Need::Optional)?;
                for key in DEPENDENCY_KEYS {
                    metadata
                        .0
                        .get_mut(key)
                        .and_then(|it| it.get_mut(name))
                        .into_iter()
                        .for_each(|it| *it = json!(exact));
                }
            }
            // They are npm's, and the other tool has applied its own.
            metadata.0.remove("overrides");
        }
        let mut entries = Map::new();
        while let Some((location, release, is_optional)) = hoisting.pending.pop_front() {
            let mut entry = Value::Object(release.platforms.clone());
            (entry["name"], entry["version"]) = (json!(release.name), json!(release.version));
            (entry["integrity"], entry["optional"]) = (json!(release.integrity), json!(is_optional));
            for (name, (key, is_optional)) in &release.needs {
                // A member of the workspace is linked at the top, and a tool may leave out an optional package.
                let is_own = hoisting.placed.get(&child("", name)) == Some(&None);
                if self.pins.releases.get(key).map_or(!is_optional && !is_own, |it| !(is_own && it.obstacle.is_some()))
                {
                    let table = if *is_optional { "optionalDependencies" } else { "dependencies" };
                    entry[table][name] = json!(hoisting.place(&location, name, key, *is_optional)?);
                }
            }
            entries.insert(location, entry);
            bounds::check_file_count(entries.len())?;
        }
        Ok(entries)
    }

    fn behind(&self, lacking: &str) -> Error {
        Error::refused(format!("{} has no `{lacking}`, which the project needs", self.file))
            .help(format!("bring it up to date with `{} install`", self.tool))
    }
}

impl<'a> Hoisting<'a> {
    /// At the top if the name is free there, and otherwise right below `from`. Gives what to ask npm for.
    fn place(&mut self, from: &str, name: &str, key: &'a String, is_optional: bool) -> Result<String> {
        let lock = self.lock;
        let release = lock.pins.releases.get(key).ok_or_else(|| lock.behind(key))?;
        if let Some(obstacle) = release
            .obstacle
            .or((from.matches("node_modules").count() > MAX_DEPTH).then_some("needs itself at ever other versions"))
        {
            return Err(Error::refused(format!(
                "`{name}` {obstacle} in {}, so it cannot be pinned as a release",
                lock.file
            ))
            .help("depend on a release in a registry, or on a copy in the project with `file:`"));
        }
        let above = [from].into_iter().chain(from.rmatch_indices('/').map(|(at, _)| &from[..at])).chain([""]);
        let location = match above.into_iter().find_map(|folder| self.placed.get(&child(folder, name))) {
            Some(found) if *found == Some(key) => None,
            Some(_) => Some(child(from, name)),
            None => Some(child("", name)),
        };
        if let Some(location) = location {
            self.placed.insert(location.clone(), Some(key));
            self.pending.push_back((location, release, is_optional));
        }
        Ok(if release.name == name {
            release.version.clone()
        } else {
            format!("npm:{}@{}", release.name, release.version)
        })
    }
}
