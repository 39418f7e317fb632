//! Packages that came, went, or are no longer the same bytes.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_manifests::{Layer, Package, Sha256};

use super::side_by_side;
use crate::ChangeKind;
use crate::change::{Action, Change, Field};
use crate::snapshot::Listed;

/// The copies of one package, by version.
type Versions<'a> = BTreeMap<&'a str, Vec<&'a Listed<'a>>>;

pub(super) fn compare(old: &[Listed<'_>], new: &[Listed<'_>]) -> Vec<Change> {
    let knows_builds = old.iter().all(|listed| listed.locked.is_some());
    let mut changes = Vec::new();
    for kind in [ChangeKind::Packages, ChangeKind::Runtime] {
        let is_chosen = |listed: &&Listed<'_>| (listed.package.layer == Layer::App) == (kind == ChangeKind::Packages);
        let [old, new] = [old, new].map(|packages| by_name(packages.iter().filter(is_chosen)));
        let none = Versions::new();
        for (name, before, after) in side_by_side(&old, &new) {
            let pair = Pair { kind, name, old: before.unwrap_or(&none), new: after.unwrap_or(&none) };
            changes.extend(pair.versions("package"));
            changes.extend(pair.hashes());
            changes.extend(pair.gained(ChangeKind::Scripts, "install scripts in", |it| it.package.install_scripts));
            changes.extend(pair.gained(ChangeKind::Native, "native code in", |it| it.package.native_code));
            if knows_builds {
                changes.extend(pair.gained(ChangeKind::Scripts, "a build step for", |it| built(it).is_some()));
            }
        }
    }
    if changes.is_empty() {
        changes.extend(compare_details(old, new));
    }
    changes
}

pub(super) fn compare_toolchain(old: &[Listed<'_>], new: &[Listed<'_>]) -> Vec<Change> {
    let [old, new] = [old, new].map(|packages| by_name(packages.iter()));
    let none = Versions::new();
    let compare = |(name, before, after): (&String, Option<_>, Option<_>)| {
        let pair = Pair { kind: ChangeKind::Runtime, name, old: before.unwrap_or(&none), new: after.unwrap_or(&none) };
        pair.versions("build tool").into_iter().chain(pair.hashes()).collect::<Vec<_>>()
    };
    side_by_side(&old, &new).flat_map(compare).collect()
}

fn by_name<'a>(packages: impl Iterator<Item = &'a Listed<'a>>) -> BTreeMap<String, Versions<'a>> {
    let mut names: BTreeMap<String, Versions<'a>> = BTreeMap::new();
    for listed in packages {
        let purl = &listed.package.purl;
        let versions = names.entry(format!("{}:{}", purl.ecosystem, purl.name)).or_default();
        versions.entry(&purl.version).or_default().push(listed);
    }
    names
}

fn copies<'a>(versions: &Versions<'a>) -> impl Iterator<Item = &'a Listed<'a>> {
    versions.values().flatten().copied()
}

fn built<'a>(listed: &Listed<'a>) -> Option<&'a BTreeMap<String, Sha256>> {
    listed.locked?.built.as_ref()
}

fn joined(values: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let values: BTreeSet<String> = values.into_iter().map(|value| value.to_string()).collect();
    (!values.is_empty()).then(|| Vec::from_iter(values).join(", "))
}

/// One package name on both sides.
struct Pair<'a> {
    kind: ChangeKind,
    name: &'a str,
    old: &'a Versions<'a>,
    new: &'a Versions<'a>,
}

impl Pair<'_> {
    fn versions(&self, what: &'static str) -> Option<Change> {
        if self.old.keys().eq(self.new.keys()) {
            return None;
        }
        let change = Change::of_value(self.kind, what, joined(self.old.keys()), joined(self.new.keys()));
        let [before, after] =
            [self.old, self.new].map(|versions| joined(copies(versions).filter_map(|it| it.package.license.as_ref())));
        let licence =
            (change.action == Action::Changed && before != after).then(|| Field::new("licence", before, after));
        Some(change.named(self.name).with_fields(licence))
    }

    fn hashes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for (version, old) in self.old {
            let Some(new) = self.new.get(version) else { continue };
            let label = format!("{}@{version}", self.name);
            let [before, after] = [old, new].map(|copies| joined(copies.iter().filter_map(|it| it.package.hash)));
            if before != after {
                let [old_file, new_file] =
                    [old, new].map(|copies| joined(copies.iter().filter_map(|it| it.locked?.file.as_ref())));
                // A runtime is routinely built again at the same version, under a new file name.
                let is_runtime = self.kind == ChangeKind::Runtime;
                if !(is_runtime && old_file.is_some() && new_file.is_some() && old_file != new_file) {
                    changes.push(Change::of_value(ChangeKind::Rehash, "hash of", before, after).named(&label));
                }
                if is_runtime {
                    changes.push(Change::new(self.kind, Action::Changed, "build of").named(&label));
                }
            }
            let [before, after] =
                [old, new].map(|copies| BTreeSet::from_iter(copies.iter().filter_map(|it| built(it))));
            if !before.is_empty() && !after.is_empty() && before != after {
                changes.push(Change::new(ChangeKind::Rehash, Action::Changed, "build output of").named(&label));
            }
        }
        changes
    }

    /// The versions that have a trait which is new: no version had it, or this very version lacked it.
    fn gained(&self, kind: ChangeKind, what: &'static str, has: impl Fn(&Listed<'_>) -> bool) -> Vec<Change> {
        let had = |version: &str| match self.old.get(version) {
            Some(same) => same.iter().any(|listed| has(listed)),
            None => copies(self.old).any(&has),
        };
        self.new
            .iter()
            .filter(|(version, copies)| copies.iter().any(|listed| has(listed)) && !had(version))
            .map(|(version, _)| Change::new(kind, Action::Added, what).named(format!("{}@{version}", self.name)))
            .collect()
    }
}

/// With the same packages on both sides, their places and edges still decide which one an import finds.
fn compare_details(old: &[Listed<'_>], new: &[Listed<'_>]) -> Vec<Change> {
    let by_place = |packages: &[Listed<'_>]| -> BTreeMap<String, Package> {
        let place = |package: &Package| format!("{} at {}", package.purl.label(), package.path);
        packages.iter().map(|listed| (place(&listed.package), listed.package.clone())).collect()
    };
    let (old, new) = (by_place(old), by_place(new));
    side_by_side(&old, &new)
        .filter(|(_, before, after)| before != after)
        .map(|(place, before, after)| {
            let what = if before.and(after).is_some() { "metadata of" } else { "a copy of" };
            Change::new(ChangeKind::Packages, Action::between(before, after), what).named(place)
        })
        .collect()
}
