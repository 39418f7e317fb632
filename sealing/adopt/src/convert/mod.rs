//! `adopt`: plan each entry, seal, show and ask, try each server, and only then write.

mod approved;
mod binding;
mod earlier_state;
mod grants;
mod local;
mod mending;
mod naming;
mod own_files;
mod plan;
mod proof;
mod proposal;
mod sealing;
mod summary;
mod switch;

use std::path::PathBuf;

use sealcask_manifests::{Error, Result, text};
use sealcask_sealer::Sealer;

use crate::config_file::{ConfigFile, discover};
use crate::jobs::{Outcomes, carry_on};
use crate::record::Record;
pub use summary::SummaryRow;
pub use switch::AdoptOptions;
use switch::Adoption;

/// Gives a row for every entry, whatever became of it.
pub fn adopt(sealer: &Sealer, options: &AdoptOptions) -> Result<Outcomes<SummaryRow>> {
    let paths = options.config.clone().map_or_else(discover, |path| Ok(vec![path]))?;
    if paths.is_empty() {
        return Err(Error::other("found no MCP client's config, of this user's or in this folder")
            .help("name the file: `sealcask adopt CONFIG`"));
    }
    let record = Record::read(sealer.host())?;
    let open = |path: &PathBuf| {
        let mut file = ConfigFile::open(path)?;
        sealcask_places::path_as_text(&file.path)?;
        file.is_shared = options.shared || record.about(&file).shared;
        Ok(file)
    };
    let files: Vec<Result<ConfigFile>> = paths.iter().map(open).collect();
    if let [Err(error)] = files.as_slice() {
        return Err(error.clone());
    }
    let entries = files.iter().flatten().flat_map(|file| file.config.entries());
    let all: Vec<&str> = entries.clone().map(|entry| entry.name.as_str()).collect();
    if let Some(unknown) = options.only.iter().chain(&options.skip).find(|name| !all.contains(&name.as_str())) {
        let guess = text::nearest(unknown, all).map(|name| format!("did you mean `{name}`?"));
        return Err(Error::usage(format!("no entry is named `{unknown}`"))
            .help(guess.as_deref().unwrap_or("`sealcask adopt --dry-run` lists the entries")));
    }
    let names: Vec<&str> = entries.filter(|entry| entry.local().is_some()).map(|entry| entry.name.as_str()).collect();
    let grants = options.grants.iter().map(|written| grants::parse(written, &names)).collect::<Result<_>>()?;
    // Without a keyring, nothing is begun.
    (options.move_secrets && !options.dry_run).then(sealcask_keyring::list).transpose()?;
    let mut adoption = Adoption::new(sealer, options, grants)?;
    let failure = carry_on(&**sealer.dialogue(), files.into_iter().map(|file| adoption.adopt(&file?))).failure;
    warn_of_moved_places(sealer);
    Ok(Outcomes { failure: failure.or(summary::failure_among(&adoption.rows)), done: adoption.rows })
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
