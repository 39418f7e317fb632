//! A bundle that can move, and everything that moves with it.

use std::path::PathBuf;

use sealcask_host::{Binding, Host, Pin};
use sealcask_manifests::{Error, Lock, Name, Result, Spec};
use sealcask_sealer::{KeptSpecs, Locked, Project, SPECS_FOLDER, Sealer, read_lock};

use super::pinning::Pinning;
use crate::config_file::ConfigFile;
use crate::record::{Adopted, Record};

pub(super) struct Subject {
    pub pin: Pin,
    /// Present if this is what the installed name stands for. A shared config may pin another bundle of that name.
    pub binding: Option<Binding>,
    /// The folders beside shared configs that hold its spec and lock.
    pub beside: Vec<PathBuf>,
    /// The folder of sealcask's own that holds them.
    kept: Option<PathBuf>,
    /// The configs that pin it, themselves or through a gateway.
    configs: Vec<PathBuf>,
}

pub(super) enum Origin<'a> {
    Spec(&'a PathBuf),
    Registry(&'a str),
    /// It was installed from a file.
    Unknown,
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
    if let Some(fleet) = host.fleet()? {
        subjects.retain(|subject| fleet.pins().all(|pin| pin != subject.pin));
        if let Some(pin) = fleet.pins().find(|pin| Some(&pin.name) == name) {
            return Err(Error::refused(format!("the fleet decides which `{}` this machine has", pin.name))
                .help(format!("`sealcask sync` brings the approved one; for another, ask {}", fleet.whom_to_ask())));
        }
    }
    let record = Record::read(host)?;
    for known in record.with_discovered().into_iter().filter(|known| known.path.exists()) {
        let is_adopted = record.find(&known.path).is_some();
        match known.open().and_then(|file| Pinning::find(file, |_| true)) {
            // Nobody here has accepted the specs that came with it.
            Ok(found)
                if !is_adopted
                    && found.file.checkout().is_some()
                    && found.file.path.with_file_name(SPECS_FOLDER).exists() => {}
            Ok(found) => found.pins().for_each(|pin| attach(&mut subjects, &found.file, pin.clone())),
            Err(error) => {
                let mut wanted = subjects.iter().filter(|subject| name.is_none_or(|name| subject.pin.name == *name));
                if let Some(subject) = wanted.find(|subject| known.may_pin(&subject.pin)) {
                    return Err(error.context(format!("a config that pins `{}` cannot be read", subject.pin.name)));
                }
                sealer.dialogue().warning(&format!("a config is passed over: {}", error.summary()));
            }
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

    /// The configs as they are now, with the pins that are `wanted`.
    pub(super) fn pinnings(&self, record: &Record, is_wanted: impl Fn(&Pin) -> bool) -> Result<Vec<Pinning>> {
        let open = |path: &PathBuf| record.find(path).map_or_else(|| ConfigFile::open(path), Adopted::open);
        self.configs.iter().map(|path| Pinning::find(open(path)?, &is_wanted)).collect()
    }

    /// Whether `pin` moves with it. One of another package does not, whatever its name.
    pub(super) fn is_followed_by(&self, host: &Host, pin: &Pin) -> bool {
        // The lock outlasts a bundle that `gc` has deleted.
        let package_of = |pin: &Pin| match host.open(&pin.bundle()) {
            Ok(bundle) => Some(bundle.image.manifest().server.name.clone()),
            Err(_) => read_lock(&KeptSpecs::of(host, &pin.name).of_bundle(pin.digest).join(Lock::FILE_NAME))
                .ok()
                .map(|lock| lock.server.name),
        };
        *pin == self.pin || (pin.name == self.pin.name && package_of(pin) == package_of(&self.pin))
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
