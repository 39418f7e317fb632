//! conda-forge as this user reaches it, and its packages as trees.

use std::sync::Arc;

use sealcask_manifests::{Error, Integrity, LockedPackage, Platform, Purl, Result, TreePath};
use sealcask_places::Places;
use sealcask_tree::{Spool, Tree, Unpacker};

use super::archive::{Archive, Keep, Symbols, licence_folder};
use super::excerpts::Excerpts;
use super::index::Index;
use super::names::{ECOSYSTEM, subdir};
use super::settings::Settings;
use crate::fetch::{Downloads, Http, Remote};
use crate::memo::Memo;
use crate::parallel;
use crate::solutions::Solutions;

pub(crate) struct Channel {
    pub(super) solutions: Solutions,
    pub(super) downloads: Arc<Downloads>,
    pub(super) index: Memo<(), Index>,
    excerpts: Excerpts,
    spool: Arc<Spool>,
    settings: Memo<(), Settings>,
    http: Memo<(), Http>,
    unpacked: Memo<(Purl, Option<Integrity>, TreePath, usize, Symbols), Tree>,
}

impl Channel {
    pub(crate) fn new(places: &Places, downloads: Arc<Downloads>, spool: Arc<Spool>) -> Self {
        let (index, settings, http, unpacked) = Default::default();
        let excerpts = Excerpts::new(places, downloads.clone());
        Self { solutions: Solutions::of(places), downloads, index, excerpts, spool, settings, http, unpacked }
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        self.settings.get((), || Settings::of_this_user(self.downloads.netrc()))
    }

    /// One tree for each package, with no symbols.
    pub(crate) fn unpack(&self, packages: &[LockedPackage], keep: Keep) -> Result<Vec<Tree>> {
        self.unpack_with(Symbols::Stripped, packages, keep)
    }

    pub(crate) fn unpack_with(&self, symbols: Symbols, packages: &[LockedPackage], keep: Keep) -> Result<Vec<Tree>> {
        parallel::each(packages, |package| {
            let file = file_of(package)?;
            self.unpacked.get(
                (package.purl.clone(), package.hash, package.path.clone(), keep as usize, symbols),
                || {
                    let content = self.downloads.fetch(package, || self.remote(file))?;
                    let archive = Archive { package, content, is_zip: file.ends_with(".conda") };
                    let tree = archive.unpack(Unpacker::new(&self.spool), &self.excerpts, keep, symbols);
                    tree.map_err(|error| error.context(format!("cannot unpack {}", package.purl.label())))
                },
            )
        })
    }

    fn remote(&self, file: &str) -> Result<Remote> {
        let settings = self.settings()?;
        let url = settings.channel.join(&format!("./{file}")).map_err(Error::other)?;
        Ok(Remote { http: self.http.get((), || Http::new(&settings.http))?, url, authorization: None })
    }
}

/// The lock's file name, which can only be this package's and only in the channel.
fn file_of(package: &LockedPackage) -> Result<&str> {
    let purl = &package.purl;
    let is_own = |file: &&str| {
        file.split_once('/').is_some_and(|(folder, name)| {
            ["noarch", subdir(Platform::Amd64), subdir(Platform::Arm64)].contains(&folder)
                && name.starts_with(&format!("{}-{}-", purl.name, purl.version))
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+!".contains(&byte))
        })
    };
    package.file.as_deref().filter(is_own).filter(|_| purl.ecosystem == ECOSYSTEM).ok_or_else(|| {
        Error::malformed(format!("the lock's `file` for {} is not that package's", purl.label()))
            .help("run `sealcask lock --update`")
    })
}

/// Merges what `keep` accepts of each package's tree, and drops the packages that are left with no file.
pub(crate) fn merge_used(
    packages: &mut Vec<LockedPackage>,
    trees: Vec<Tree>,
    keep: impl Fn(&TreePath) -> bool,
) -> Result<Tree> {
    let mut merged = Tree::default();
    for (package, tree) in std::mem::take(packages).into_iter().zip(trees) {
        let licences = licence_folder(&package)?;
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
