//! Debian's packages, for what conda-forge lacks.

mod archive;
mod index;
mod mirrors;
mod signature;

use std::collections::{BTreeMap, BTreeSet};

use sealcask_manifests::{Error, Integrity, Layer, LockedPackage, Origin, Platform, Purl, Result, TreePath};
use sealcask_tree::{Content, Tree};

use self::index::{Index, Record};
use self::mirrors::Mirrors;
use crate::Sources;
use crate::ecosystem::app_package;
use crate::memo::Memo;
use crate::solutions::Solutions;

/// The newest release whose libraries load with the base's glibc.
const RELEASE: &str = "bookworm";
const ECOSYSTEM: &str = "deb";
/// The base stands in for these.
const IN_BASE: [&str; 5] = ["libatomic1", "libc6", "libgcc-s1", "libstdc++6", "zlib1g"];

#[derive(Default)]
pub(crate) struct Debian {
    mirrors: Memo<(), Mirrors>,
}

pub(crate) fn is_package(package: &LockedPackage) -> bool {
    package.purl.ecosystem == ECOSYSTEM
}

/// The newest of `names`, and of the libraries that they need.
pub(crate) fn solve(
    sources: &Sources,
    names: &[&str],
    platform: Platform,
    at: &TreePath,
) -> Result<Vec<LockedPackage>> {
    let mirrors = sources.debian.mirrors.get((), Mirrors::of_this_machine)?;
    let question = (mirrors.main.as_str(), mirrors.security.as_str(), RELEASE, platform, names, at);
    let read_index = || Index::read(sources, &mirrors, platform);
    Solutions::of(&sources.places).get(&question, &*sources.progress, read_index, |index| {
        let (mut pending, mut chosen) = (names.to_vec(), BTreeMap::new());
        while let Some(name) = pending.pop() {
            let record = index.get(name)?;
            if chosen.insert(name, record).is_none() {
                pending.extend(libraries_of(record, &index));
            }
        }
        chosen.into_values().map(|record| to_locked(record, &index, at)).collect()
    })
}

/// Of each set of alternatives, the first that there is.
fn libraries_of<'a>(record: &'a Record, index: &'a Index) -> impl Iterator<Item = &'a str> {
    let first = |alternatives: &'a str| {
        let mut names = alternatives.split('|').filter_map(|it| it.trim().split([' ', ':']).next());
        names.find(|name| index.get(name).is_ok())
    };
    record.depends.split(',').filter_map(first).filter(|name| name.starts_with("lib") && !IN_BASE.contains(name))
}

fn purl_of(record: &Record) -> Purl {
    Purl::new(ECOSYSTEM, &format!("debian/{}", record.name), &record.version)
}

fn to_locked(record: &Record, index: &Index, at: &TreePath) -> Result<LockedPackage> {
    let needed = libraries_of(record, index).map(|name| index.get(name).map(purl_of));
    Ok(LockedPackage {
        layer: Layer::of(at),
        file: Some(record.file.clone()),
        hash: Some(Integrity::Sha256(record.sha256)),
        size: Some(record.size),
        dependencies: needed.collect::<Result<BTreeSet<_>>>()?,
        native_code: !record.file.ends_with("_all.deb"),
        ..app_package(purl_of(record), at.clone(), Origin::Registry)
    })
}

pub(crate) fn fetch(sources: &Sources, package: &LockedPackage) -> Result<Content> {
    sources.downloads.fetch(package, || {
        let mirrors = sources.debian.mirrors.get((), Mirrors::of_this_machine)?;
        sources.downloads.remote(&mirrors.address_of(package.file.as_deref().unwrap_or_default())?)
    })
}

/// The files and links of the package that `place` gives a place.
pub(crate) fn unpack(
    sources: &Sources,
    package: &LockedPackage,
    deb: &Content,
    place: impl Fn(&str) -> Option<TreePath>,
) -> Result<Tree> {
    let unpack = || {
        let found = archive::identity(deb, &sources.spool)?;
        if Purl::new(ECOSYSTEM, &format!("debian/{}", found.0), &found.1) != package.purl {
            return Err(Error::mismatch(format!("its own metadata says that it is `{}` {}", found.0, found.1))
                .help("run `sealcask lock --update`"));
        }
        archive::files(deb, &sources.spool, place)
    };
    unpack().map_err(|error| error.context(format!("cannot unpack {}", package.purl.label())))
}
