//! Changing a config so that the change can be taken back, even after the user has edited the file too.

use std::collections::BTreeSet;

use sealcask_clients::{CommandLine, Config, Entry, PackageLaunch, RunWords};
use sealcask_host::Pin;
use sealcask_manifests::{IoContext, Result, Sha256};
use sealcask_sealer::Dialogue;

use crate::config_file::ConfigFile;
use crate::record::{Adopted, Backup, Record};
use crate::sealed_entry::{SealedEntry, pins_of};

/// A config as it would be had it never been adopted.
pub(crate) struct Restored {
    pub config: Config,
    /// Whether the user has edited the file since. Their edits are in `config`.
    pub keeps_edits: bool,
    /// The entries whose edits cannot be carried over, and which are still sealed in `config`.
    pub stuck: Vec<String>,
}

/// Writes the backup, then the record, then the config, so that being killed at any point loses nothing.
pub(crate) fn write_undoably(
    record: &mut Record,
    file: &ConfigFile,
    new: &Config,
    dialogue: &dyn Dialogue,
) -> Result<()> {
    write_with_backup(record, file, new, &|original| Ok(original.clone()), dialogue)
}

/// The backup is kept as `edit` gives it.
pub(crate) fn write_with_backup(
    record: &mut Record,
    file: &ConfigFile,
    new: &Config,
    edit: &dyn Fn(&Config) -> Result<Config>,
    dialogue: &dyn Dialogue,
) -> Result<()> {
    let mut adopted = record.about(file);
    let (current, next) = (Sha256::of(&file.config.to_bytes()), Sha256::of(&new.to_bytes()));
    if current != next {
        file.check_unchanged()?;
        let (original, written) = match adopted.backup.take().filter(|it| record.backup_path(&it.file).exists()) {
            Some(backup) => {
                let restored = restore(record, file, &backup)?;
                if !restored.stuck.is_empty() {
                    set_aside(record, &backup, &restored.stuck, dialogue)?;
                }
                (restored.config, if restored.keeps_edits { BTreeSet::new() } else { backup.written })
            }
            None => (file.config.clone(), BTreeSet::new()),
        };
        let mut backup = Backup { file: record.keep_copy(file, &edit(&original)?)?, written };
        backup.written.extend([current, next]);
        adopted.backup = Some(backup);
    }
    write(record, adopted, file, new)
}

/// Records what `new` pins and writes it. A backup that there is stays good for it.
pub(crate) fn write(record: &mut Record, mut adopted: Adopted, file: &ConfigFile, new: &Config) -> Result<()> {
    let (current, next) = (file.config.to_bytes(), new.to_bytes());
    if let Some(backup) = adopted.backup.as_mut().filter(|backup| backup.written.contains(&Sha256::of(&current))) {
        backup.written.insert(Sha256::of(&next));
    }
    let pins =
        pins_of(new).map(|(_, pin)| pin).filter(|pin| adopted.pins.contains(&pin.digest) || !came_with(file, pin));
    adopted.pins = pins.map(|pin| pin.digest).collect();
    record.set(adopted)?;
    if current == next { Ok(()) } else { file.replace_with(&next) }
}

/// Such a pin may be someone else's choice, so a change to another entry must not pass it off as accepted.
fn came_with(file: &ConfigFile, pin: &Pin) -> bool {
    file.spec_folder(&pin.name).exists() && pins_of(&file.config).any(|(_, old)| old == *pin)
}

/// The backup is about to be replaced by one that lacks the launchers of the `stuck` entries.
fn set_aside(record: &Record, backup: &Backup, stuck: &[String], dialogue: &dyn Dialogue) -> Result<()> {
    let copy = record.backup_path(&format!("earlier-{}", backup.file));
    std::fs::copy(record.backup_path(&backup.file), &copy).cannot("write", &copy)?;
    dialogue.warning(&format!("`--undo` cannot restore {}; the original is {}", stuck.join(", "), copy.display()));
    Ok(())
}

pub(crate) fn restore(record: &Record, file: &ConfigFile, backup: &Backup) -> Result<Restored> {
    let original = file.parse_version(&record.backup_path(&backup.file))?;
    if backup.written.contains(&Sha256::of(&file.config.to_bytes())) {
        return Ok(Restored { config: original, keeps_edits: false, stuck: Vec::new() });
    }
    let is_gone = |old: &Entry| !file.config.entries().iter().any(|entry| entry.is_same(old));
    let has_lost_a_launcher =
        original.entries().iter().any(|old| is_gone(old) && launch_before(&original, old).is_some());
    let (mut changes, mut stuck) = (Vec::new(), Vec::new());
    for (index, entry) in file.config.entries().iter().enumerate() {
        let Some(now) = entry.local().filter(|local| SealedEntry::parse(&local.command_line).is_some()) else {
            continue;
        };
        let Some((before, launch)) = launch_before(&original, entry) else {
            let may_be_renamed = has_lost_a_launcher && !original.entries().iter().any(|old| old.is_same(entry));
            stuck.extend(may_be_renamed.then(|| entry.name.clone()));
            continue;
        };
        match with_server_args(before, &launch, RunWords::from_words(&now.command_line.args).server_args()) {
            Some(line) => changes.push((index, line)),
            None => stuck.push(entry.name.clone()),
        }
    }
    Ok(Restored { config: file.config.rewrite(&changes)?, keeps_edits: true, stuck })
}

fn launch_before<'a>(original: &'a Config, entry: &Entry) -> Option<(&'a CommandLine, PackageLaunch)> {
    let line = &original.entries().iter().find(|before| before.is_same(entry))?.local()?.command_line;
    Some((line, PackageLaunch::parse(line).ok()?))
}

/// The launcher's command line with the arguments that the server has now, if it can hold them.
fn with_server_args(before: &CommandLine, launch: &PackageLaunch, args: &[String]) -> Option<CommandLine> {
    if launch.args == args {
        return Some(before.clone());
    }
    let launchers_own = before.args.strip_suffix(launch.args.as_slice())?;
    let line = CommandLine { command: before.command.clone(), args: [launchers_own, args].concat() };
    PackageLaunch::parse(&line).is_ok_and(|again| again.args == args).then_some(line)
}
