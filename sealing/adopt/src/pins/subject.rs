//! A bundle that can move, and everything that moves with it.

use std::path::PathBuf;

use sealcask_clients::Config;
use sealcask_host::{Binding, Host, Pin};
use sealcask_manifests::{Error, Lock, Name, Result, Sha256, Spec};
use sealcask_sealer::{Dialogue, KeptSpecs, Locked, Project, Sealer};

use crate::backup;
use crate::config_file::ConfigFile;
use crate::record::Record;
use crate::sealed_entry::{pinning, pins_of};

pub(super) struct Subject {
    pub pin: Pin,
    /// Present if this is what the installed name stands for. A shared config may pin another bundle of that name.
    pub binding: Option<Binding>,
    /// The folders beside shared configs that hold its spec and lock.
    pub beside: Vec<PathBuf>,
    /// The folder of sealcask's own that holds them.
    kept: Option<PathBuf>,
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
pub(super) fn find(sealer: &Sealer, name: Option<&Name>) -> Result<Vec<Subject>> {
    let (host, mut subjects) = (sealer.host(), Vec::new());
    let own_seals = host.own_seals().all()?;
    for (name, binding) in host.names().all()? {
        // A spec that is left over from before `install` replaced the bundle is not that bundle's.
        let kept =
            KeptSpecs::of(host, &name).current(binding.digest)?.filter(|_| own_seals.contains_key(&binding.digest));
        let pin = Pin { name, digest: binding.digest };
        subjects.push(Subject { pin, binding: Some(binding), beside: Vec::new(), kept, configs: Vec::new() });
    }
    for adopted in Record::read(host)?.configs().iter().filter(|adopted| adopted.path.exists()) {
        match adopted.open() {
            Ok(file) => pins_of(&file.config).for_each(|(_, pin)| attach(&mut subjects, &file, pin)),
            Err(error) => sealer.dialogue().warning(&format!("an adopted config is passed over: {}", error.summary())),
        }
    }
    subjects.retain(|subject| name.is_none_or(|name| subject.pin.name == *name));
    if let Some(name) = name.filter(|_| subjects.is_empty()) {
        host.names().require(name)?;
    }
    Ok(subjects)
}

/// An entry with a spec beside its config follows that spec. Any other follows the installed name.
fn attach(subjects: &mut Vec<Subject>, file: &ConfigFile, pin: Pin) {
    let beside = Some(file.spec_folder(&pin.name)).filter(|folder| folder.join(Spec::FILE_NAME).exists());
    if beside.is_some() && subjects.iter().all(|subject| subject.pin != pin) {
        subjects.push(Subject { pin: pin.clone(), binding: None, beside: Vec::new(), kept: None, configs: Vec::new() });
    }
    let follows = |subject: &&mut Subject| match beside {
        Some(_) => subject.pin == pin,
        None => subject.pin.name == pin.name && subject.binding.is_some(),
    };
    if let Some(subject) = subjects.iter_mut().find(follows).filter(|subject| !subject.configs.contains(&file.path)) {
        subject.beside.splice(..0, beside);
        subject.configs.push(file.path.clone());
    }
}

impl Subject {
    /// Each holds its spec and lock. The first is the one to lock again.
    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.beside.iter().chain(&self.kept)
    }

    /// The bytes of every copy of its spec and lock, to tell later whether one was edited.
    pub(super) fn spec_files(&self) -> Vec<Option<Vec<u8>>> {
        let files = self.folders().flat_map(|folder| [Spec::FILE_NAME, Lock::FILE_NAME].map(|file| folder.join(file)));
        files.map(|file| std::fs::read(file).ok()).collect()
    }

    pub(super) fn check_name_unmoved(&self, host: &Host) -> Result<()> {
        if self.binding.is_none() || host.names().get(&self.pin.name)? == self.binding {
            return Ok(());
        }
        Err(Error::other(format!("`{}` was replaced or removed meanwhile, so it is left as it is now", self.pin.name))
            .help("run the command again"))
    }

    pub(super) fn origin(&self) -> Origin<'_> {
        match (self.binding.as_ref().and_then(|binding| binding.origin.as_deref()), self.folders().next()) {
            (Some(reference), _) => Origin::Registry(reference),
            (None, Some(folder)) => Origin::Spec(folder),
            (None, None) => Origin::Unknown,
        }
    }

    /// The configs as they are now. An entry whose bundle is of another package does not move, whatever its name.
    pub(super) fn pinnings(&self, host: &Host, record: &Record) -> Result<Vec<Pinning>> {
        let package_of = |pin: &Pin| host.open(&pin.bundle()).ok().map(|it| it.image.manifest().server.name.clone());
        let package = package_of(&self.pin);
        let moves = |pin: &Pin| *pin == self.pin || (pin.name == self.pin.name && package_of(pin) == package);
        let of_file =
            |file: ConfigFile| Pinning { entries: pins_of(&file.config).filter(|(_, pin)| moves(pin)).collect(), file };
        self.configs.iter().filter_map(|path| record.find(path)).map(|adopted| adopted.open().map(of_file)).collect()
    }

    /// Only the first copy of the spec is locked again, and then replaces the others.
    pub(super) fn check_no_edit_is_lost(&self) -> Result<()> {
        let Some(first) = self.folders().next() else { return Ok(()) };
        let spec_in = |folder: &PathBuf| Project::open(folder).map(|project| project.spec).ok();
        match self.folders().skip(1).find(|other| Locked::read(other).is_err() && spec_in(other) != spec_in(first)) {
            Some(other) => Err(Error::other("a copy of the spec was edited, and an update would overwrite it")
                .in_file(&other.join(Spec::FILE_NAME))
                .help(format!("make the same edit in {}, or take it back", first.join(Spec::FILE_NAME).display()))),
            None => Ok(()),
        }
    }

    /// Keeps the spec and the lock under the bundle's digest, for a rollback, and puts `next` beside the configs.
    pub(super) fn replace_specs_beside(&self, host: &Host, next: Option<&Locked>) -> Result<()> {
        let built_from = host.open(&self.pin.bundle()).ok().map(|bundle| bundle.image.manifest().lock_digest);
        let mut candidates = self.folders().filter_map(|folder| Locked::read(folder).ok());
        if let Some(current) = candidates.find(|locked| locked.lock.digest().ok() == built_from) {
            current.save_in(&KeptSpecs::of(host, &self.pin.name).of_bundle(self.pin.digest))?;
        }
        next.map_or(Ok(()), |next| self.beside.iter().try_for_each(|folder| next.save_in(folder)))
    }
}

impl Pinning {
    pub(super) fn moved_to(&self, digest: Sha256) -> Result<Config> {
        let line = |(index, pin): &(usize, Pin)| {
            Some((*index, pinning(&pin.with_digest(digest), &self.file.config.entries()[*index].local()?.command_line)))
        };
        self.file.config.rewrite(&self.entries.iter().filter_map(line).collect::<Vec<_>>())
    }

    pub(super) fn write(&self, record: &mut Record, digest: Sha256, dialogue: &dyn Dialogue) -> Result<()> {
        let Some((_, old)) = self.entries.iter().find(|(_, pin)| pin.digest != digest) else { return Ok(()) };
        let mut adopted = record.about(&self.file);
        adopted.previous.insert(old.name.clone(), old.digest);
        backup::write(record, adopted, &self.file, &self.moved_to(digest)?)?;
        dialogue.show(&format!("{} now pins {}", self.file.label(), old.with_digest(digest).short()))
    }
}
