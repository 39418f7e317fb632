//! `adopt --undo`

use std::path::Path;
use std::process::ExitCode;

use sealcask_manifests::{Error, IoContext, Result};

use super::backup::{Restored, restore};
use super::config_file::ConfigFile;
use super::record::{Backup, Record};
use crate::output;

/// With no `config`, it is every config that adopt has changed.
fn backed_up(record: &Record, config: Option<&Path>) -> Result<Vec<(Result<ConfigFile>, Backup)>> {
    let adopted = match config {
        Some(path) => Vec::from_iter(record.find(&std::path::absolute(path).cannot("find", path)?).cloned()),
        None => record.configs().iter().filter(|adopted| adopted.path.exists()).cloned().collect(),
    };
    let name_the_backup =
        |error: Error, backup: &Backup| error.with("backup", record.backup_path(&backup.file).display());
    let found: Vec<_> = adopted
        .into_iter()
        .filter_map(|adopted| {
            let backup = adopted.backup.clone()?;
            Some((adopted.open().map_err(|error| name_the_backup(error, &backup)), backup))
        })
        .collect();
    if found.is_empty() {
        let error =
            Error::other("there is nothing to undo").help("`--undo` restores a config that `adopt` changed here");
        return Err(config.into_iter().fold(error, Error::in_file));
    }
    Ok(found)
}

pub(super) fn show(record: &Record, config: Option<&Path>) -> Result<ExitCode> {
    let show_one = |(file, backup): (Result<ConfigFile>, Backup)| {
        let file = file?;
        output::report(diff(&file, &restore(record, &file, &backup)?))
    };
    Ok(super::carry_on(backed_up(record, config)?.into_iter().map(show_one)))
}

pub(super) fn run(record: &mut Record, config: Option<&Path>) -> Result<ExitCode> {
    let found = backed_up(record, config)?;
    Ok(super::carry_on(found.into_iter().map(|(file, backup)| undo(record, &file?, &backup))))
}

fn undo(record: &mut Record, file: &ConfigFile, backup: &Backup) -> Result<()> {
    let restored = restore(record, file, backup)?;
    if restored.keeps_edits {
        let copy = record.backup_path(&record.keep_copy(file, &file.config)?);
        output::note(format_args!(
            "{} was edited after it was adopted, so only its sealed entries are put back. It is kept as it was in {}",
            file.label(),
            copy.display()
        ));
        output::report(diff(file, &restored))?;
    }
    file.replace_with(&restored.config.to_bytes())?;
    if !restored.stuck.is_empty() {
        return Err(Error::other("some entries are still sealed, because their names or arguments were edited")
            .in_file(&file.path)
            .with("entries", restored.stuck.join(", "))
            .with("backup", record.backup_path(&backup.file).display())
            .help("copy their commands from the backup"));
    }
    record.forget(file)?;
    output::report(format_args!("restored {}", file.label()))
}

fn diff(file: &ConfigFile, restored: &Restored) -> String {
    let entries = file.config.entries().iter().zip(restored.config.entries()).enumerate();
    let changed = entries.filter(|(_, (now, then))| {
        now.local().map(|local| &local.command_line) != then.local().map(|local| &local.command_line)
    });
    file.diff(&restored.config, &changed.map(|(index, _)| index).collect::<Vec<_>>())
}
