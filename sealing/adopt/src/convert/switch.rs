//! Taking one config from its plan to its new text.

use std::collections::BTreeMap;

use sealcask_bundle::Names;
use sealcask_clients::{Config, GrantChange};
use sealcask_manifests::{Error, Name, Result, Sha256};
use sealcask_options::Flag;
use sealcask_places::Places;
use sealcask_supervisor::{SensitivePaths, State};

use super::super::backup::write_undoably;
use super::super::config_file::ConfigFile;
use super::super::record::Record;
use super::super::sealed_entry::{PROGRAM, needed_digests};
use super::super::specs::open_trusted;
use super::super::trial::Trial;
use super::AdoptArgs;
use super::naming::Namer;
use super::plan::{Bundle, Change, Planner, outcome_of_sealed};
use super::proposal::Proposal;
use super::sealing::{Sealed, Sealing};
use super::summary::{Outcome, Summary};
use crate::commands::seal::{history_folder, kept_folder, own_command};
use crate::commands::trust::Opened;
use crate::output;

type Outcomes = BTreeMap<usize, Outcome>;

pub(super) struct Adoption<'a> {
    options: &'a AdoptArgs,
    places: &'a Places,
    grant_changes: Vec<(String, GrantChange)>,
    own_path: String,
    namer: Namer<'a>,
    sealing: Sealing<'a>,
    summary: Summary,
    /// Last, so that its lock outlasts the workshop.
    record: Record,
}

impl<'a> Adoption<'a> {
    pub(super) fn new(
        options: &'a AdoptArgs,
        places: &'a Places,
        record: Record,
        grant_changes: Vec<(String, GrantChange)>,
    ) -> Result<Self> {
        let own_path = own_command()?;
        let (namer, sealing) = (Namer::new(places), Sealing::new(places));
        Ok(Self { options, places, grant_changes, own_path, namer, sealing, summary: Summary::default(), record })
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
            self.summary.add(file, entry, outcomes.remove(&index).unwrap_or_else(untouched));
        }
        result
    }

    pub(super) fn finish(self) -> Summary {
        self.summary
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
        if !self.options.confirm(&format!("Start these servers and switch {} over to them?", file.label()))? {
            return Ok(());
        }
        file.check_unchanged()?;
        let (mut proven, mut failed) = (Vec::new(), Vec::new());
        for proposal in proposals {
            match self.prove(file, &proposal) {
                Ok(bundle) => proven.push((proposal, bundle)),
                Err(error) => {
                    fail(file, &proposal.change, &error, outcomes);
                    failed.extend(proposal.locked_digest());
                }
            }
        }
        self.commit(file, &proven, &failed, outcomes)
    }

    fn plan(&mut self, file: &ConfigFile, outcomes: &mut Outcomes) -> Result<Vec<Change>> {
        let planner = Planner {
            places: self.places,
            file,
            adopted: self.record.about(file),
            command: if file.is_shared { PROGRAM } else { &self.own_path },
            grant_changes: &self.grant_changes,
            sensitive: SensitivePaths::of_this_user(self.places),
        };
        let mut changes = Vec::new();
        for (index, entry) in file.config.entries().iter().enumerate() {
            match planner.plan(index, &mut self.namer) {
                Ok(change) => match self.objection_to(&entry.name, &change)? {
                    Some(why) => drop(outcomes.insert(index, Outcome::Unprotected(why))),
                    None => changes.push(change),
                },
                Err(outcome) => drop(outcomes.insert(index, outcome)),
            }
        }
        Ok(changes)
    }

    /// A credential is of no use without a network, so such a server would start and then fail every call.
    fn objection_to(&self, entry: &str, change: &Change) -> Result<Option<String>> {
        if change.stranded_credentials.is_empty() {
            return Ok(None);
        }
        let problem = format!("has a credential ({}) but no known network", change.stranded_credentials.join(", "));
        let can_ask = !self.options.yes && !self.options.dry_run;
        let is_accepted = can_ask && output::confirm(format!("`{entry}` {problem}. Seal it with none?"))?;
        Ok((!is_accepted)
            .then(|| format!("it {problem}; pass `--grant {entry}=net:HOST:443`, `net:public` or `net:none`")))
    }

    /// A bundle that comes with a lock is built only after the user has seen what it permits.
    fn seal(&mut self, file: &ConfigFile, changes: Vec<Change>, outcomes: &mut Outcomes) -> Result<Vec<Proposal>> {
        let mut proposals = Vec::new();
        for change in changes {
            let sealed = match &change.bundle {
                _ if self.options.dry_run => Ok(None),
                Bundle::Installed(_) => Ok(None),
                Bundle::Locked(locked, pin) => {
                    self.sealing.check_possible()?;
                    Ok(Some(Sealed::expected((**locked).clone(), pin.clone())))
                }
                Bundle::Unresolved(spec) => {
                    self.sealing.check_possible()?;
                    self.sealing.seal(file, spec, &change).map(Some)
                }
            };
            match sealed {
                Ok(sealed) => proposals.push(Proposal { change, sealed }),
                Err(error) => fail(file, &change, &error, outcomes),
            }
        }
        Ok(proposals)
    }

    fn present(&self, file: &ConfigFile, proposals: &[Proposal]) -> Result<()> {
        for proposal in proposals {
            self.options.show(&proposal.describe(&file.config.entries()[proposal.change.index]))?;
            self.warn_of_a_shared_home(proposal)?;
        }
        let changed: Vec<usize> = proposals.iter().map(|proposal| proposal.change.index).collect();
        let diff = file.diff(&rewritten(file, proposals.iter())?, &changed);
        if diff.is_empty() { Ok(()) } else { self.options.show(&format!("\n{diff}\n")) }
    }

    /// A shared config fixes its bundles' names, and homes go by name.
    fn warn_of_a_shared_home(&self, proposal: &Proposal) -> Result<()> {
        let Bundle::Locked(locked, pin) = &proposal.change.bundle else { return Ok(()) };
        let installed = Names::new(self.places).get(&pin.name)?;
        if installed.is_some_and(|binding| binding.digest != pin.digest) {
            let (name, server) = (&pin.name, locked.lock.server.label());
            output::warning(format_args!("another bundle is installed as `{name}`, and {server} can share its home"));
        }
        Ok(())
    }

    /// Installs the bundle by its digest, starts it as the entry would, and has any unsigned definition approved.
    fn prove(&self, file: &ConfigFile, proposal: &Proposal) -> Result<Option<Opened>> {
        let bundle = proposal.sealed.as_ref().map(|sealed| self.sealing.store(sealed)).transpose()?;
        let entry = &file.config.entries()[proposal.change.index];
        let trial = Trial::run(file, entry, &proposal.command_line().args)?;
        if let Some(difference) = trial.difference(entry) {
            self.options.show(&difference)?;
            if !self.options.confirm("Approve them?")? {
                return Err(Error::other("its definitions were not approved"));
            }
        }
        trial.approve().map(|()| bundle)
    }

    /// The config is written last, so that all it depends on is in place whenever this is cut short.
    fn commit(
        &mut self,
        file: &ConfigFile,
        proven: &[(Proposal, Option<Opened>)],
        failed: &[Sha256],
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        if proven.is_empty() {
            return self.record_trials(file, proven, failed);
        }
        file.check_unchanged()?;
        for (proposal, bundle) in proven {
            if let Some((sealed, bundle)) = proposal.sealed.as_ref().zip(bundle.as_ref()) {
                self.keep(file, proposal, sealed, bundle)?;
                self.copy_earlier_state(proposal, sealed)?;
            }
        }
        self.record_trials(file, proven, failed)?;
        let mut after = file.clone();
        after.config = rewritten(file, proven.iter().map(|(proposal, _)| proposal))?;
        write_undoably(&mut self.record, file, &after.config)?;
        for (proposal, _) in proven {
            let index = proposal.change.index;
            outcomes.insert(index, outcome_of_sealed(&after, &after.config.entries()[index], proposal.headline()));
        }
        Ok(())
    }

    /// A pin that the config had already is accepted only if no entry failed with it, so that those are tried again.
    fn record_trials(
        &mut self,
        file: &ConfigFile,
        proven: &[(Proposal, Option<Opened>)],
        failed: &[Sha256],
    ) -> Result<()> {
        let mut adopted = self.record.about(file);
        adopted.pins.extend(proven.iter().filter_map(|(proposal, _)| proposal.locked_digest()));
        adopted.pins.retain(|digest| !failed.contains(digest));
        if adopted == self.record.about(file) { Ok(()) } else { self.record.set(adopted) }
    }

    /// Writes the spec and the lock where they belong, and takes the name unless something else has it.
    fn keep(&self, file: &ConfigFile, proposal: &Proposal, sealed: &Sealed, bundle: &Opened) -> Result<()> {
        let name = &sealed.pin.name;
        if file.is_shared && matches!(proposal.change.bundle, Bundle::Unresolved(_)) {
            sealed.locked.save_in(&file.spec_folder(name))?;
        }
        let names = Names::new(self.places);
        if names.get(name)?.is_none_or(|binding| self.record.about(file).pins.contains(&binding.digest)) {
            sealed.locked.save_in(&kept_folder(self.places, name))?;
            sealed.locked.save_in(&history_folder(self.places, name, sealed.pin.digest))?;
            names.bind(&bundle.image, None)?;
        }
        Ok(())
    }

    fn copy_earlier_state(&self, proposal: &Proposal, sealed: &Sealed) -> Result<()> {
        let mut grants = proposal.change.words.grants();
        let instance: Option<Name> = grants.find(|(kind, _)| *kind == Flag::INSTANCE).and_then(|it| it.1.parse().ok());
        for file in &proposal.change.earlier_state {
            let state = State::new(self.places, &sealed.pin.name, instance.as_ref());
            let home = state.ensure_home(open_trusted(self.places, &sealed.pin)?.signers())?;
            match file.copy_to(&home) {
                Ok(copy) => output::note(format_args!("copied {} to {}", file.path.display(), copy.display())),
                Err(why) => output::warning(format_args!("{} is not copied: {}", file.path.display(), why.summary())),
            }
        }
        Ok(())
    }

    /// A config whose entries were sealed by hand is looked after too, by `gc` and `update`.
    fn remember(&mut self, file: &ConfigFile) -> Result<()> {
        if self.options.dry_run || needed_digests(file)?.is_empty() {
            return Ok(());
        }
        write_undoably(&mut self.record, file, &file.config)
    }
}

fn rewritten<'a>(file: &ConfigFile, proposals: impl Iterator<Item = &'a Proposal>) -> Result<Config> {
    file.config.rewrite(&proposals.map(|proposal| (proposal.change.index, proposal.command_line())).collect::<Vec<_>>())
}

/// Says why in full now, and in short in the table.
fn fail(file: &ConfigFile, change: &Change, error: &Error, outcomes: &mut Outcomes) {
    output::error(&error.clone().context(format!("`{}` is left as it was", file.config.entries()[change.index].name)));
    let outcome = match change.bundle {
        Bundle::Unresolved(_) => Outcome::Failed(error.message().to_owned()),
        Bundle::Locked(..) | Bundle::Installed(_) => Outcome::Unavailable(error.clone()),
    };
    outcomes.insert(change.index, outcome);
}
