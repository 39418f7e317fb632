//! `outdated`

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use sealcask_manifests::{Manifest, Name, Purl, Result};
use sealcask_places::Places;
use sealcask_sources::Network;
use serde::Serialize;

use super::super::carry_on;
use super::super::record::Record;
use super::super::specs::base_folder;
use super::hold;
use super::subject::{self, Origin, Subject};
use super::update::open_offered;
use crate::commands::seal::{Project, Sealer};
use crate::output;

#[derive(Args)]
pub(crate) struct OutdatedArgs {
    /// The bundle [default: every one]
    name: Option<Name>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    name: Name,
    current: String,
    /// What `update` would go to.
    wanted: String,
    /// What `update --latest` would go to.
    latest: String,
    /// How many of its other packages `update` would move.
    packages: usize,
    command: String,
}

impl OutdatedArgs {
    pub(in crate::commands::adopt) fn run(self) -> Result<ExitCode> {
        let places = Places::from_env()?;
        let subjects = subject::find(&places, &Record::read(&places)?, self.name.as_ref())?;
        let mut rows = Vec::new();
        let code = carry_on(subjects.iter().map(|subject| {
            rows.extend(look_up(&places, subject).map_err(|error| error.with("looking up", &subject.pin.name))?);
            Ok(())
        }));
        if self.json {
            output::report_json(&rows)?;
        } else if !rows.is_empty() {
            let cells = |row: Row| {
                [row.name.to_string(), row.current, row.wanted, row.latest, row.packages.to_string(), row.command]
            };
            output::report(output::table(
                ["NAME", "CURRENT", "WANTED", "LATEST", "PACKAGES", "RUN"],
                rows.into_iter().map(cells),
            ))?;
        } else if code == ExitCode::SUCCESS {
            output::note("nothing could move");
        }
        Ok(code)
    }
}

/// `None` if it cannot move.
fn look_up(places: &Places, subject: &Subject) -> Result<Option<Row>> {
    let current = subject.pin.bundle().open()?.image;
    match subject.origin() {
        Origin::Spec(folder) => resolve(places, folder, current.manifest()),
        Origin::Registry(reference) => {
            let offered = open_offered(places, reference, &current)?.image;
            let (server, packages) = (&offered.manifest().server, offered.manifest().packages.iter());
            let row = row(current.manifest(), server, packages.map(|package| &package.purl));
            Ok(Some(row).filter(|_| offered.digest() != current.digest()))
        }
        Origin::Unknown => Ok(None),
    }
}

/// Only resolves: nothing is built or started.
fn resolve(places: &Places, folder: &Path, current: &Manifest) -> Result<Option<Row>> {
    sealcask_jail::probe()?;
    let (project, sealer) = (Project::open(folder)?, Sealer::new(places, Network::Online)?);
    let (folder, spec) = (&base_folder(&project), project.spec);
    let wanted = sealer.sources().resolve(&spec, folder, None)?;
    let packages = wanted.platforms.get(&current.platform).into_iter().flat_map(|locked| &locked.packages);
    let mut row = row(current, &wanted.server, packages.map(|package| &package.purl));
    if let Some(lifted) = hold::lifted(&spec) {
        row.latest = sealer.sources().resolve(&lifted, folder, None)?.server.version;
    }
    if row.latest != row.wanted {
        row.command.push_str(" --latest");
    }
    Ok(Some(row).filter(|row| row.packages > 0 || row.wanted != row.current || row.latest != row.current))
}

fn row<'a>(current: &Manifest, server: &Purl, packages: impl Iterator<Item = &'a Purl>) -> Row {
    let held: BTreeSet<&Purl> = current.packages.iter().map(|package| &package.purl).collect();
    let names: BTreeSet<(&str, &str)> = held.iter().map(|purl| (&*purl.ecosystem, &*purl.name)).collect();
    // A resolution also lists packages of which no file is packed, so only other versions of packed ones count.
    let moved = packages
        .filter(|purl| *purl != server && !held.contains(purl) && names.contains(&(&purl.ecosystem, &purl.name)));
    Row {
        name: current.name.clone(),
        current: current.server.version.clone(),
        wanted: server.version.clone(),
        latest: server.version.clone(),
        packages: moved.collect::<BTreeSet<_>>().len(),
        command: format!("sealcask update {}", current.name),
    }
}
