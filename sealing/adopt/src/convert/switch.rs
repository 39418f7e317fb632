//! Taking one config from its plan to its new text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sealcask_clients::{Config, Entry, GrantChange, RunWords};
use sealcask_host::{Host, Opened, Pin};
use sealcask_manifests::programs::{Provider, provider_of};
use sealcask_manifests::{Error, Name, Result, Sha256, catalog};
use sealcask_options::{Access, Flag};
use sealcask_scan::Screen;
use sealcask_sealer::{Dialogue, Sealer};
use sealcask_supervisor::{SensitivePaths, State};

use super::naming::Namer;
use super::plan::{Bundle, Change, Planner, outcome_of_sealed};
use super::proof::{self, Prover};
use super::proposal::Proposal;
use super::sealing::{Sealed, Sealing, started_in};
use super::summary::{Outcome, SummaryRow};
use crate::backup::write_undoably;
use crate::client_entry::own_command;
use crate::config_file::ConfigFile;
use crate::moved_secrets;
use crate::needs::Needs;
use crate::record::Record;
use crate::sealed_entry::{PROGRAM, needed_digests};

type Outcomes = BTreeMap<usize, Outcome>;

pub struct AdoptOptions {
    /// With none, it is every config that is found.
    pub config: Option<PathBuf>,
    pub dry_run: bool,
    /// Others use the config too.
    pub shared: bool,
    pub move_secrets: bool,
    /// Each is `ENTRY=GRANT`.
    pub grants: Vec<String>,
    /// If there are any, other entries are left as they are.
    pub only: Vec<String>,
    pub skip: Vec<String>,
}

impl AdoptOptions {
    fn selects(&self, entry: &String) -> bool {
        (self.only.is_empty() || self.only.contains(entry)) && !self.skip.contains(entry)
    }
}

pub(super) struct Adoption<'a> {
    sealer: &'a Sealer,
    host: &'a Host,
    dialogue: &'a dyn Dialogue,
    options: &'a AdoptOptions,
    grants: Vec<(String, GrantChange)>,
    own_path: String,
    namer: Namer<'a>,
    sealing: Sealing<'a>,
    pub rows: Vec<SummaryRow>,
}

impl<'a> Adoption<'a> {
    pub(super) fn new(
        sealer: &'a Sealer,
        options: &'a AdoptOptions,
        grants: Vec<(String, GrantChange)>,
    ) -> Result<Self> {
        let (host, dialogue, own_path) = (sealer.host(), &**sealer.dialogue(), own_command()?);
        let (namer, sealing) = (Namer::new(host), Sealing::new(sealer));
        Ok(Self { sealer, host, dialogue, options, grants, own_path, namer, sealing, rows: Vec::new() })
    }

    /// Every entry is accounted for, whether or not this succeeds.
    pub(super) fn adopt(&mut self, file: &ConfigFile) -> Result<()> {
        let mut outcomes = Outcomes::new();
        let result = self.convert(file, &mut outcomes);
        for (index, entry) in file.config.entries().iter().enumerate() {
            let untouched = || match &result {
                Ok(()) => Outcome::Unprotected("you declined the change".to_owned()),
                Err(error) => Outcome::Unprotected(error.message().to_owned()),
            };
            self.rows.push(SummaryRow::new(file, entry, outcomes.remove(&index).unwrap_or_else(untouched)));
        }
        result.and_then(|()| self.move_secrets(file))
    }

    fn move_secrets(&self, file: &ConfigFile) -> Result<()> {
        if !self.options.move_secrets {
            return Ok(());
        }
        if file.is_shared {
            self.dialogue.warning(&format!("{} is shared, and your keyring is not, so its secrets stay", file.label()));
            return Ok(());
        }
        let (now, is_selected) = (ConfigFile::open(&file.path)?, |entry: &Entry| self.options.selects(&entry.name));
        moved_secrets::move_out(self.host, &now, is_selected, self.options.dry_run, self.dialogue)
    }

    fn convert(&mut self, file: &ConfigFile, outcomes: &mut Outcomes) -> Result<()> {
        let changes = self.plan(file, outcomes)?;
        let proposals = self.seal(file, changes, outcomes)?;
        if proposals.is_empty() {
            return self.remember(file);
        }
        self.present(file, &proposals)?;
        if self.options.dry_run {
            outcomes.extend(proposals.iter().map(|it| (it.change.index, Outcome::Planned(it.headline()))));
            return Ok(());
        }
        if !self.dialogue.confirm(&format!("Start these servers and switch {} over to them?", file.label()))? {
            return Ok(());
        }
        file.check_unchanged()?;
        let (mut proven, mut failed) = (Vec::new(), Vec::new());
        for mut proposal in proposals {
            match self.prover(file).prove(&mut proposal) {
                Ok(bundle) => proven.push((proposal, bundle)),
                Err(error) => {
                    self.fail(file, &proposal.change, &error, outcomes);
                    failed.extend(proposal.locked_digest());
                }
            }
        }
        Record::edit(self.host, |record| self.commit(record, file, &proven, &failed, outcomes))
    }

    fn plan(&mut self, file: &ConfigFile, outcomes: &mut Outcomes) -> Result<Vec<Change>> {
        let planner = Planner {
            host: self.host,
            file,
            adopted: Record::read(self.host)?.about(file),
            fleet: self.host.fleet()?,
            command: if file.is_shared { PROGRAM } else { &self.own_path },
            grant_changes: &self.grants,
            is_unattended: self.dialogue.always_agrees(),
            is_authors: self.options.shared,
            sensitive: SensitivePaths::of_this_user(self.host.places()),
        };
        let mut changes = Vec::new();
        for (index, entry) in file.config.entries().iter().enumerate() {
            if !self.options.selects(&entry.name) {
                outcomes.insert(index, Outcome::Skipped);
                continue;
            }
            match planner.plan(index, &mut self.namer) {
                Ok(change) => match self.objection_to(file, &change)? {
                    Some(why) => drop(outcomes.insert(index, Outcome::Unprotected(why))),
                    None => changes.push(change),
                },
                Err(outcome) => drop(outcomes.insert(index, outcome)),
            }
        }
        Ok(changes)
    }

    /// Sealing from another registry than the launcher's could pick a stranger's package.
    fn objection_to(&self, file: &ConfigFile, change: &Change) -> Result<Option<String>> {
        let Some(address) = &change.registry else { return Ok(None) };
        let is_usual = self.sealer.sources()?.is_usual_npm_registry(&started_in(file, change)?, address)?;
        Ok((!is_usual)
            .then(|| "its `--registry` is not the one that npm would use; put that in your npm settings".to_owned()))
    }

    /// A bundle that comes with a lock is built only after the user has seen what it permits.
    fn seal(&mut self, file: &ConfigFile, changes: Vec<Change>, outcomes: &mut Outcomes) -> Result<Vec<Proposal>> {
        let mut proposals = Vec::new();
        for mut change in changes {
            let sealed = match &change.bundle {
                _ if self.options.dry_run || change.approved.is_some() => Ok(None),
                Bundle::Installed(_) => Ok(None),
                Bundle::Locked(locked, pin) => {
                    self.sealer.check_possible()?;
                    Ok(Some(Sealed::expected((**locked).clone(), pin.clone())))
                }
                Bundle::Unresolved(spec) => {
                    self.sealer.check_possible()?;
                    self.sealing.seal(file, spec, &change).map(Some)
                }
            };
            let fitted = sealed.and_then(|sealed| Ok((self.fit(file, &mut change, sealed.as_ref())?, sealed)));
            match fitted {
                Ok((None, sealed)) => proposals.push(Proposal { change, sealed }),
                Ok((Some(obstacle), _)) => drop(outcomes.insert(change.index, Outcome::Unprotected(obstacle))),
                Err(error) => self.fail(file, &change, &error, outcomes),
            }
        }
        Ok(proposals)
    }

    /// Grants a new entry its project and its roots where it needs them. Tells why it cannot work sealed, if so.
    fn fit(&self, file: &ConfigFile, change: &mut Change, sealed: Option<&Sealed>) -> Result<Option<String>> {
        let (spec, bundle) = match (&change.bundle, sealed, &change.approved) {
            (Bundle::Unresolved(spec), Some(sealed), _) => (spec, self.sealing.open(sealed)?),
            (Bundle::Unresolved(spec), _, Some(approved)) => (spec, self.host.open(&approved.pin.bundle())?),
            _ => return Ok(None),
        };
        let browser = sealed.map_or(spec.browser, |sealed| sealed.locked.spec.browser);
        if let Some(obstacle) = browser.and_then(|_| use_packed_browser(&bundle, &mut change.words)) {
            return Ok(Some(obstacle));
        }
        let has = |flags: &[Flag]| change.words.grants().any(|(flag, _)| flags.contains(&flag));
        let is_remote = change.has_credentials || has(&[Flag::NET]);
        let needs = Needs::of(&bundle, is_remote)?;
        let (has_paths, has_project, has_roots) =
            (has(&[Flag::READ, Flag::WRITE]), has(&[Flag::PROJECT, Flag::CWD]), has(&[Flag::ROOTS]));
        let entry = &file.config.entries()[change.index];
        let stays_inside = file.checkout().is_none() || entry.local().is_some_and(|local| local.cwd.is_none());
        // One that does not start in an empty folder may need a file of the project's.
        let to_start = Some(Access::Read)
            .filter(|_| sealed.is_some_and(|it| it.failed_check.is_some()) || change.starts_by_its_code);
        let project = needs.project.or(to_start).filter(|_| !has_paths && !has_project && stays_inside);
        let roots = needs.roots.filter(|_| !(has_roots || has_paths && file.is_shared));
        for (flag, access) in [(Flag::PROJECT, project), (Flag::ROOTS, roots)] {
            let is_declined = self
                .grants
                .iter()
                .any(|(name, it)| *name == entry.name && matches!(it, GrantChange::Remove(other, _) if *other == flag));
            access
                .filter(|_| !is_declined)
                .into_iter()
                .for_each(|access| change.words.grant(flag, &access.to_string()));
        }
        if let Some(folder) = change.works_in.clone().filter(|_| needs.project == Some(Access::Write)) {
            let is_settled = |(name, it): &(String, GrantChange)| {
                *name == entry.name
                    && matches!(it, GrantChange::Add(_, path) | GrantChange::Remove(_, path) if *path == folder)
            };
            (!self.grants.iter().any(is_settled)).then(|| change.words.grant(Flag::WRITE, &folder));
        }
        Ok(needs.obstacle.filter(|_| catalog::find(&spec.source).is_none()))
    }

    fn present(&self, file: &ConfigFile, proposals: &[Proposal]) -> Result<()> {
        for proposal in proposals {
            self.dialogue.show(&proposal.describe(&file.config.entries()[proposal.change.index]))?;
        }
        let changed: Vec<usize> = proposals.iter().map(|proposal| proposal.change.index).collect();
        let diff = file.diff(&rewritten(file, proposals.iter())?, &changed);
        if diff.is_empty() { Ok(()) } else { self.dialogue.show(&format!("\n{diff}\n")) }
    }

    fn prover<'b>(&'b self, file: &'b ConfigFile) -> Prover<'b> {
        Prover { host: self.host, dialogue: self.dialogue, sealing: &self.sealing, grants: &self.grants, file }
    }

    /// The config is written last, so that all it depends on is in place whenever this is cut short.
    fn commit(
        &self,
        record: &mut Record,
        file: &ConfigFile,
        proven: &[(Proposal, Option<Opened>)],
        failed: &[Sha256],
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        if proven.is_empty() {
            return record_trials(record, file, proven, failed);
        }
        file.check_unchanged()?;
        for (proposal, bundle) in proven {
            if let Some((sealed, bundle)) = proposal.sealed.as_ref().zip(bundle.as_ref()) {
                self.keep(record, file, proposal, sealed, bundle)?;
            }
            proposal.pin().map_or(Ok(()), |pin| self.copy_earlier_state(proposal, pin))?;
        }
        record_trials(record, file, proven, failed)?;
        let mut after = file.clone();
        after.config = rewritten(file, proven.iter().map(|(proposal, _)| proposal))?;
        write_undoably(record, file, &after.config, self.dialogue)?;
        for (proposal, _) in proven {
            let index = proposal.change.index;
            outcomes.insert(index, outcome_of_sealed(&after, &after.config.entries()[index], proposal.headline()));
        }
        Ok(())
    }

    /// Writes the spec and the lock where they belong, and takes the name unless something else has it.
    fn keep(
        &self,
        record: &Record,
        file: &ConfigFile,
        proposal: &Proposal,
        sealed: &Sealed,
        bundle: &Opened,
    ) -> Result<()> {
        let name = &sealed.pin.name;
        if file.is_shared && matches!(proposal.change.bundle, Bundle::Unresolved(_)) {
            sealed.locked.save_in(&file.spec_folder(name))?;
        }
        let pins = record.about(file).pins;
        let is_free = || Ok(self.host.names().get(name)?.is_none_or(|binding| pins.contains(&binding.digest)));
        self.sealer.commit(&bundle.image, Some(&sealed.locked), None, is_free)
    }

    fn copy_earlier_state(&self, proposal: &Proposal, pin: &Pin) -> Result<()> {
        let mut grants = proposal.change.words.grants();
        let instance: Option<Name> = grants.find(|(kind, _)| *kind == Flag::INSTANCE).and_then(|it| it.1.parse().ok());
        for file in &proposal.change.earlier_state {
            let state = State::new(self.host.places(), &pin.name, instance.as_ref());
            let home = state.ensure_home(&self.host.trusted(pin)?)?;
            let original = file.path.display();
            match file.copy_to(&home).map_err(|error| error.context(format!("cannot copy {original}")))? {
                Some(copy) => self.dialogue.note(&format!("copied {original} to {}", copy.display())),
                None => self.dialogue.warning(&format!("{original} is not copied: the sealed server already has one")),
            }
        }
        Ok(())
    }

    /// A config whose entries were sealed by hand is looked after too, by `gc` and `update`.
    fn remember(&self, file: &ConfigFile) -> Result<()> {
        if self.options.dry_run || needed_digests(file)?.is_empty() {
            return Ok(());
        }
        Record::edit(self.host, |record| write_undoably(record, file, &file.config, self.dialogue))
    }

    /// Says why in full now, and in short in the table.
    fn fail(&self, file: &ConfigFile, change: &Change, error: &Error, outcomes: &mut Outcomes) {
        let name = &file.config.entries()[change.index].name;
        self.dialogue.failure(&error.clone().context(format!("`{name}` is left as it was")));
        let outcome = match change.bundle {
            Bundle::Unresolved(_) if Screen::has_refused(error) => Outcome::Malicious(error.clone()),
            Bundle::Unresolved(_) => Outcome::Failed(proof::with_its_cause(name, error)),
            Bundle::Locked(..) | Bundle::Installed(_) => Outcome::Unavailable(error.clone()),
        };
        outcomes.insert(change.index, outcome);
    }
}

/// An entry may name the host's browser, which the jail cannot start. Tells why the packed one will not do, if so.
fn use_packed_browser(bundle: &Opened, words: &mut RunWords) -> Option<String> {
    let is_browser = |path: &&str| {
        let name = path.rsplit('/').next().unwrap_or_default();
        (provider_of(name) == Provider::Browser || name.ends_with("headless-shell") || name == "headless_shell")
            && !Path::new(path).is_dir()
    };
    let granted = words.grants().filter(|(flag, _)| matches!(*flag, Flag::READ | Flag::WRITE)).map(|(_, path)| path);
    for path in Vec::from_iter(granted.filter(is_browser).map(str::to_owned)) {
        if bundle.image.manifest().entry(&path).is_none() {
            return Some(format!(
                "it names the browser {path}, which a jail cannot start; take that out, to use the packed one"
            ));
        }
        words.apply(&GrantChange::Remove(Flag::READ, path));
    }
    None
}

fn rewritten<'a>(file: &ConfigFile, proposals: impl Iterator<Item = &'a Proposal>) -> Result<Config> {
    file.config.rewrite(&proposals.map(|proposal| (proposal.change.index, proposal.command_line())).collect::<Vec<_>>())
}

/// A pin that the config had already is accepted only if no entry failed with it, so that those are tried again.
fn record_trials(
    record: &mut Record,
    file: &ConfigFile,
    proven: &[(Proposal, Option<Opened>)],
    failed: &[Sha256],
) -> Result<()> {
    let mut adopted = record.about(file);
    adopted.pins.extend(proven.iter().filter_map(|(proposal, _)| proposal.locked_digest()));
    adopted.pins.retain(|digest| !failed.contains(digest));
    if adopted == record.about(file) { Ok(()) } else { record.set(adopted) }
}
