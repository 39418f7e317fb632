//! Files that differ where no changed package accounts for it. Only two bundles can be compared so.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_manifests::{Entry, EntryKind, Layer, TreePath, layout};

use super::side_by_side;
use crate::ChangeKind;
use crate::change::{Action, Change};
use crate::snapshot::Contents;

/// How many files of one kind are named.
const SHOWN: usize = 20;

/// The entries that differ, in the order of their paths.
pub(crate) fn differing<'a>(old: &'a [Entry], new: &'a [Entry]) -> Vec<(&'a Entry, Action)> {
    let [old, new] = [old, new].map(|entries| BTreeMap::from_iter(entries.iter().map(|entry| (&entry.path, entry))));
    side_by_side(&old, &new)
        .filter(|(_, before, after)| before != after)
        .filter_map(|(_, before, after)| Some((*after.or(before)?, Action::between(before, after))))
        .collect()
}

pub(super) fn compare(old: &Contents<'_>, new: &Contents<'_>, packages_are_alike: bool) -> Vec<Change> {
    let Some((before, after)) = old.files.zip(new.files) else { return Vec::new() };
    let owners = Owners::of(old, new);
    let (own, packaged): (Vec<_>, Vec<_>) = differing(before, after)
        .into_iter()
        .filter(|(entry, action)| is_content(entry, *action))
        .partition(|(entry, _)| owners.is_unhashed(&entry.path));
    let mut changes = listed(ChangeKind::Files, &own);
    // One changed package can change the files of others, as a new Python does all bytecode.
    if packages_are_alike {
        changes.extend(listed(ChangeKind::Rehash, &packaged));
    }
    changes
}

/// A folder shows through its files, and a link into the home through the `writable` permission.
fn is_content(entry: &Entry, action: Action) -> bool {
    match &entry.kind {
        EntryKind::Folder { .. } => action == Action::Changed,
        EntryKind::Link { target } => action == Action::Changed || !target.starts_with(layout::HOME),
        EntryKind::File { .. } => true,
    }
}

fn listed(kind: ChangeKind, files: &[(&Entry, Action)]) -> Vec<Change> {
    let named = files.iter().take(SHOWN).map(|(entry, action)| Change::new(kind, *action, "file").named(&entry.path));
    let rest = files.len().saturating_sub(SHOWN);
    named.chain((rest > 0).then(|| Change::new(kind, Action::Changed, "further files:").named(rest))).collect()
}

/// The folders that packages are unpacked into.
struct Owners<'a> {
    all: BTreeSet<&'a str>,
    /// Those of a project, whose files no archive's hash covers.
    unhashed: BTreeSet<&'a str>,
}

impl<'a> Owners<'a> {
    fn of(old: &'a Contents<'_>, new: &'a Contents<'_>) -> Self {
        let packages = || old.packages.iter().chain(&new.packages).map(|listed| &listed.package);
        let hashed: Vec<_> = packages().filter(|it| it.hash.is_some() && it.layer == Layer::App).collect();
        // A package with no hash that lies inside one with a hash came in that one's archive.
        let is_bundled = |path: &TreePath| hashed.iter().any(|it| it.path != *path && path.is_within(it.path.as_str()));
        let unhashed = packages().filter(|it| it.hash.is_none() && !is_bundled(&it.path));
        Self {
            all: packages().map(|it| it.path.as_str()).collect(),
            unhashed: unhashed.map(|it| it.path.as_str()).collect(),
        }
    }

    fn is_unhashed(&self, path: &TreePath) -> bool {
        let mut folders = std::iter::successors(Some(path.as_str()), |path| Some(path.rsplit_once('/')?.0));
        let owner = folders.find(|folder| self.all.contains(folder));
        owner
            .map_or(path.is_within(layout::PROJECT) && !self.unhashed.is_empty(), |owner| self.unhashed.contains(owner))
    }
}
