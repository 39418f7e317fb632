//! Comparing two snapshots.

mod about;
mod definitions;
pub(crate) mod files;
mod packages;
mod permissions;
mod provenance;

use std::collections::{BTreeMap, BTreeSet};

use sealcask_manifests::Platform;

use crate::change::{Action, Change, Side};
use crate::snapshot::Contents;
use crate::{ChangeKind, Diff, Snapshot};

pub fn diff(old: &Snapshot<'_>, new: &Snapshot<'_>) -> Diff {
    let mut changes = compare_platforms(old, new);
    if old.server != new.server && !changes.iter().any(|change| change.kind == ChangeKind::Packages) {
        changes.push(Change::of_value(
            ChangeKind::Packages,
            "server",
            Some(old.server.label()),
            Some(new.server.label()),
        ));
    }
    if old.name != new.name {
        changes.push(Change::of_value(ChangeKind::Other, "name", Some(old.name), Some(new.name)));
    }
    for (name, before, after) in side_by_side(old.env, new.env).filter(|(_, before, after)| before != after) {
        changes.push(Change::of_value(ChangeKind::Entry, "variable", before, after).named(name));
    }
    changes.extend(permissions::compare(old.permissions, new.permissions));
    changes.extend(permissions::compare_shell(old.has_shell, new.has_shell));
    changes.extend(permissions::compare_apps(old.definitions, new.definitions));
    changes.extend(permissions::compare_limits(old.limits, new.limits));
    changes.extend(definitions::compare(old.definitions, new.definitions));
    changes.extend(about::compare(&old.about, &new.about));
    changes.extend(provenance::compare(old, new));
    changes.sort_by_key(|change| change.kind);
    let side = |side: &Snapshot<'_>| Side { name: side.name.to_string(), version: side.server.version.clone() };
    Diff { old: side(old), new: side(new), kinds: changes.iter().map(|change| change.kind).collect(), changes }
}

/// Every key of either map, in order, with its value in each.
fn side_by_side<'a, K: Ord, V>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let keys: BTreeSet<&K> = old.keys().chain(new.keys()).collect();
    keys.into_iter().map(|key| (key, old.get(key), new.get(key)))
}

fn compare_platforms(old: &Snapshot<'_>, new: &Snapshot<'_>) -> Vec<Change> {
    // A bundle is one platform of its lock, so against a lock the lock's other platforms are no difference.
    let shared_only = old.is_lock != new.is_lock && old.platforms.keys().any(|it| new.platforms.contains_key(it));
    let nothing = Contents::default();
    let mut changes = Vec::new();
    let mut by_platform = BTreeMap::new();
    for (platform, before, after) in side_by_side(&old.platforms, &new.platforms) {
        if before.is_none() || after.is_none() {
            if shared_only {
                continue;
            }
            changes.push(Change::new(ChangeKind::Runtime, Action::between(before, after), "platform").named(platform));
        }
        if let Some(after) = after {
            // A new platform is held against one that was reviewed before.
            let before = before.or(old.platforms.values().next()).unwrap_or(&nothing);
            by_platform.insert(*platform, compare_contents(before, after));
        }
    }
    changes.extend(merge(&by_platform));
    changes
}

/// Lists a change that all platforms share once, and the others with their platform.
fn merge(by_platform: &BTreeMap<Platform, Vec<Change>>) -> Vec<Change> {
    let mut merged = Vec::new();
    for (position, (platform, changes)) in by_platform.iter().enumerate() {
        for change in changes {
            if !by_platform.iter().all(|(other, theirs)| other == platform || theirs.contains(change)) {
                merged.push(Change { platform: Some(*platform), ..change.clone() });
            } else if position == 0 {
                merged.push(change.clone());
            }
        }
    }
    merged
}

fn compare_contents(old: &Contents<'_>, new: &Contents<'_>) -> Vec<Change> {
    let mut changes = packages::compare(&old.packages, &new.packages);
    changes.extend(files::compare(old, new, changes.is_empty()));
    if let Some((before, after)) = old.toolchain.as_ref().zip(new.toolchain.as_ref()) {
        changes.extend(packages::compare_toolchain(before, after));
    }
    if old.entry_point != new.entry_point {
        let [before, after] = [old, new].map(|contents| command_line(contents.entry_point));
        changes.push(Change::of_value(ChangeKind::Entry, "entry point", Some(before), Some(after)));
    }
    changes
}

/// Quotes a word wherever two different commands would otherwise read alike.
fn command_line(words: &[String]) -> String {
    let is_plain = |word: &str| !word.is_empty() && !word.contains(|it: char| it.is_whitespace() || it == '"');
    let words = words.iter().map(|word| if is_plain(word) { word.clone() } else { format!("{word:?}") });
    words.collect::<Vec<_>>().join(" ")
}
