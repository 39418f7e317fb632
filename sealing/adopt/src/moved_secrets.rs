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

/// How the keys start that `--undo` may delete.
const MOVED: &str = "adopted/";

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
    let moves = Vec::from_iter(entries.flat_map(|entry| secrets_of(host, file, entry)));
    let listed =
        Vec::from_iter(moves.iter().map(|it| one_line(&format!("{} of `{}`", it.label, it.entry.name)).into_owned()));
    if moves.is_empty() {
        return Ok(dialogue.note(&format!("no sealed entry of {} has a secret written in it", file.label())));
    }
    if dry_run {
        return dialogue.show(&format!("would move to the keyring: {}", listed.join(", ")));
    }
    if !dialogue.confirm(&format!("Move {} from {} to your keyring?", listed.join(", "), file.label()))? {
        return Ok(());
    }
    moves.iter().try_for_each(|it| sealcask_keyring::set(&it.key, it.value.as_bytes()))?;
    let referring = |config: &Config| {
        config.with_values(|entry, value| {
            let found = moves.iter().find(|it| it.entry.is_same(entry) && it.value == value);
            Ok(found.map(|it| SecretSource::Keyring(it.key.clone()).to_string()))
        })
    };
    Record::edit(host, |record| write_with_backup(record, file, &referring(&file.config)?, &referring, dialogue))?;
    dialogue.show(&format!("moved to the keyring: {}", listed.join(", ")))
}

/// `config` with the values back in it, and the keys that it then no longer needs.
pub(crate) fn put_back(config: &Config) -> Result<(Config, BTreeSet<String>)> {
    let mut keys = BTreeSet::new();
    let filled = config.with_values(|entry, value| {
        let Some(SecretSource::Keyring(key)) = SecretSource::referred_to_by(value) else { return Ok(None) };
        let is_sealed = entry.local().is_some_and(|local| SealedEntry::parse(&local.command_line).is_some());
        keys.extend(key.starts_with(MOVED).then(|| key.clone()));
        let kept = (key.starts_with(MOVED) || !is_sealed).then(|| sealcask_keyring::get(&key)).transpose()?;
        Ok(kept.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    });
    Ok((filled.map_err(|error| error.context("cannot put a secret back, so nothing is undone"))?, keys))
}

/// Those that a launch looks up, and that are written in the entry itself.
fn secrets_of<'a>(host: &Host, file: &ConfigFile, entry: &'a Entry) -> Vec<Move<'a>> {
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
    let place = Sha256::of(format!("{:?} {:?} {}", file.path, entry.project(), entry.name).as_bytes()).hex();
    let bundle = bundle.pin().map_or("server".to_owned(), |Pin { name, .. }| name.to_string());
    let movable = all.iter().filter(|(_, value)| is_written(value) && is_only_secret(value));
    movable
        .map(|(label, value)| Move {
            entry,
            key: format!("{MOVED}{bundle}-{place:.8}/{label}"),
            label: label.clone(),
            value,
        })
        .collect()
}
