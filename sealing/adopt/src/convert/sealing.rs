//! Getting a bundle for each spec, with as little work as will do.

use std::path::PathBuf;

use sealcask_host::{Opened, Pin};
use sealcask_manifests::{Check, Error, IoContext, Lock, Result, Spec, catalog};
use sealcask_options::Flag;
use sealcask_sealer::{Built, KeptSpecs, LocalSource, LockError, Locked, Sealer, SourceChange};

use super::mending;
use super::naming::seals_the_same;
use super::plan::Change;
use crate::Additions;
use crate::config_file::ConfigFile;
use crate::needs::{Needs, drives_git};
use crate::trial::STAND_IN;

const GIT: &str = "git";
const SKIP_REASON: &str = "it starts only with its host's settings, so each host approves its definitions";

#[derive(Clone)]
pub(super) struct Sealed {
    pub pin: Pin,
    pub locked: Locked,
    /// Absent if it is installed, or yet to be built.
    built: Option<Built>,
    /// How it failed its start-up check, if no setting of the entry's could make the difference.
    pub failed_check: Option<Error>,
}

pub(super) struct Sealing<'a> {
    sealer: &'a Sealer,
    done: Vec<(Spec, Result<Sealed>)>,
}

impl Sealed {
    /// A bundle that is known by its lock and its pin, and may not be built yet.
    pub(super) fn expected(locked: Locked, pin: Pin) -> Self {
        Self { pin, locked, built: None, failed_check: None }
    }
}

impl<'a> Sealing<'a> {
    pub(super) fn new(sealer: &'a Sealer) -> Self {
        Self { sealer, done: Vec::new() }
    }

    pub(super) fn seal(&mut self, file: &ConfigFile, spec: &Spec, change: &Change) -> Result<Sealed> {
        let is_wanted = |other: &Spec| other.name == spec.name && seals_the_same(other, spec);
        let beside = Locked::read(&file.spec_folder(&spec.name)).ok();
        if let Some(locked) = beside.filter(|locked| file.is_shared && is_wanted(&locked.spec)) {
            return self.build(locked);
        }
        if let Some((_, outcome)) = self.done.iter().find(|(other, _)| is_wanted(other)) {
            return outcome.clone();
        }
        let kept = Locked::read(&KeptSpecs::of(self.sealer.host(), &spec.name).editable)
            .ok()
            .filter(|kept| is_wanted(&kept.spec) && holds_all_of(&kept.spec, spec));
        let outcome = match kept.and_then(|kept| Some(Sealed::expected(kept.clone(), self.installed_from(&kept.lock)?)))
        {
            Some(installed)
                if LocalSource::of(self.sealer.host(), &installed.pin)
                    .is_none_or(|it| it.change == SourceChange::None) =>
            {
                self.sealer.screen_lock(&installed.locked.spec, &installed.locked.lock).map(|()| installed)
            }
            _ => self.seal_anew(spec.clone(), file, change),
        };
        self.done.push((spec.clone(), outcome.clone()));
        outcome
    }

    fn seal_anew(&self, spec: Spec, file: &ConfigFile, change: &Change) -> Result<Sealed> {
        let ceiling = self.sealer.host().policies()?.ceiling(Some(&spec.name));
        ceiling.check_shell(spec.shell)?;
        let sealed = self.lock_and_build(spec.clone(), file, change, None)?;
        let mut needs = Needs::of(&self.open(&sealed)?, false)?;
        // Where a shell is a side matter, the server is better off in a jail without one than in none.
        needs.lacking.shell &= needs.runs_commands || ceiling.check_shell(true).is_ok();
        if needs.lacking.is_empty() || needs.obstacle.is_some() || catalog::find(&spec.source).is_some() {
            return Ok(sealed);
        }
        ceiling.check_shell(needs.lacking.shell)?;
        let mut spec = sealed.locked.spec.clone();
        spec.check.skip = None;
        needs.lacking.add_to(&mut spec);
        self.lock_and_build(spec, file, change, Some(&sealed.locked.lock))
    }

    pub(super) fn open(&self, sealed: &Sealed) -> Result<Opened> {
        sealed.built.as_ref().map_or_else(|| self.sealer.host().open(&sealed.pin.bundle()), |built| Ok(built.opened()))
    }

    /// Makes the bundle runnable by its digest. Its name does not move.
    pub(super) fn store(&self, sealed: &Sealed) -> Result<Opened> {
        match &sealed.built {
            _ if self.sealer.host().trusted(&sealed.pin).is_ok() => self.sealer.host().open(&sealed.pin.bundle()),
            Some(built) => self.sealer.store_own(built),
            None => self.sealer.store_own(&self.rebuild(sealed)?),
        }
    }

    fn rebuild(&self, sealed: &Sealed) -> Result<Built> {
        self.sealer.dialogue().note(&format!("building {} from its lock", sealed.pin.name));
        let built = self.sealer.build_for_this_host(&sealed.locked)?;
        if Pin::of(&built.image) != sealed.pin {
            return Err(Error::mismatch("its lock does not build the bundle that the config pins")
                .with("pinned", &sealed.pin)
                .with("built", Pin::of(&built.image))
                .help("check that the lock and the config are of one commit, and that you use the same sealcask"));
        }
        Ok(built)
    }

    fn installed_from(&self, lock: &Lock) -> Option<Pin> {
        let pin = Pin { name: lock.name.clone(), digest: self.sealer.host().names().get(&lock.name).ok()??.digest };
        (self.sealer.host().trusted(&pin).ok()?.manifest().lock_digest == lock.digest().ok()?).then_some(pin)
    }

    fn build(&self, locked: Locked) -> Result<Sealed> {
        if let Some(pin) = self.installed_from(&locked.lock) {
            return self.sealer.screen_lock(&locked.spec, &locked.lock).map(|()| Sealed::expected(locked, pin));
        }
        let built = self.sealer.build_for_this_host(&locked)?;
        Ok(Sealed { pin: Pin::of(&built.image), locked, built: Some(built), failed_check: None })
    }

    /// Many servers do not start without their settings, and those must stay out of the spec. So the start-up check is
    /// tried with stand-ins for the credentials, and is otherwise left to the trial with the real settings.
    fn lock_and_build(
        &self,
        mut spec: Spec,
        file: &ConfigFile,
        change: &Change,
        previous: Option<&Lock>,
    ) -> Result<Sealed> {
        let (sealer, words) = (self.sealer, &change.words);
        sealer.dialogue().note(&format!("sealing {} as {}", spec.source, spec.name));
        let folder = started_in(file, change)?;
        let secrets = words.grants().filter(|(kind, _)| *kind == Flag::SECRET_ENV);
        for name in secrets.filter_map(|(_, grant)| grant.split('=').next()?.parse().ok()) {
            spec.check.env.entry(name).or_insert_with(|| STAND_IN.to_owned());
        }
        let mut resolved = sealer.sources()?.resolve(&spec, &folder, previous)?;
        if spec.programs.is_empty() && drives_git(&resolved) {
            spec.programs.insert(GIT.to_owned());
            resolved = sealer.sources()?.resolve(&spec, &folder, Some(&resolved))?;
        }
        let has_settings =
            words.grants().any(|(flag, _)| ![Flag::ASK, Flag::LAZY].contains(&flag)) || !words.server_args().is_empty();
        let mut failed_check = None;
        let lock = loop {
            match sealer.lock(&spec, &folder, Some(&resolved)) {
                Err(LockError::StartUp(error)) if mending::mend(&mut spec, &error) => {}
                // Even with no settings, only the trial can tell that it looks for a file of the user's.
                Err(LockError::StartUp(error)) if spec.check.skip.is_none() => {
                    failed_check = (!has_settings).then_some(error);
                    spec.check = Check { skip: Some(SKIP_REASON.to_owned()), ..Check::default() };
                }
                outcome => break outcome,
            }
        };
        Ok(Sealed { failed_check, ..self.build(Locked { lock: lock?, spec, folder })? })
    }
}

fn holds_all_of(kept: &Spec, wanted: &Spec) -> bool {
    let mut both = kept.clone();
    Additions::of(wanted).add_to(&mut both);
    both == *kept
}

/// The launcher read its settings in the folder that the client started it in.
pub(super) fn started_in(file: &ConfigFile, change: &Change) -> Result<PathBuf> {
    let folder = file.surroundings(&file.config.entries()[change.index]).resolve_path(".");
    folder.map_or_else(std::env::current_dir, Ok).cannot("find", "the current folder")
}
