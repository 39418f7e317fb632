//! What a lock and a manifest both say, so that either can be compared with either.

use std::collections::BTreeMap;

use sealcask_manifests::{
    About, Definitions, Entry, Limits, Lock, LockedPackage, LockedPlatform, Manifest, Name, Package, Permissions,
    Platform, Provenances, Purl, VariableName,
};

/// One side of a comparison.
pub struct Snapshot<'a> {
    pub(crate) name: &'a Name,
    pub(crate) server: &'a Purl,
    pub(crate) env: &'a BTreeMap<VariableName, String>,
    pub(crate) permissions: &'a Permissions,
    pub(crate) limits: &'a Limits,
    pub(crate) definitions: &'a Definitions,
    pub(crate) platforms: BTreeMap<Platform, Contents<'a>>,
    pub(crate) about: About,
    pub(crate) provenance: Provenances,
    pub(crate) has_shell: bool,
    pub(crate) is_lock: bool,
}

/// What is packed for one platform.
#[derive(Default)]
pub(crate) struct Contents<'a> {
    pub(crate) entry_point: &'a [String],
    pub(crate) packages: Vec<Listed<'a>>,
    /// Only a lock has this.
    pub(crate) toolchain: Option<Vec<Listed<'a>>>,
    /// Only a bundle has these.
    pub(crate) files: Option<&'a [Entry]>,
}

/// One copy of a package, with what a lock knows beyond a manifest.
pub(crate) struct Listed<'a> {
    pub(crate) package: Package,
    pub(crate) locked: Option<&'a LockedPackage>,
}

impl<'a> From<&'a Manifest> for Snapshot<'a> {
    fn from(manifest: &'a Manifest) -> Self {
        let contents = Contents {
            entry_point: &manifest.entry_point,
            packages: manifest
                .packages
                .iter()
                .map(|package| Listed { package: package.clone(), locked: None })
                .collect(),
            toolchain: None,
            files: Some(&manifest.files),
        };
        Self {
            name: &manifest.name,
            server: &manifest.server,
            env: &manifest.env,
            permissions: &manifest.permissions,
            limits: &manifest.limits,
            definitions: &manifest.definitions,
            platforms: BTreeMap::from([(manifest.platform, contents)]),
            about: manifest.about(),
            provenance: manifest.provenance(),
            has_shell: manifest.has_shell(),
            is_lock: false,
        }
    }
}

impl<'a> From<&'a Lock> for Snapshot<'a> {
    fn from(lock: &'a Lock) -> Self {
        Self {
            name: &lock.name,
            server: &lock.server,
            env: &lock.env,
            permissions: &lock.permissions,
            limits: &lock.limits,
            definitions: &lock.definitions,
            platforms: lock.platforms.iter().map(|(platform, locked)| (*platform, locked.into())).collect(),
            about: lock.about.clone(),
            provenance: lock.provenance.clone(),
            has_shell: lock.has_shell(),
            is_lock: true,
        }
    }
}

impl<'a> From<&'a LockedPlatform> for Contents<'a> {
    fn from(locked: &'a LockedPlatform) -> Self {
        let list = |packages: &'a [LockedPackage]| {
            packages.iter().map(|locked| Listed { package: locked.to_package(), locked: Some(locked) }).collect()
        };
        Self {
            entry_point: &locked.entry_point,
            packages: list(&locked.packages),
            toolchain: Some(list(&locked.toolchain)),
            files: None,
        }
    }
}
