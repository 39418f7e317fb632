//! Packages that were attested to, and no longer are, or not by the same publisher.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_manifests::{Provenance, Purl};

use crate::change::{Action, Change};
use crate::{ChangeKind, Snapshot};

pub(super) fn compare(old: &Snapshot<'_>, new: &Snapshot<'_>) -> Vec<Change> {
    let mut publishers: BTreeMap<(&str, &str), BTreeSet<&Provenance>> = BTreeMap::new();
    for (purl, provenance) in old.provenance.iter().filter(|(_, provenance)| provenance.is_verified()) {
        publishers.entry((&purl.ecosystem, &purl.name)).or_default().insert(provenance);
    }
    let packed = new.platforms.values().flat_map(|contents| &contents.packages);
    let packed: BTreeSet<&Purl> = packed.map(|listed| &listed.package.purl).collect();
    let change = |purl: &Purl| {
        let (known, now) = (publishers.get(&(&*purl.ecosystem, &*purl.name))?, new.provenance.get(purl));
        if now.is_some_and(|now| known.contains(now) || old.provenance.get(purl) == Some(now)) {
            return None;
        }
        let (action, what, after) = match now.filter(|now| now.is_verified()) {
            Some(now) => (Action::Changed, "publisher of", now.to_string()),
            None => (Action::Removed, "provenance of", Provenance::state(now)),
        };
        let change = Change::of_value(ChangeKind::Provenance, what, known.first(), Some(after));
        Some(Change { action, ..change }.named(purl.label()))
    };
    packed.into_iter().filter_map(change).collect()
}
