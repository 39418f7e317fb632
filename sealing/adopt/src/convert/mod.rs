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
use std::process::ExitCode;

use clap::Args;
use sealcask_clients::GrantChange;
use sealcask_manifests::{Error, ErrorKind, Result, text};
use sealcask_places::Places;

use super::config_file::{ConfigFile, this_users_folders};
use super::record::Record;
use super::{carry_on, undo};
use crate::output;
use switch::Adoption;

#[derive(Args)]
pub(crate) struct AdoptArgs {
    /// The config [default: every one found, of this user and of the project in this folder]
    config: Option<PathBuf>,
    /// Ask nothing
    #[arg(short, long)]
    yes: bool,
    /// Show what would change, and download, start and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Restore the config as it was before it was adopted
    #[arg(long, conflicts_with_all = ["shared", "grant", "json"])]
    undo: bool,
    /// Others use the config too: put nothing of this machine's in it, and its specs and locks beside it
    #[arg(long, requires = "config")]
    shared: bool,
    /// Change what an entry is granted, as in `files=read:~/notes`, `api=net:api.example.com:443` or `api=no-env:X`
    #[arg(long, value_name = "ENTRY=GRANT")]
    grant: Vec<String>,
    /// Print the final table as JSON
    #[arg(long)]
    json: bool,
}

impl AdoptArgs {
    pub(super) fn run(self) -> Result<ExitCode> {
        let places = Places::from_env()?;
        let open_record = || if self.dry_run { Record::read(&places) } else { Record::lock(&places) };
        match (self.undo, self.dry_run) {
            (true, true) => return undo::show(&open_record()?, self.config.as_deref()),
            (true, false) => return undo::run(&mut open_record()?, self.config.as_deref()),
            (false, _) => {}
        }
        let changes = self.grant.iter().map(|grant| parse_grant(grant)).collect::<Result<Vec<_>>>()?;
        let paths = self.config.clone().map_or_else(discover, |path| Ok(vec![path]))?;
        let record = open_record()?;
        let open = |path: &PathBuf| {
            let mut file = ConfigFile::open(path)?;
            file.is_shared = self.shared || record.about(&file).shared;
            Ok(file)
        };
        let files: Vec<Result<ConfigFile>> = paths.iter().map(open).collect();
        if let [Err(error)] = files.as_slice() {
            return Err(error.clone());
        }
        check_entries_exist(&changes, &files)?;
        let mut adoption = Adoption::new(&self, &places, record, changes)?;
        let code = carry_on(files.into_iter().map(|file| adoption.adopt(&file?)));
        let summary = adoption.finish();
        warn_of_moved_places(&places);
        if self.json { output::report_json(&summary) } else { output::report(summary.to_text()) }?;
        Ok(if code == ExitCode::SUCCESS { summary.exit_code() } else { code })
    }

    /// With `--json`, stdout holds nothing else.
    fn show(&self, text: &str) -> Result<()> {
        if self.json {
            output::note(text);
            return Ok(());
        }
        output::report(text)
    }

    fn confirm(&self, question: &str) -> Result<bool> {
        if self.yes { Ok(true) } else { output::confirm(question) }
    }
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
fn warn_of_moved_places(places: &Places) {
    let home = std::env::home_dir().unwrap_or_default();
    if places.config != home.join(".config/sealcask") || !places.store.starts_with(home.join(".local/share")) {
        output::warning(
            "SEALCASK_HOME or an XDG variable moves sealcask's folders; the client's servers must get it too",
        );
    }
}

fn parse_grant(text: &str) -> Result<(String, GrantChange)> {
    let no_entry = || Error::usage("`--grant` names no entry").help("write ENTRY=GRANT, as in `files=read:~/notes`");
    let (entry, grant) = text.split_once('=').ok_or_else(no_entry)?;
    let change = grant.parse().map_err(|error: Error| error.with_kind(ErrorKind::Usage))?;
    Ok((entry.to_owned(), change))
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
