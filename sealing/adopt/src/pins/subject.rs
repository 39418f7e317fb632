//! A bundle that can move, and everything that moves with it.

use std::path::PathBuf;

use sealcask_bundle::{Binding, Names};
use sealcask_clients::Config;
use sealcask_manifests::{Error, Name, Result, Sha256, Spec};
use sealcask_places::Places;

use super::super::backup;
use super::super::config_file::ConfigFile;
use super::super::record::Record;
use super::super::sealed_entry::{Pin, pins_of};
use super::super::specs::Locked;
use crate::commands::seal::{Project, history_folder, kept_folder};
use crate::commands::trust::load_policies;
use crate::output;

pub(super) struct Subject {
    pub pin: Pin,
    /// Present if this is what the installed name stands for. A shared config may pin another bundle of that name.
    pub binding: Option<Binding>,
    /// The folders that hold its spec and lock. The first is the one to lock again.
    pub folders: Vec<PathBuf>,
    /// The adopted configs that pin it.
    configs: Vec<PathBuf>,
}

pub(super) enum Origin<'a> {
    Spec(&'a PathBuf),
    Registry(&'a str),
    /// It was installed from a file.
    Unknown,
}

/// One config's entries for a subject, each with what it pins now.
pub(super) struct Pinning {
    pub file: ConfigFile,
    pub entries: Vec<(usize, Pin)>,
}

/// Every subject, or those of one name, which must exist.
pub(super) fn find(places: &Places, record: &Record, name: Option<&Name>) -> Result<Vec<Subject>> {
    let own_seals = load_policies(places)?.own_seals;
    let of_name = |(name, binding): (Name, Binding)| {
        // A spec that is left over from before `install` replaced the bundle is not that bundle's.
        let kept = Some(kept_folder(places, &name))
            .filter(|folder| has_spec(folder) && own_seals.contains_key(&binding.digest));
        let pin = Pin { name, digest: binding.digest };
        Subject { pin, binding: Some(binding), folders: Vec::from_iter(kept), configs: Vec::new() }
    };
    let mut subjects: Vec<Subject> = Names::new(places).all()?.into_iter().map(of_name).collect();
    for adopted in record.configs().iter().filter(|adopted| adopted.path.exists()) {
        match adopted.open() {
            Ok(file) => pins_of(&file.config).for_each(|(_, pin)| attach(&mut subjects, &file, pin)),
            Err(error) => output::warning(format_args!("an adopted config is passed over: {}", error.summary())),
        }
    }
    subjects.retain(|subject| name.is_none_or(|name| subject.pin.name == *name));
    if let Some(name) = name.filter(|_| subjects.is_empty()) {
        Names::new(places).require(name)?;
    }
    Ok(subjects)
}

/// An entry with a spec beside its config follows that spec. Any other follows the installed name.
fn attach(subjects: &mut Vec<Subject>, file: &ConfigFile, pin: Pin) {
    let beside = Some(file.spec_folder(&pin.name)).filter(|folder| has_spec(folder));
    if beside.is_some() && subjects.iter().all(|subject| subject.pin != pin) {
        subjects.push(Subject { pin: pin.clone(), binding: None, folders: Vec::new(), configs: Vec::new() });
    }
    let follows = |subject: &&mut Subject| match beside {
        Some(_) => subject.pin == pin,
        None => subject.pin.name == pin.name && subject.binding.is_some(),
    };
    if let Some(subject) = subjects.iter_mut().find(follows).filter(|subject| !subject.configs.contains(&file.path)) {
        subject.folders.splice(..0, beside);
        subject.configs.push(file.path.clone());
    }
}

fn has_spec(folder: &std::path::Path) -> bool {
    folder.join(Spec::FILE_NAME).exists()
}

impl Subject {
    pub(super) fn origin(&self) -> Origin<'_> {
        match (self.binding.as_ref().and_then(|binding| binding.origin.as_deref()), self.folders.first()) {
            (Some(reference), _) => Origin::Registry(reference),
            (None, Some(folder)) => Origin::Spec(folder),
            (None, None) => Origin::Unknown,
        }
    }

    /// The configs as they are now. An entry whose bundle is of another package does not move, whatever its name.
    pub(super) fn pinnings(&self, record: &Record) -> Result<Vec<Pinning>> {
        let package_of = |pin: &Pin| pin.bundle().open().ok().map(|bundle| bundle.image.manifest().server.name.clone());
        let package = package_of(&self.pin);
        let moves = |pin: &Pin| *pin == self.pin || (pin.name == self.pin.name && package_of(pin) == package);
        let pinning =
            |file: ConfigFile| Pinning { entries: pins_of(&file.config).filter(|(_, pin)| moves(pin)).collect(), file };
        self.configs.iter().filter_map(|path| record.find(path)).map(|adopted| adopted.open().map(pinning)).collect()
    }

    /// Only the first copy of the spec is locked again, and then replaces the others.
    pub(super) fn check_no_edit_is_lost(&self) -> Result<()> {
        let Some((first, others)) = self.folders.split_first() else { return Ok(()) };
        let spec_in = |folder: &PathBuf| Project::open(folder).map(|project| project.spec).ok();
        match others.iter().find(|other| Locked::read(other).is_err() && spec_in(other) != spec_in(first)) {
            Some(other) => Err(Error::other("a copy of the spec was edited, and an update would overwrite it")
                .in_file(&other.join(Spec::FILE_NAME))
                .help(format!("make the same edit in {}, or take it back", first.join(Spec::FILE_NAME).display()))),
            None => Ok(()),
        }
    }

    /// Keeps the spec and the lock under the bundle's digest, for a rollback, and puts `next` in their place.
    pub(super) fn replace_specs(&self, places: &Places, next: Option<&Locked>) -> Result<()> {
        let built_from = self.pin.bundle().open().ok().map(|bundle| bundle.image.manifest().lock_digest);
        let mut candidates = self.folders.iter().filter_map(|folder| Locked::read(folder).ok());
        if let Some(current) = candidates.find(|locked| locked.lock.digest().ok() == built_from) {
            current.save_in(&history_folder(places, &self.pin.name, self.pin.digest))?;
        }
        next.map_or(Ok(()), |next| self.folders.iter().try_for_each(|folder| next.save_in(folder)))
    }
}

impl Pinning {
    pub(super) fn moved_to(&self, digest: Sha256) -> Result<Config> {
        let line = |(index, pin): &(usize, Pin)| {
            Some((*index, pin.moved_to(digest, &self.file.config.entries()[*index].local()?.command_line)))
        };
        self.file.config.rewrite(&self.entries.iter().filter_map(line).collect::<Vec<_>>())
    }

    pub(super) fn write(&self, record: &mut Record, digest: Sha256) -> Result<()> {
        let Some((_, old)) = self.entries.iter().find(|(_, pin)| pin.digest != digest) else { return Ok(()) };
        let mut adopted = record.about(&self.file);
        adopted.previous.insert(old.name.clone(), old.digest);
        backup::write(record, adopted, &self.file, &self.moved_to(digest)?)?;
        output::report(format_args!("{} now pins {}", self.file.label(), old.with_digest(digest).short()))
    }
}
