//! Finding out what an update would move, and changing nothing.

use std::collections::BTreeSet;
use std::path::Path;

use sealcask_manifests::{Error, Manifest, Name, Purl, Result};
use sealcask_sealer::{LocalSource, Project, Sealer, SourceChange};
use serde::Serialize;

use super::hold;
use super::subject::{self, Origin, Subject};
use super::update::{later_version, open_offered};
use crate::jobs::{Outcomes, carry_on};

#[derive(Serialize)]
pub struct OutdatedRow {
    pub name: Name,
    pub current: String,
    /// What `update` would go to.
    pub wanted: String,
    /// What `update --latest` would go to.
    pub latest: String,
    /// How many of its other packages `update` would move.
    pub packages: usize,
    /// Whether the files of its `path:` source are no longer those that were sealed.
    pub source_changed: bool,
    pub command: String,
}

/// With no `name`, it looks up every bundle.
pub fn outdated(sealer: &Sealer, name: Option<&Name>) -> Result<Outcomes<OutdatedRow>> {
    let look_up = |subject: &Subject| look_up(sealer, subject).map_err(|it| it.with("looking up", &subject.pin.name));
    Ok(carry_on(&**sealer.dialogue(), subject::find(sealer, name)?.iter().map(look_up).filter_map(Result::transpose)))
}

/// `None` if it cannot move.
fn look_up(sealer: &Sealer, subject: &Subject) -> Result<Option<OutdatedRow>> {
    let current = sealer.host().open(&subject.pin.bundle())?.image;
    let source = LocalSource::of(sealer.host(), &subject.pin).map(|source| source.change);
    match subject.origin() {
        // `update` takes up an edit first, and until then a server's own edit must not choose what is looked up.
        Origin::Spec(_) if source.is_some_and(|it| matches!(it, SourceChange::Code | SourceChange::Any)) => {
            Ok(Some(OutdatedRow {
                source_changed: true,
                ..row(current.manifest(), &current.manifest().server, [].iter())
            }))
        }
        Origin::Spec(folder) => resolve(sealer, folder, current.manifest()),
        Origin::Registry(reference) => {
            let offered = open_offered(sealer, reference, &current)?.image;
            let (server, packages) = (&offered.manifest().server, offered.manifest().packages.iter());
            let mut row = row(current.manifest(), server, packages.map(|package| &package.purl));
            let latest = later_version(sealer, reference)
                .and_then(|later| later.map(|it| open_offered(sealer, &it, &current)).transpose());
            let warn = |error: &Error| {
                sealer.dialogue().warning(&format!(
                    "no later tag of `{}` can be offered: {}",
                    row.name,
                    error.summary()
                ))
            };
            let latest = latest.inspect_err(warn).ok().flatten();
            let latest = latest.map(|bundle| bundle.image).filter(|latest| latest.digest() != offered.digest());
            if let Some(latest) = &latest {
                row.latest.clone_from(&latest.manifest().server.version);
                row.command.push_str(" --latest");
            }
            Ok(Some(row).filter(|_| offered.digest() != current.digest() || latest.is_some()))
        }
        Origin::Unknown => Ok(None),
    }
}

/// Only resolves: nothing is built or started.
fn resolve(sealer: &Sealer, folder: &Path, current: &Manifest) -> Result<Option<OutdatedRow>> {
    sealcask_jail::probe()?;
    let project = Project::open(folder)?;
    let (folder, spec) = (&project.base_folder(), project.spec);
    let wanted = sealer.sources()?.resolve(&spec, folder, None)?;
    let packages = wanted.platforms.get(&current.platform).into_iter().flat_map(|locked| &locked.packages);
    let mut row = row(current, &wanted.server, packages.map(|package| &package.purl));
    // An archive has no version but its hash.
    let mut checkouts = wanted
        .platforms
        .values()
        .flat_map(|it| &it.packages)
        .filter(|it| it.origin == sealcask_manifests::Origin::Checkout);
    let is_replaced =
        checkouts.any(|new| current.packages.iter().any(|old| old.purl == new.purl && old.hash != new.hash));
    row.packages += usize::from(is_replaced);
    if let Some(lifted) = hold::lifted(&spec) {
        row.latest = sealer.sources()?.resolve(&lifted, folder, None)?.server.version;
    }
    if row.latest != row.wanted {
        row.command.push_str(" --latest");
    }
    Ok(Some(row).filter(|row| row.packages > 0 || row.wanted != row.current || row.latest != row.current))
}

fn row<'a>(current: &Manifest, server: &Purl, packages: impl Iterator<Item = &'a Purl>) -> OutdatedRow {
    let held: BTreeSet<&Purl> = current.packages.iter().map(|package| &package.purl).collect();
    let names: BTreeSet<(&str, &str)> = held.iter().map(|purl| (&*purl.ecosystem, &*purl.name)).collect();
    // A resolution also lists packages of which no file is packed, so only other versions of packed ones count.
    let moved = packages
        .filter(|purl| *purl != server && !held.contains(purl) && names.contains(&(&purl.ecosystem, &purl.name)));
    OutdatedRow {
        name: current.name.clone(),
        current: current.server.version.clone(),
        wanted: server.version.clone(),
        latest: server.version.clone(),
        packages: moved.collect::<BTreeSet<_>>().len(),
        source_changed: false,
        command: format!("sealcask update {}", current.name),
    }
}
