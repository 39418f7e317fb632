//! What uv is asked.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::PackageName;
use sealcask_manifests::{LockedPackage, Origin};

use crate::python::metadata::Metadata;
use crate::python::requirement::{ECOSYSTEM, Release, Requirement};

#[derive(Default)]
pub(in crate::python) struct Question {
    pub(in crate::python) requirements: Vec<Requirement>,
    pub(in crate::python) constraints: Vec<String>,
    /// The versions in the project's `uv.lock`, which are constraints too.
    pub(in crate::python) locked: Vec<Requirement>,
    pub(in crate::python) overrides: Vec<String>,
    pub(in crate::python) excluded: BTreeSet<PackageName>,
    /// Kept wherever they still fit.
    pub(in crate::python) preferred: Vec<Release>,
    /// Packages that come from the project, not from an index.
    pub(in crate::python) local: Vec<Metadata>,
    /// Packages that are taken as source archives, with the metadata of each version that has been looked at.
    pub(in crate::python) from_source: BTreeMap<PackageName, Vec<Metadata>>,
}

impl Question {
    pub(in crate::python) fn preferring(packages: &[LockedPackage]) -> Self {
        let published =
            packages.iter().filter(|package| package.purl.ecosystem == ECOSYSTEM && package.origin == Origin::Registry);
        Self { preferred: published.filter_map(|package| Release::of(&package.purl).ok()).collect(), ..Self::default() }
    }
}
