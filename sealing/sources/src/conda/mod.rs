//! Runtimes, the base and tools, from conda-forge.

mod archive;
mod settings;
mod solve;
mod strip;

use std::path::PathBuf;

use sealcask_manifests::{Integrity, LockedPackage, Platform, Purl, Result, TreePath};
use sealcask_places::Places;
use sealcask_tree::Tree;

use crate::Sources;
use crate::fetch::Http;
use crate::memo::Memo;
pub(crate) use archive::{Keep, unpack, unpack_unstripped};
use settings::Settings;
pub(crate) use solve::{name_in, solve, solve_whole};

pub(crate) const ECOSYSTEM: &str = "conda";

/// conda-forge, as this user reaches it.
pub(crate) struct Channel {
    /// A solution names hashes that nothing else vouches for, so it is kept with what is trusted, not in the cache.
    solutions: PathBuf,
    settings: Memo<(), Settings>,
    http: Memo<(), Http>,
    index: Memo<(), solve::Index>,
    unpacked: Memo<(Purl, Option<Integrity>, TreePath, usize, archive::Symbols), Tree>,
}

impl Channel {
    pub(crate) fn new(places: &Places) -> Self {
        Self {
            solutions: places.config.join("runtimes"),
            settings: Memo::default(),
            http: Memo::default(),
            index: Memo::default(),
            unpacked: Memo::default(),
        }
    }

    fn settings(&self) -> Result<Settings> {
        self.settings.get((), Settings::of_this_user)
    }
}

/// The platform as conda spells it.
pub(crate) fn subdir(platform: Platform) -> &'static str {
    match platform {
        Platform::Amd64 => "linux-64",
        Platform::Arm64 => "linux-aarch64",
    }
}

pub(crate) fn unpack_all(sources: &Sources, packages: &[LockedPackage], keep: Keep) -> Result<Vec<Tree>> {
    sources.each(packages, |package| unpack(sources, package, keep))
}

/// Merges what `keep` accepts of each package's tree, and drops the packages that are left with no file.
pub(crate) fn merge_used(
    packages: &mut Vec<LockedPackage>,
    trees: Vec<Tree>,
    keep: impl Fn(&TreePath) -> bool,
) -> Result<Tree> {
    let mut merged = Tree::default();
    for (package, tree) in std::mem::take(packages).into_iter().zip(trees) {
        let licences = archive::licence_folder(&package)?;
        let is_licence = |path: &TreePath| path.is_within(licences.as_str());
        let files = || tree.iter().filter(|(_, node)| !node.is_folder());
        if files().any(|(path, _)| !is_licence(path) && keep(path)) {
            let mut kept = files().filter(|(path, _)| is_licence(path) || keep(path));
            kept.try_for_each(|(path, node)| merged.insert(path.clone(), node.clone()))?;
            packages.push(package);
        }
    }
    Ok(merged)
}
