//! The places in one config, and in its gateway files, that pin a bundle.

use std::collections::BTreeSet;
use std::path::PathBuf;

use sealcask_clients::{Config, RunWords};
use sealcask_host::{BundleRef, GatewayFile, Host, LaunchOptions, Pin};
use sealcask_manifests::{Error, Manifest, Name, Result, Sha256, text};
use sealcask_options::Flag;
use sealcask_places::{Access, read_file, write_atomically};
use sealcask_sealer::Dialogue;

use crate::config_file::{ConfigFile, MAX_SIDE_FILE_BYTES};
use crate::record::Record;
use crate::sealed_entry::{gateways_of, pinning, pins_of};
use crate::trial::Trial;
use crate::{backup, checkout};

pub(super) struct Pinning {
    pub file: ConfigFile,
    /// By the index of their entries.
    entries: Vec<(usize, Pin)>,
    members: Vec<Member>,
}

/// A server of a gateway.
struct Member {
    /// The index of the entry that starts the gateway.
    entry: usize,
    path: PathBuf,
    name: Name,
    pin: Pin,
    options: LaunchOptions,
}

impl Pinning {
    pub(super) fn find(file: ConfigFile, is_wanted: impl Fn(&Pin) -> bool) -> Result<Self> {
        let mut members = Vec::new();
        for (entry, path) in gateways_of(&file) {
            for (name, bundle, options) in GatewayFile::read(&path)?.members() {
                let pin = bundle.parse::<BundleRef>()?.pin().filter(&is_wanted);
                members.extend(pin.map(|pin| Member {
                    entry,
                    path: path.clone(),
                    name: name.clone(),
                    pin,
                    options: options.clone(),
                }));
            }
        }
        let entries = pins_of(&file.config).filter(|(_, pin)| is_wanted(pin)).collect();
        Ok(Self { entries, members, file })
    }

    pub(super) fn pins(&self) -> impl Iterator<Item = &Pin> {
        self.entries.iter().map(|(_, pin)| pin).chain(self.members.iter().map(|member| &member.pin))
    }

    /// The files that hold its pins.
    pub(super) fn paths(&self) -> BTreeSet<PathBuf> {
        let config = Some(&self.file.path).filter(|_| !self.entries.is_empty());
        self.members.iter().map(|member| &member.path).chain(config).cloned().collect()
    }

    /// The paths that its entries and members are granted for writing, as far as the files tell.
    pub(super) fn writable(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for entry in self.entries.iter().map(|(index, _)| &self.file.config.entries()[*index]) {
            let words = RunWords::from_words(entry.local().map_or(&[][..], |local| &local.command_line.args));
            let spellings = words.grants().filter_map(|grant| match grant {
                (Flag::WRITE, path) => Some(path),
                (Flag::PROJECT | Flag::ROOTS, "write") => Some("."),
                _ => None,
            });
            paths.extend(spellings.filter_map(|spelling| self.file.surroundings(entry).resolve_path(spelling)));
        }
        for Member { path, options, .. } in &self.members {
            let place =
                |grant: &PathBuf| sealcask_places::expand_tilde(grant).map(|it| path.with_file_name(".").join(it));
            paths.extend(options.write.iter().filter_map(place));
        }
        paths
    }

    /// Starts each server as it would be with the `new` bundle, but none with what only a checkout has granted it.
    pub(super) fn prove(&self, host: &Host, new: &Manifest, digest: Sha256, dialogue: &dyn Dialogue) -> Result<()> {
        let conclude = |name: &str, trial: Option<Result<Trial>>| match trial {
            Some(trial) => trial.and_then(|trial| trial.approve(name, dialogue)).map_err(|error| {
                error
                    .context(format!("`{name}` fails with the new bundle, so nothing is updated"))
                    .in_file(&self.file.path)
            }),
            None => {
                dialogue.show(&text::one_line(&format!("`{name}` is not tried, since it reaches beyond its checkout")))
            }
        };
        let moved = self.moved_to(digest)?;
        for (index, _) in self.entries.iter().filter(|(_, pin)| pin.digest != digest) {
            let entry = &moved.entries()[*index];
            let args = entry.local().map(|local| local.command_line.args.as_slice()).unwrap_or_default();
            let reach = checkout::reach(&self.file, entry, &RunWords::from_words(args), &new.permissions);
            let reach: Vec<String> = reach.iter().map(|(flag, value)| format!("{flag} {value}")).collect();
            let question = format!("Try `{}` with `{}`?", entry.name, reach.join(" "));
            let may_start = reach.is_empty()
                || (!dialogue.always_agrees() && dialogue.has_terminal() && dialogue.confirm(&question)?);
            conclude(&entry.name, may_start.then(|| Trial::run(host, &self.file, entry, args, None)))?;
        }
        for Member { entry, name, pin, options, .. } in self.members.iter().filter(|it| it.pin.digest != digest) {
            let entry = &self.file.config.entries()[*entry];
            let start = || Trial::of_member(host, &self.file, entry, &pin.with_digest(digest), options.clone());
            conclude(name.as_str(), self.file.checkout().is_none().then(start))?;
        }
        Ok(())
    }

    pub(super) fn write(&self, record: &mut Record, digest: Sha256, dialogue: &dyn Dialogue) -> Result<()> {
        let Some(old) = self.pins().find(|pin| pin.digest != digest) else { return Ok(()) };
        let (mut adopted, new) = (record.about(&self.file), old.with_digest(digest));
        adopted.previous.insert(old.name.clone(), old.digest);
        backup::write(record, adopted, &self.file, &self.moved_to(digest)?)?;
        self.members.iter().try_for_each(|member| self.move_member(member, &new))?;
        self.paths()
            .iter()
            .try_for_each(|path| dialogue.show(&format!("{} now pins {}", self.file.shorten(path), new.short())))
    }

    fn moved_to(&self, digest: Sha256) -> Result<Config> {
        let line = |(index, pin): &(usize, Pin)| {
            Some((*index, pinning(&pin.with_digest(digest), &self.file.config.entries()[*index].local()?.command_line)))
        };
        self.file.config.rewrite(&self.entries.iter().filter_map(line).collect::<Vec<_>>())
    }

    /// A digest is like no other text, so replacing it leaves every other byte as it is.
    fn move_member(&self, Member { path, name, pin, .. }: &Member, new: &Pin) -> Result<()> {
        let old = text::decode(&read_file(path, MAX_SIDE_FILE_BYTES)?)?;
        let bytes = old.encode(&old.text.replace(&pin.to_string(), &new.to_string()));
        if !GatewayFile::of(path, &bytes)?
            .members()
            .any(|(other, bundle, _)| other == name && bundle == new.to_string())
        {
            return Err(Error::other(format!("the pin of `{name}` cannot be moved"))
                .in_file(path)
                .help(format!("write `bundle = \"{new}\"`")));
        }
        write_atomically(path, &bytes, Access::Private)
    }
}
