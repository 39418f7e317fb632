//! Putting configs back as they were before they were adopted.

use std::path::Path;

use sealcask_host::Host;
use sealcask_manifests::{Error, IoContext, Result};
use sealcask_sealer::Dialogue;

use crate::backup::{Restored, restore};
use crate::config_file::ConfigFile;
use crate::jobs::{Outcomes, carry_on};
use crate::moved_secrets;
use crate::record::{Backup, Record};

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

/// Gives the configs that were restored or, in a `dry_run`, would be.
pub fn undo(host: &Host, config: Option<&Path>, dry_run: bool, dialogue: &dyn Dialogue) -> Result<Outcomes<String>> {
    let undo_all = |record: &mut Record| {
        let found = backed_up(record, config)?;
        let undo_one = |(file, backup): (Result<ConfigFile>, Backup)| {
            let file = file?;
            match dry_run {
                true => dialogue.show(&diff(&file, &restore(record, &file, &backup)?)),
                false => put_back(record, &file, &backup, dialogue),
            }
            .map(|()| file.path.display().to_string())
        };
        Ok(carry_on(dialogue, found.into_iter().map(undo_one)))
    };
    if dry_run { undo_all(&mut Record::read(host)?) } else { Record::edit(host, undo_all) }
}

fn put_back(record: &mut Record, file: &ConfigFile, backup: &Backup, dialogue: &dyn Dialogue) -> Result<()> {
    let restored = restore(record, file, backup)?;
    let (whole, keys) = moved_secrets::put_back(file, &restored.config)?;
    if restored.keeps_edits {
        let copy = record.backup_path(&record.keep_copy(file, &file.config)?);
        dialogue.note(&format!(
            "{} was edited after it was adopted, so only its sealed entries are put back. It is kept as it was in {}",
            file.label(),
            copy.display()
        ));
        dialogue.show(&diff(file, &restored))?;
    }
    file.replace_with(&whole.to_bytes())?;
    keys.iter()
        .filter_map(|key| sealcask_keyring::remove(key).err())
        .for_each(|error| dialogue.warning(&error.summary()));
    if !restored.stuck.is_empty() {
        return Err(Error::other("some entries are still sealed, because their names or arguments were edited")
            .in_file(&file.path)
            .with("entries", restored.stuck.join(", "))
            .with("backup", record.backup_path(&backup.file).display())
            .help("copy their commands from the backup"));
    }
    record.forget(file)?;
    dialogue.show(&format!("restored {}", file.label()))
}

fn diff(file: &ConfigFile, restored: &Restored) -> String {
    let entries = file.config.entries().iter().zip(restored.config.entries()).enumerate();
    let changed = entries.filter(|(_, (now, then))| {
        now.local().map(|local| &local.command_line) != then.local().map(|local| &local.command_line)
    });
    file.diff(&restored.config, &changed.map(|(index, _)| index).collect::<Vec<_>>())
}
