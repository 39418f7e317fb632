//! `--move-secrets`: a secret goes to the keyring, and `keyring:KEY` takes its place in the config and in the backup.

use std::collections::BTreeSet;

use sealcask_clients::{Config, Entry};
use sealcask_host::{Host, Pin};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Result, SecretSource, Sha256};
use sealcask_sealer::Dialogue;

use crate::backup::write_with_backup;
use crate::config_file::ConfigFile;
use crate::record::Record;
use crate::sealed_entry::SealedEntry;

struct Move<'a> {
    entry: &'a Entry,
    label: String,
    value: &'a str,
    key: String,
}

pub(crate) fn move_out(
    host: &Host,
    file: &ConfigFile,
    is_selected: impl Fn(&Entry) -> bool,
    dry_run: bool,
    dialogue: &dyn Dialogue,
) -> Result<()> {
    let entries = file.config.entries().iter().filter(|entry| is_selected(entry));
    let mut moves = Vec::from_iter(entries.flat_map(|entry| secrets_of(host, file, entry, dialogue)));
    let listed =
        Vec::from_iter(moves.iter().map(|it| one_line(&format!("{} of `{}`", it.label, it.entry.name)).into_owned()));
    if moves.is_empty() {
        dialogue.note(&format!("no sealed entry of {} has a secret to move", file.label()));
        return Ok(());
    }
    if dry_run {
        return dialogue.show(&format!("would move to the keyring: {}", listed.join(", ")));
    }
    if !dialogue.confirm(&format!("Move {} from {} to your keyring?", listed.join(", "), file.label()))? {
        return Ok(());
    }
    let mut taken = sealcask_keyring::list()?;
    for Move { key, value, .. } in &mut moves {
        // An entry that was renamed, or the backup, may still refer to the earlier one.
        let mut candidates = std::iter::once(key.clone()).chain((2..).map(|number| format!("{key}-{number}")));
        *key = candidates.find(|it| !taken.contains(it)).unwrap_or_default();
        sealcask_keyring::set(key, value.as_bytes())?;
        taken.insert(key.clone());
    }
    let referring = |config: &Config| {
        config.with_values(|entry, value| {
            let found = moves.iter().find(|it| it.entry.is_same(entry) && it.value == value);
            Ok(found.map(|it| SecretSource::Keyring(it.key.clone()).to_string()))
        })
    };
    Record::edit(host, |record| write_with_backup(record, file, &referring(&file.config)?, &referring, dialogue))?;
    dialogue.show(&format!("moved to the keyring: {}", listed.join(", ")))
}

/// `config` with the values that were moved out of `file` back in it, and their keys.
///
/// Any other key stays a reference: whoever can commit to a config could name one of the user's.
pub(crate) fn put_back(file: &ConfigFile, config: &Config) -> Result<(Config, BTreeSet<String>)> {
    let mut keys = BTreeSet::new();
    let filled = config.with_values(|_, value| match SecretSource::referred_to_by(value) {
        Some(SecretSource::Keyring(key)) if key.starts_with(&prefix_of(file)) => {
            let kept = sealcask_keyring::get(&key)?;
            keys.insert(key);
            Ok(Some(String::from_utf8_lossy(&kept).into_owned()))
        }
        _ => Ok(None),
    });
    Ok((filled.map_err(|error| error.context("cannot put a secret back, so nothing is undone"))?, keys))
}

fn prefix_of(file: &ConfigFile) -> String {
    let path = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
    format!("adopted/{:.16}/", Sha256::of(path.as_os_str().as_encoded_bytes()).hex())
}

/// Those that a launch looks up, and that are written in the entry itself.
fn secrets_of<'a>(host: &Host, file: &ConfigFile, entry: &'a Entry, dialogue: &dyn Dialogue) -> Vec<Move<'a>> {
    let Some(local) = entry.local() else { return Vec::new() };
    let Some(SealedEntry::Run { bundle, options }) = SealedEntry::parse(&local.command_line) else { return Vec::new() };
    let mut names = host.open(&bundle).map(|it| it.image.manifest().permissions.secrets.clone()).unwrap_or_default();
    names.extend(
        options.secret.iter().chain(&options.secret_env).filter(|it| it.source.is_none()).map(|it| it.name.clone()),
    );
    let variables = local.env.iter().filter(|(set, _)| names.iter().any(|name| name.as_str() == set));
    let server_args = &local.command_line.args[local.command_line.args.len() - options.args.len()..];
    let args =
        options.secret_args.iter().filter_map(|at| Some((format!("argument-{at}"), server_args.get(at.get() - 1)?)));
    let surroundings = file.surroundings(entry);
    let is_written = |value: &str| {
        !value.is_empty() && !surroundings.has_placeholder(value) && SecretSource::referred_to_by(value).is_none()
    };
    // An equal value elsewhere in the entry would be replaced too, and no launch would look that one up.
    let all = Vec::from_iter(variables.map(|(name, value)| (name.clone(), value)).chain(args));
    let uses = |value: &String| {
        local.env.iter().map(|(_, it)| it).chain(&local.command_line.args).filter(|it| *it == value).count()
    };
    let is_only_secret = |value: &String| uses(value) == all.iter().filter(|(_, it)| *it == value).count();
    let bundle = bundle.pin().map_or("server".to_owned(), |Pin { name, .. }| name.to_string());
    let written = all.iter().filter(|(_, value)| is_written(value));
    let (movable, stuck): (Vec<_>, Vec<_>) = written.partition(|(_, value)| is_only_secret(value));
    for (label, _) in stuck {
        dialogue.warning(&format!(
            "{label} of `{}` stays, since a setting that is no secret has the same value",
            entry.name
        ));
    }
    let key = |label: &str| format!("{}{bundle}/{label}", prefix_of(file));
    movable.into_iter().map(|(label, value)| Move { entry, key: key(label), label: label.clone(), value }).collect()
}
