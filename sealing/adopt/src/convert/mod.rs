//! `adopt`: plan each entry, seal, show and ask, try each server, and only then write.

mod earlier_state;
mod naming;
mod plan;
mod proposal;
mod sealing;
mod summary;
mod switch;

use std::collections::BTreeSet;
use std::path::PathBuf;

use sealcask_clients::GrantChange;
use sealcask_manifests::{Error, Result, text};
use sealcask_sealer::Sealer;

use crate::config_file::{ConfigFile, this_users_folders};
use crate::jobs::{Outcomes, carry_on};
use crate::record::Record;
pub use summary::SummaryRow;
pub use switch::AdoptOptions;
use switch::Adoption;

/// Gives a row for every entry, whatever became of it.
pub fn adopt(sealer: &Sealer, options: &AdoptOptions) -> Result<Outcomes<SummaryRow>> {
    let paths = options.config.clone().map_or_else(discover, |path| Ok(vec![path]))?;
    let record = Record::read(sealer.host())?;
    let open = |path: &PathBuf| {
        let mut file = ConfigFile::open(path)?;
        file.is_shared = options.shared || record.about(&file).shared;
        Ok(file)
    };
    let files: Vec<Result<ConfigFile>> = paths.iter().map(open).collect();
    if let [Err(error)] = files.as_slice() {
        return Err(error.clone());
    }
    check_entries_exist(&options.grants, &files)?;
    let mut adoption = Adoption::new(sealer, options)?;
    let failure = carry_on(&**sealer.dialogue(), files.into_iter().map(|file| adoption.adopt(&file?))).failure;
    warn_of_moved_places(sealer);
    Ok(Outcomes { failure: failure.or(summary::failure_among(&adoption.rows)), done: adoption.rows })
}

/// The configs that exist. One that several paths lead to is listed once.
fn discover() -> Result<Vec<PathBuf>> {
    let mut seen = BTreeSet::new();
    let mut found = this_users_folders()?.candidates();
    found.retain(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)));
    if found.is_empty() {
        return Err(Error::other("found no MCP client's config, of this user's or in this folder")
            .help("name the file: `sealcask adopt CONFIG`"));
    }
    Ok(found)
}

/// Clients pass few of their variables on, and an entry that sets these would fail `check`.
fn warn_of_moved_places(sealer: &Sealer) {
    let (home, places) = (std::env::home_dir().unwrap_or_default(), sealer.host().places());
    if places.config != home.join(".config/sealcask") || !places.store.starts_with(home.join(".local/share")) {
        sealer
            .dialogue()
            .warning("SEALCASK_HOME or an XDG variable moves sealcask's folders; the client's servers must get it too");
    }
}

fn check_entries_exist(changes: &[(String, GrantChange)], files: &[Result<ConfigFile>]) -> Result<()> {
    let entries = files.iter().flatten().flat_map(|file| file.config.entries());
    let names: Vec<&str> = entries.filter(|entry| entry.local().is_some()).map(|entry| entry.name.as_str()).collect();
    let Some((unknown, _)) = changes.iter().find(|(name, _)| !names.contains(&name.as_str())) else { return Ok(()) };
    let error = Error::usage(format!("`--grant` names `{unknown}`, and no local entry has that name"));
    Err(match text::nearest(unknown, names.iter().copied()) {
        Some(name) => error.help(format!("did you mean `{name}`?")),
        None => error.help("`sealcask adopt --dry-run` lists the entries"),
    })
}
