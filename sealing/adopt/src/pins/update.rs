//! Locking or pulling a bundle again, showing what changed, and moving its pins.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use sealcask_host::{BundleRef, Host, Opened, Pin};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, Name, Result, Sha256};
use sealcask_review::{ChangeKind, Diff, Snapshot};
use sealcask_sealer::{Built, Dialogue, KeptSpecs, LocalSource, Locked, Project, Sealer, SourceChange, anywhere};
use sealcask_verifier::Image;

use super::moved::{Move, Status};
use super::pinning::Pinning;
use super::subject::{self, Origin, Subject};
use super::{hold, local};
use crate::Additions;
use crate::jobs::{Outcomes, carry_on};
use crate::record::Record;

pub struct UpdateOptions {
    /// With none, it is every bundle.
    pub name: Option<Name>,
    /// Takes the version and the `before` out of the spec, or goes to the highest version tag.
    pub latest: bool,
    pub dry_run: bool,
    /// The user's word for changes that the server could have made to its own source.
    pub accept_changes: bool,
    pub additions: Additions,
}

/// What a subject could move to.
enum Candidate {
    Built(Built, Box<Locked>),
    /// With its reference.
    Pulled(Opened, String),
    /// The bundle that it has. Only configs that lag behind it move.
    Current(Opened),
}

struct Updater<'a> {
    sealer: &'a Sealer,
    host: &'a Host,
    dialogue: &'a dyn Dialogue,
    options: &'a UpdateOptions,
}

pub fn update(sealer: &Sealer, options: &UpdateOptions) -> Result<Outcomes<Move>> {
    let updater = Updater { sealer, host: sealer.host(), dialogue: &**sealer.dialogue(), options };
    let subjects = subject::find(sealer, options.name.as_ref())?;
    if subjects.is_empty() {
        updater.dialogue.note("nothing is installed that `update` could move");
    }
    let update = |subject: &Subject| updater.update(subject).map_err(|it| it.with("updating", &subject.pin.name));
    Ok(carry_on(updater.dialogue, subjects.iter().map(update)))
}

impl Updater<'_> {
    fn update(&self, subject: &Subject) -> Result<Move> {
        let (current, spec_files) = (self.host.open(&subject.pin.bundle())?, subject.spec_files());
        let (name, pinnings) = (&subject.pin.name, self.pinnings(subject, &Record::read(self.host)?)?);
        let source = LocalSource::of(self.host, &subject.pin);
        let change = source.as_ref().map_or(SourceChange::None, |source| source.change);
        let is_edited = matches!(change, SourceChange::Code | SourceChange::Any);
        let problem = is_edited.then(|| self.check_authorship(name, source.as_ref(), &pinnings)).transpose()?.flatten();
        // Its settings say where packages are looked for, and so where the user's logins go.
        if let Some(problem) = problem.filter(|_| change == SourceChange::Any && !self.options.accept_changes)
            && (self.dialogue.always_agrees()
                || !self.dialogue.confirm("Its settings have changed too. Follow them?")?)
        {
            return Err(Error::refused(problem).help("review the change, and pass `--accept-changes`"));
        }
        let candidate = match subject.origin() {
            Origin::Spec(folder) => {
                subject.check_no_edit_is_lost()?;
                self.lock_again(folder, &current.image, change)?
            }
            _ if !self.options.additions.is_empty() => {
                return Err(Error::other(format!("`{name}` was not sealed here, so nothing can be added to it"))
                    .help("ask its publisher, or seal the server yourself with `sealcask add`"));
            }
            Origin::Registry(reference) => self.pull(reference, &current.image)?,
            Origin::Unknown => None,
        };
        let candidate = candidate.unwrap_or(Candidate::Current(current));
        let (Candidate::Built(Built { image: target, .. }, _)
        | Candidate::Pulled(Opened { image: target, .. }, _)
        | Candidate::Current(Opened { image: target, .. })) = &candidate;
        let pinned = pinnings.iter().flat_map(Pinning::pins).map(|pin| pin.digest);
        let outcome = |status| Move::new(status, subject.pin.digest, target, &pinnings);
        let left_behind: BTreeSet<Sha256> =
            pinned.chain([subject.pin.digest]).filter(|it| *it != target.digest()).collect();
        if left_behind.is_empty() {
            return self.report_no_change(subject, target).map(|()| outcome(Status::Unchanged));
        }
        let mut is_wider = false;
        for digest in left_behind {
            // A config may lag so far behind that its bundle is gone.
            let Ok(old) = self.host.open(&subject.pin.with_digest(digest).bundle()) else { continue };
            let diff = diff(&old.image, target);
            // The files may have changed since they were looked at, and those that choose the packages are not packed.
            let may_be_its_own = [ChangeKind::Files, ChangeKind::Packages].iter().any(|it| diff.kinds().contains(it));
            if may_be_its_own && matches!(candidate, Candidate::Built(..)) {
                self.check_authorship(name, source.as_ref(), &pinnings)?;
            }
            is_wider |= diff.kinds().contains(&ChangeKind::Permissions);
            self.dialogue.show(&diff.to_text())?;
            if diff.kinds().contains(&ChangeKind::Provenance) {
                self.dialogue.warning(&format!(
                    "a package of the new `{name}` has lost its provenance, or has another publisher"
                ));
            }
            if diff.kinds().contains(&ChangeKind::Needs) {
                self.dialogue.warning(&format!("the new `{name}` has other needs; `sealcask add` asks for them again"));
            }
        }
        for pinning in &pinnings {
            pinning
                .paths()
                .iter()
                .for_each(|path| self.dialogue.note(&format!("it is pinned in {}", pinning.file.shorten(path))));
        }
        if is_wider {
            self.dialogue.warning(&format!("the new `{name}` has wider permissions"));
        }
        if let Some(folder) =
            subject.beside.first().filter(|_| is_wider && self.dialogue.always_agrees() && !self.options.dry_run)
        {
            return Err(Error::refused("a checkout's spec asks for more than before, which `--yes` does not accept")
                .in_file(folder)
                .help("run the command without `--yes`, and answer the question"));
        }
        if self.options.dry_run || !self.dialogue.confirm(&format!("Update `{name}`?"))? {
            let status = if self.options.dry_run { Status::Planned } else { Status::Declined };
            return self.dialogue.show(&format!("{name} is left as it was")).map(|()| outcome(status));
        }
        self.switch(subject, &candidate, &|| {
            subject.check_name_unmoved(self.host)?;
            if subject.spec_files() == spec_files {
                return Ok(());
            }
            Err(Error::other(format!("the spec or the lock of `{name}` was edited meanwhile, so nothing is updated"))
                .help("run the command again"))
        })?;
        Ok(outcome(Status::Moved))
    }

    /// A server that can write to its source could make its own next version, so only a person takes that up.
    fn check_authorship(
        &self,
        name: &Name,
        source: Option<&LocalSource>,
        pinnings: &[Pinning],
    ) -> Result<Option<String>> {
        let Some(path) = source.map(|source| local::exposure(self.host, name, source, pinnings)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        let problem = format!(
            "the source of `{name}` or its packages have changed, and the server itself could write to {}",
            path.display()
        );
        if self.dialogue.always_agrees() && !self.options.accept_changes && !self.options.dry_run {
            return Err(Error::refused(problem).help(format!(
                "review the change; then run `sealcask update {name}` and answer its question, or pass `--accept-changes`"
            )));
        }
        self.dialogue.warning(&problem);
        Ok(Some(problem))
    }

    /// Nothing moves until every entry has started with the new bundle.
    fn switch(&self, subject: &Subject, candidate: &Candidate, check_unchanged: &dyn Fn() -> Result<()>) -> Result<()> {
        check_unchanged()?;
        let Opened { image, source: _spared_by_gc } = &self.store(candidate)?;
        // Clients rewrite their configs, so they are read afresh after each wait.
        for pinning in self.pinnings(subject, &Record::read(self.host)?)? {
            pinning.prove(self.host, image.manifest(), image.digest(), self.dialogue)?;
        }
        let locked = if let Candidate::Built(_, locked) = candidate { Some(&**locked) } else { None };
        Record::edit(self.host, |record| {
            let move_configs = |record: &mut Record| {
                check_unchanged()?;
                let pinnings = self.pinnings(subject, record)?;
                subject.replace_specs_beside(self.host, locked)?;
                pinnings.iter().try_for_each(|pinning| pinning.write(record, image.digest(), self.dialogue))
            };
            let Some(binding) = &subject.binding else {
                let kept = KeptSpecs::of(self.host, &subject.pin.name).of_bundle(image.digest());
                return locked.map_or(Ok(()), |locked| locked.save_in(&kept)).and_then(|()| move_configs(record));
            };
            let origin =
                if let Candidate::Pulled(_, reference) = candidate { Some(reference) } else { binding.origin.as_ref() };
            self.sealer.commit(image, locked, origin.cloned(), || move_configs(record).map(|()| true))
        })?;
        self.dialogue.show(&format!("updated to {} as {}", one_line(&image.manifest().server.label()), Pin::of(image)))
    }

    fn lock_again(&self, folder: &Path, current: &Image, change: SourceChange) -> Result<Option<Candidate>> {
        self.sealer.check_possible()?;
        let project = Project::open(folder)?;
        let (folder, earlier) = (project.base_folder(), project.read_lock()?);
        let mut spec = hold::lifted(&project.spec).filter(|_| self.options.latest).unwrap_or(project.spec);
        self.options.additions.add_to(&mut spec);
        self.host.policies()?.ceiling(Some(&spec.name)).check_shell(spec.shell)?;
        // An edit or an addition is taken up by itself, so that it brings no other change along.
        let keeps_pins = matches!(change, SourceChange::Code | SourceChange::Any) || !self.options.additions.is_empty();
        let lock = match earlier.as_ref().filter(|_| keeps_pins && !self.options.latest) {
            Some(earlier) if change == SourceChange::Code => self.sealer.lock_alike(&spec, &folder, earlier)?,
            earlier => self.sealer.lock(&spec, &folder, earlier)?,
        };
        earlier
            .map_or(Ok(()), |earlier| self.sealer.sources()?.check_same_publisher(&spec, &folder, &earlier, &lock))?;
        let locked = Locked { spec, lock, folder };
        let built = self.sealer.build_for_this_host(&locked)?;
        if !diff(current, &built.image).is_empty() {
            return Ok(Some(Candidate::Built(built, Box::new(locked))));
        }
        if !self.options.dry_run {
            self.sealer.record_source(&built.image, &Pin::of(current))?;
        }
        Ok(None)
    }

    /// What the registry offers is verified before any of it is shown.
    fn pull(&self, reference: &str, current: &Image) -> Result<Option<Candidate>> {
        let later = if self.options.latest { later_version(self.sealer, reference)? } else { None };
        let reference = later.unwrap_or_else(|| reference.to_owned());
        let bundle = open_offered(self.sealer, &reference, current)?;
        self.sealer.screen_bundle(bundle.image.manifest())?;
        let (is_new, pulled) = (bundle.image.digest() != current.digest(), Candidate::Pulled(bundle, reference));
        // The same bundle may have been signed again, by a new key or to renew its age.
        if !is_new && !self.options.dry_run {
            self.store(&pulled)?;
        }
        Ok(is_new.then_some(pulled))
    }

    fn store(&self, candidate: &Candidate) -> Result<Opened> {
        match candidate {
            Candidate::Built(built, _) => self.sealer.store_own(built),
            Candidate::Current(bundle) => Ok(bundle.clone()),
            Candidate::Pulled(bundle, _) => {
                let stored = self.host.store().install(&bundle.trust(&self.host.policies()?)?, &*bundle.source)?;
                Ok(Opened { image: bundle.image.clone(), source: Arc::new(stored) })
            }
        }
    }

    fn pinnings(&self, subject: &Subject, record: &Record) -> Result<Vec<Pinning>> {
        subject.pinnings(record, |pin| subject.is_followed_by(self.host, pin))
    }

    fn report_no_change(&self, subject: &Subject, image: &Image) -> Result<()> {
        let (name, version) = (&subject.pin.name, one_line(&image.manifest().version));
        match subject.origin() {
            Origin::Unknown if self.options.name.is_some() => Err(Error::other(format!(
                "`{name}` was installed from a file, so there is nowhere to look for a newer one"
            ))
            .help("install the newer file, and run this again to move the configs to it")),
            Origin::Unknown => self.dialogue.show(&format!("{name} {version} was installed from a file")),
            Origin::Spec(folder) if !self.options.latest && hold::lifted(&Project::open(folder)?.spec).is_some() => {
                self.dialogue.show(&format!(
                    "{name} {version} is as new as the version or date in its spec allows; \
                     `sealcask update {name} --latest` lifts that"
                ))
            }
            Origin::Registry(reference)
                if !self.options.latest
                    && let Ok(Some(later)) = later_version(self.sealer, reference) =>
            {
                self.dialogue.show(&format!(
                    "{name} {version} is what its tag names; `sealcask update {name} --latest` goes to {later}"
                ))
            }
            _ => self.dialogue.show(&format!("{name} {version} is up to date")),
        }
    }
}

/// The reference of the highest version tag, if that is not this one's.
pub(super) fn later_version(sealer: &Sealer, reference: &str) -> Result<Option<String>> {
    let repository = anywhere::connect(&reference.parse()?, sealcask_registry::Access::Read, sealer.dialogue())?;
    Ok(repository.later_version()?.map(|later| later.to_string()))
}

/// The bundle at `reference`, if `install` would take it in place of `current`.
pub(super) fn open_offered(sealer: &Sealer, reference: &str, current: &Image) -> Result<Opened> {
    let offered = anywhere::open(&BundleRef::Registry(reference.to_owned()), None, sealer.dialogue())?;
    if offered.image.digest() == current.digest() {
        return Ok(offered);
    }
    let trusted = offered.trust(&sealer.host().policies()?)?;
    let (name, expected) = (&trusted.manifest().name, &current.manifest().name);
    if name != expected {
        return Err(
            Error::refused(format!("the registry offers `{name}` in place of `{expected}`")).with("origin", reference)
        );
    }
    sealer.host().names().check_no_downgrade(trusted.manifest()).map(|()| offered)
}

fn diff(old: &Image, new: &Image) -> Diff {
    sealcask_review::diff(&Snapshot::from(old.manifest()), &Snapshot::from(new.manifest()))
}
