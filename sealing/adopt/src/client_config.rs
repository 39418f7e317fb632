//! `add --client`: writing a new entry into a client's own config.

use std::io::Write;
use std::path::PathBuf;

use sealcask_clients::{CommandLine, RunWords};
use sealcask_host::{BundleRef, Pin};
use sealcask_manifests::{Error, IoContext, Name, Result, text};
use sealcask_places::client_configs::{CLIENTS, Client};
use sealcask_places::{Access, AtomicFile, ensure_private_folder};
use sealcask_sealer::Sealer;

use crate::backup::write_undoably;
use crate::client_entry::ClientEntry;
use crate::config_file::{ConfigFile, this_users_folders};
use crate::record::Record;
use crate::sealed_entry::{SealedEntry, pinning};

pub struct ClientConfig {
    client: &'static Client,
    pub path: PathBuf,
}

impl ClientConfig {
    /// Fails now if an entry for `name` could not be written later.
    pub fn of(client: &str, name: &Name) -> Result<Self> {
        let names = || CLIENTS.iter().map(|known| known.name);
        let unknown = || {
            let guess = text::nearest(client, names()).map(|name| format!("did you mean `{name}`?"));
            Error::usage(format!("`{client}` is not a known client"))
                .help(guess.unwrap_or_else(|| format!("name one of {}", Vec::from_iter(names()).join(", "))))
        };
        let client = CLIENTS.iter().find(|known| known.name == client).ok_or_else(unknown)?;
        let paths = this_users_folders()?.user_paths(client);
        let usual = paths.first().cloned().ok_or_else(unknown)?;
        let is_in_use =
            |path: &PathBuf| path.exists() && path.file_stem() == usual.file_stem() && path.parent() == usual.parent();
        let config = Self { client, path: paths.into_iter().find(is_in_use).unwrap_or(usual) };
        if config.path.exists() {
            config.earlier(&ConfigFile::open(&config.path)?, name)?;
        }
        Ok(config)
    }

    /// An entry that runs this name already keeps its flags, and gets the new pin and any new answers.
    pub fn write(&self, sealer: &Sealer, entry: &ClientEntry, pin: &Pin) -> Result<()> {
        if !self.path.exists() {
            self.path.parent().map_or(Ok(()), ensure_private_folder)?;
            let mut empty = AtomicFile::create(&self.path, Access::Private)?;
            let text = if self.path.extension().is_some_and(|it| it == "toml") { "" } else { "{}\n" };
            empty.write_all(text.as_bytes()).cannot("write", &self.path)?;
            empty.commit_if_absent()?;
        }
        Record::edit(sealer.host(), |record| {
            let file = ConfigFile::open(&self.path)?;
            let new = match self.earlier(&file, &pin.name)? {
                Some((index, line)) => {
                    let mut words = RunWords::from_words(&line.args);
                    if entry.answers.is_chosen {
                        entry.answers.apply(&mut words);
                    }
                    file.config.rewrite(&[(index, pinning(pin, &CommandLine { args: words.to_words(), ..line }))])?
                }
                None => file.config.with_entry(
                    self.client,
                    pin.name.as_str(),
                    &pinning(pin, &entry.command_line()),
                    &entry.env(),
                )?,
            };
            write_undoably(record, &file, &new, &**sealer.dialogue())
        })
    }

    fn earlier(&self, file: &ConfigFile, name: &Name) -> Result<Option<(usize, CommandLine)>> {
        let mut entries = file.config.entries().iter().enumerate();
        let Some((index, entry)) = entries.find(|(_, it)| it.name == name.as_str() && it.project().is_none()) else {
            return Ok(None);
        };
        let runs_it = |line: &&CommandLine| matches!(SealedEntry::parse(line), Some(SealedEntry::Run { bundle: BundleRef::Installed { name: other, .. }, .. }) if other == *name);
        let line = entry.local().map(|local| &local.command_line).filter(runs_it).ok_or_else(|| {
            Error::other(format!("the config has another entry named `{name}`"))
                .in_file(&self.path)
                .help("convert that one with `sealcask adopt`, or choose another `--name`")
        })?;
        Ok(Some((index, line.clone())))
    }
}
