//! Deciding what to do with an entry. It looks at this machine, and changes nothing.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use sealcask_clients::{
    Disk, Entry, EntryKind, Evidence, GrantChange, Local, PackageLaunch, RunWords, Surroundings, names_a_registry,
};
use sealcask_host::{BundleRef, Fleet, Host, Pin};
use sealcask_manifests::catalog::{self, PathUse};
use sealcask_manifests::{Error, Name, Permissions, Source, Spec, shell};
use sealcask_options::Flag;
use sealcask_places::{list_folder, read_if_present};
use sealcask_sealer::{KeptSpecs, Locked, spec_for};
use sealcask_supervisor::SensitivePaths;

use super::approved::{self, Approved};
use super::earlier_state::{self, StateFile};
use super::naming::Namer;
use super::summary::Outcome;
use super::{binding, grants, local};
use crate::check::{Gate, redirecting_variable};
use crate::checkout;
use crate::config_file::{ConfigFile, MAX_SIDE_FILE_BYTES};
use crate::record::Adopted;
use crate::sealed_entry::SealedEntry;

/// What is to become of one entry.
pub(super) struct Change {
    pub index: usize,
    pub bundle: Bundle,
    /// The fleet's bundle, which takes the place of one that is yet to be resolved.
    pub approved: Option<Approved>,
    pub command: String,
    pub words: RunWords,
    pub notes: Vec<String>,
    pub has_credentials: bool,
    /// The npm registry that its launcher is told to use.
    pub registry: Option<String>,
    pub earlier_state: Vec<StateFile>,
    /// The folder that its launcher changes to.
    pub works_in: Option<String>,
    /// Whether the client starts it in or above the folder of its own code, whose files it may open by relative names.
    pub starts_by_its_code: bool,
    /// Whether it names its bundle with no digest, so that each sync reaches it.
    pub follows_fleet: bool,
}

pub(super) enum Bundle {
    Unresolved(Box<Spec>),
    /// It is built from its lock, unless that has been done.
    Locked(Box<Locked>, Pin),
    Installed(Pin),
}

pub(super) struct Planner<'a> {
    pub host: &'a Host,
    pub file: &'a ConfigFile,
    pub adopted: Adopted,
    pub fleet: Option<Fleet>,
    /// How the config is to name this program.
    pub command: &'a str,
    pub grant_changes: &'a [(String, GrantChange)],
    /// No person will look at what the entries reach.
    pub is_unattended: bool,
    /// The user has said that the config is theirs to share, and so are the launchers in it.
    pub is_authors: bool,
    pub sensitive: SensitivePaths,
}

impl Planner<'_> {
    /// The error is the outcome of an entry that stays as it is.
    pub(super) fn plan(&self, index: usize, namer: &mut Namer<'_>) -> Result<Change, Outcome> {
        let entry = &self.file.config.entries()[index];
        let local = match &entry.kind {
            EntryKind::Local(local) => local,
            EntryKind::Remote(_) => return Err(Outcome::Remote),
            EntryKind::Unclear(why) => return Err(Outcome::Unprotected(why.clone())),
        };
        match SealedEntry::parse(&local.command_line) {
            None => self.plan_conversion(index, local, namer).map_err(Outcome::Unprotected),
            Some(SealedEntry::Run { bundle, .. }) => self.plan_upkeep(index, local, &bundle),
            Some(SealedEntry::Gateway { .. }) => Err(outcome_of_sealed(self.file, entry, "a gateway".to_owned())),
            Some(SealedEntry::Other(why)) => Err(Outcome::Unprotected(why)),
        }
    }

    fn plan_conversion(&self, index: usize, local: &Local, namer: &mut Namer<'_>) -> Result<Change, String> {
        let entry = &self.file.config.entries()[index];
        let mut launch = PackageLaunch::parse(&local.command_line)?;
        local.obstacle.map_or(Ok(()), Err)?;
        let known = catalog::find(&launch.source);
        let parts = || launch.args.iter().flat_map(|arg| arg.split('='));
        if let Some((word, why)) =
            known.iter().flat_map(|known| &known.not_with).find(|(word, _)| parts().any(|it| it == *word))
        {
            return Err(format!("it is given `{word}`, and {why}"));
        }
        let mut surroundings = self.file.surroundings(entry);
        if runs_a_local_copy(&launch, &surroundings) {
            return Err("it runs the project's own copy; name a version, or use `sealcask add path:…`".to_owned());
        }
        let env_file = self.file.env_file(local, &surroundings).map_err(|error| error.summary())?;
        let from_file = env_file.as_ref().map_or(&[][..], |file| &file.variables);
        let assignments = launch.assignments.clone();
        let variables: Vec<&(String, String)> = local.env.iter().chain(from_file).chain(&assignments).collect();
        self.check_variables(&variables, &surroundings)?;
        let found = local::find(&mut launch, &surroundings, &variables, self.host.places())?;
        found.iter().try_for_each(|found| self.check_local(found))?;
        let works_in = found.as_ref().and_then(|found| found.works_in.clone());
        let is_near =
            |cwd: &PathBuf| found.iter().any(|found| found.source.starts_with(cwd) || cwd.starts_with(&found.source));
        let starts_by_its_code =
            surroundings.cwd.as_ref().and_then(|cwd| cwd.canonicalize().ok()).is_some_and(|cwd| is_near(&cwd));
        surroundings.cwd = works_in.clone().map(PathBuf::from).or(surroundings.cwd);
        let path_use = known.as_ref().map_or(PathUse::Read, |known| known.paths);
        let is_shared = self.file.is_shared;
        let evidence = Evidence {
            local,
            launch: &launch,
            env_file: from_file,
            is_shared,
            path_use,
            surroundings: &surroundings,
            disk: self,
        };
        let inferred = evidence.infer()?;
        let (mut words, mut notes) = (inferred.args, inferred.notes);
        if local.env_file.is_some() && env_file.is_none() {
            notes.push("its `envFile` is missing, so none of its variables is granted".to_owned());
        }
        works_in.iter().for_each(|folder| local::work_in(folder, &mut words, &surroundings));
        let mut wanted = spec_of(entry, &launch).map_err(|error| error.summary())?;
        if let Some(found) = found {
            notes.push(format!("it runs a copy of {}; after an edit, run `sealcask update`", found.source.display()));
            found.add_to(&mut wanted);
        }
        let approved =
            self.fleet.as_ref().map(|fleet| approved::find(self.host, fleet, &wanted)).transpose()?.flatten();
        let (spec, instance) = match &approved {
            Some(Approved { spec, .. }) => (spec.clone(), namer.instance(self.file, spec, wanted.name)),
            None => namer.name(self.file, wanted).map_err(|error| error.summary())?,
        };
        notes.extend(approved.iter().map(|_| format!("the fleet's bundle takes the place of {}", launch.source)));
        words.grant(Flag::ASK, "");
        words.grant(Flag::LAZY, "");
        if let Some(instance) = instance {
            words.grant(Flag::INSTANCE, instance.as_str());
        }
        self.changes_for(entry).for_each(|change| words.apply(change));
        self.check_paths(entry, &words, &surroundings)?;
        self.check_missing(entry, &inferred.missing, &words, &surroundings)?;
        if !self.is_authors {
            self.check_reach(entry, &words, &spec.permissions)?;
        }
        let value_of = |name: &str| surroundings.expand(&variables.iter().find(|(set, _)| set == name)?.1);
        binding::bind(&mut words, &inferred.hosts, &spec.permissions.secret_hosts, value_of);
        let follows_fleet = approved.is_some() && !is_shared;
        let names: Vec<&str> = variables.iter().map(|(name, _)| name.as_str()).collect();
        Ok(Change {
            index,
            bundle: Bundle::Unresolved(Box::new(spec)),
            approved,
            command: self.command.to_owned(),
            words,
            notes,
            has_credentials: !inferred.credentials.is_empty(),
            registry: launch.registry.clone(),
            works_in,
            starts_by_its_code,
            follows_fleet,
            earlier_state: known
                .map(|known| earlier_state::find(&known, &names, &surroundings.home))
                .unwrap_or_default(),
        })
    }

    /// An entry that already starts sealcask may need its grants changed, its name pinned or its bundle built.
    fn plan_upkeep(&self, index: usize, local: &Local, reference: &BundleRef) -> Result<Change, Outcome> {
        let entry = &self.file.config.entries()[index];
        let BundleRef::Installed { name, digest } = reference else {
            return Err(Outcome::Unprotected(
                "it names a file, not a digest; install the bundle and name that".to_owned(),
            ));
        };
        let current = || self.host.names().require(name).map(|binding| binding.digest);
        let pin = Pin { name: name.clone(), digest: digest.map_or_else(current, Ok).map_err(Outcome::Unavailable)? };
        let mut words = RunWords::from_words(&local.command_line.args);
        let bundle = self.find_bundle(pin.clone()).map_err(Outcome::Unavailable)?;
        let asked = match &bundle {
            Bundle::Locked(locked, _) => locked.lock.permissions.clone(),
            _ => Permissions::default(),
        };
        // Naming what the lock asks for accepts it, and is no reason to edit a file that others share.
        let is_asked = |change: &GrantChange| {
            checkout::requests(&asked).any(|(flag, value)| *change == GrantChange::Add(flag, value))
        };
        self.changes_for(entry).filter(|change| !is_asked(change)).for_each(|change| words.apply(change));
        let is_pinned = digest.is_some() || self.host.is_fleets(name);
        if matches!(bundle, Bundle::Installed(_)) && is_pinned && words.to_words() == local.command_line.args {
            return Err(outcome_of_sealed(self.file, entry, pin.short()));
        }
        self.check_reach(entry, &words, &asked).map_err(|why| Outcome::Unavailable(Error::refused(why)))?;
        Ok(Change {
            index,
            bundle,
            approved: None,
            command: local.command_line.command.clone(),
            words,
            notes: Vec::new(),
            has_credentials: false,
            registry: None,
            works_in: None,
            starts_by_its_code: false,
            follows_fleet: digest.is_none() && is_pinned,
            earlier_state: Vec::new(),
        })
    }

    /// A pin that came with a shared config counts as installed only once this user has accepted it there.
    fn find_bundle(&self, pin: Pin) -> Result<Bundle, Error> {
        let installed = self.host.trusted(&pin);
        let beside = Some(self.file.spec_folder(&pin.name)).filter(|folder| folder.exists());
        let is_accepted = beside.is_none() || self.adopted.pins.contains(&pin.digest);
        let kept = KeptSpecs::of(self.host, &pin.name);
        let folder = beside.or(Some(kept.of_bundle(pin.digest)).filter(|it| it.exists())).unwrap_or(kept.editable);
        match installed {
            Ok(_) if is_accepted => Ok(Bundle::Installed(pin)),
            Err(error) if !folder.exists() => Err(error),
            _ => Ok(Bundle::Locked(Box::new(Locked::read(&folder)?), pin)),
        }
    }

    fn check_local(&self, found: &local::Found) -> Result<(), String> {
        if self.file.is_shared {
            return Err(
                "it runs a working copy, which no colleague could rebuild; seal it with `sealcask init path:…`".into(),
            );
        }
        match self.file.checkout().filter(|checkout| self.is_unattended && !found.source.starts_with(checkout)) {
            Some(_) => {
                Err("it runs code from beyond its checkout, which `--yes` does not accept; answer the question".into())
            }
            None => self.sensitive.check_read(&found.source).map_err(|_| {
                format!("{} is or holds a sensitive path; give the server a folder of its own", found.source.display())
            }),
        }
    }

    fn changes_for(&self, entry: &Entry) -> impl Iterator<Item = &GrantChange> {
        self.grant_changes.iter().filter(|(name, _)| *name == entry.name).map(|(_, change)| change)
    }

    fn check_reach(&self, entry: &Entry, words: &RunWords, asked: &Permissions) -> Result<(), String> {
        let mut reach = checkout::reach(self.file, entry, words, asked);
        reach.retain(|(flag, value)| {
            !self.changes_for(entry).any(|change| *change == GrantChange::Add(*flag, value.clone()))
        });
        if reach.is_empty() || !self.is_unattended {
            return Ok(());
        }
        let flags: Vec<String> = reach.iter().map(|(flag, value)| grants::spell(&entry.name, *flag, value)).collect();
        Err(format!(
            "it reaches beyond its checkout, which `--yes` does not accept; answer the question, or pass `{}`",
            flags.join(" ")
        ))
    }

    /// Unless the user has had a say in such a path, the server would write to one that only the jail has.
    fn check_missing(
        &self,
        entry: &Entry,
        missing: &[String],
        words: &RunWords,
        surroundings: &Surroundings,
    ) -> Result<(), String> {
        let place =
            |spelling: &str| surroundings.resolve_path(spelling).unwrap_or_else(|| Path::new(".").join(spelling));
        let granted: Vec<_> = words
            .grants()
            .filter(|(flag, _)| matches!(*flag, Flag::READ | Flag::WRITE))
            .map(|it| place(it.1))
            .collect();
        let is_settled = |spelling: &&String| {
            granted.iter().any(|folder| place(spelling).starts_with(folder))
                || self
                    .changes_for(entry)
                    .any(|change| *change == GrantChange::Remove(Flag::WRITE, (*spelling).clone()))
        };
        let Some(spelling) = missing.iter().find(|it| !is_settled(it)) else { return Ok(()) };
        Err(format!(
            "`{spelling}` does not exist yet, so what the server wrote there would stay in the jail; make it and pass \
             `{}`, or if it is no path, `--grant {}`",
            grants::spell(&entry.name, Flag::WRITE, spelling),
            shell::word(format_args!("{}=no-write:{spelling}", entry.name))
        ))
    }

    fn check_variables(&self, variables: &[&(String, String)], surroundings: &Surroundings) -> Result<(), String> {
        for (name, value) in variables {
            if redirecting_variable(name, self.command) {
                return Err(format!("it sets {name}, which would apply to sealcask itself; remove that first"));
            }
            let is_ours_too = |ours: &String| surroundings.expand(value).is_none_or(|theirs| theirs == *ours);
            if names_a_registry(name) && !surroundings.variables.get(name).is_some_and(is_ours_too) {
                return Err(format!("it names its own registry; set {name} to the same value for `sealcask adopt`"));
            }
        }
        Ok(())
    }

    /// The launch would refuse these, and finding that out now saves a download.
    fn check_paths(&self, entry: &Entry, words: &RunWords, surroundings: &Surroundings) -> Result<(), String> {
        if words.grants().any(|(kind, _)| kind == Flag::ALLOW_SENSITIVE) {
            return Ok(());
        }
        for (kind, spelling) in words.grants() {
            let refusal = match (kind, surroundings.resolve_path(spelling)) {
                (Flag::READ, Some(path)) => self.sensitive.check_read(&path),
                (Flag::WRITE, Some(path)) => self.sensitive.check_write(&path),
                _ => Ok(()),
            };
            refusal.map_err(|_| {
                format!(
                    "`{spelling}` is or holds a sensitive path; name a narrower one, or pass `{}`",
                    grants::spell(&entry.name, Flag::ALLOW_SENSITIVE, "")
                )
            })?;
        }
        Ok(())
    }
}

impl Disk for Planner<'_> {
    fn is_folder(&self, path: &Path) -> Option<bool> {
        path.metadata().ok().map(|metadata| metadata.is_dir())
    }

    fn may_write(&self, path: &Path) -> bool {
        self.sensitive.check_write(path).is_ok()
    }

    fn list(&self, folder: &Path) -> Vec<(String, bool)> {
        let describe = |path: std::path::PathBuf| {
            Some((path.file_name()?.to_str()?.to_owned(), path.symlink_metadata().ok()?.file_type().is_socket()))
        };
        let mut entries: Vec<_> = list_folder(folder).unwrap_or_default().into_iter().filter_map(describe).collect();
        entries.sort();
        entries
    }

    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, Error> {
        read_if_present(path, MAX_SIDE_FILE_BYTES)
    }
}

/// An entry counts as sealed exactly if `check` would pass it.
pub(super) fn outcome_of_sealed(file: &ConfigFile, entry: &Entry, detail: String) -> Outcome {
    match Gate::default().faults(file, entry).into_iter().next() {
        Some((_, why)) => Outcome::Unprotected(format!("{detail}, but {why}")),
        None => Outcome::Sealed(detail),
    }
}

/// Given a bare name, these launchers look in the project before they ask a registry, where it may be a stranger's.
fn runs_a_local_copy(launch: &PackageLaunch, surroundings: &Surroundings) -> bool {
    let (Source::Npm(name), Some(folder)) = (&launch.source, &surroundings.cwd) else { return false };
    let has_it = |folder: &Path| {
        ["node_modules", "node_modules/.bin"].iter().any(|below| folder.join(below).join(name).exists())
    };
    !launch.launcher.contains("dlx") && folder.ancestors().any(has_it)
}

/// It holds nothing of the entry's but what its launcher was told to install.
fn spec_of(entry: &Entry, launch: &PackageLaunch) -> Result<Spec, Error> {
    let mut spec = spec_for(launch.source.clone(), Name::derived_from(&entry.name))?;
    spec.bin = launch.bin.clone().or(spec.bin);
    spec.runtime = launch.runtime.clone().or(spec.runtime);
    spec.before = launch.before.or(spec.before);
    spec.with.extend(launch.with.iter().cloned());
    spec.build_scripts.extend(launch.build_scripts.iter().cloned());
    Ok(spec)
}
