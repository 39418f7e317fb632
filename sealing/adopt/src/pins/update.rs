//! `update`

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use sealcask_bundle::{Names, Store};
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, Name, Result, Sha256};
use sealcask_places::Places;
use sealcask_review::{ChangeKind, Diff, Snapshot};
use sealcask_verifier::Image;

use super::super::carry_on;
use super::super::record::Record;
use super::super::specs::{Locked, Workshop, base_folder};
use super::super::trial::Trial;
use super::hold;
use super::subject::{self, Origin, Pinning, Subject};
use crate::commands::seal::{Project, history_folder};
use crate::commands::trust::{BundleRef, Opened, load_policies, store_own};
use crate::output;

#[derive(Args)]
pub(crate) struct UpdateArgs {
    /// The bundle [default: every one]
    name: Option<Name>,
    /// Take the version and the `before` out of the spec, and so go to the latest release
    #[arg(long)]
    latest: bool,
    /// Ask nothing
    #[arg(short, long)]
    yes: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// What a subject could move to.
struct Candidate {
    bundle: Opened,
    kind: CandidateKind,
}

enum CandidateKind {
    Built {
        locked: Box<Locked>,
        cask: std::path::PathBuf,
    },
    Pulled,
    /// The bundle that it has. Only configs that lag behind it move.
    Current,
}

struct Updater<'a> {
    options: &'a UpdateArgs,
    places: &'a Places,
    workshop: Workshop<'a>,
    record: Record,
}

impl UpdateArgs {
    pub(in crate::commands::adopt) fn run(self) -> Result<ExitCode> {
        let places = Places::from_env()?;
        let record = Record::lock(&places)?;
        let subjects = subject::find(&places, &record, self.name.as_ref())?;
        if subjects.is_empty() {
            output::note("nothing is installed");
        }
        let mut updater = Updater { options: &self, places: &places, workshop: Workshop::new(&places), record };
        let update =
            |subject: &Subject| updater.update(subject).map_err(|error| error.with("updating", &subject.pin.name));
        Ok(carry_on(subjects.iter().map(update)))
    }

    fn confirm(&self, question: &str) -> Result<bool> {
        if self.yes { Ok(true) } else { output::confirm(question) }
    }
}

impl Updater<'_> {
    fn update(&mut self, subject: &Subject) -> Result<()> {
        let current = subject.pin.bundle().open()?;
        let candidate = match subject.origin() {
            Origin::Spec(folder) => {
                subject.check_no_edit_is_lost()?;
                self.lock_again(folder, &current.image)?
            }
            Origin::Registry(reference) => self.pull(reference, &current.image)?,
            Origin::Unknown => None,
        };
        let candidate = candidate.unwrap_or(Candidate { bundle: current, kind: CandidateKind::Current });
        let target = &candidate.bundle.image;
        let pinnings = subject.pinnings(&self.record)?;
        let pinned = pinnings.iter().flat_map(|pinning| &pinning.entries).map(|(_, pin)| pin.digest);
        let left_behind: BTreeSet<Sha256> =
            pinned.chain([subject.pin.digest]).filter(|it| *it != target.digest()).collect();
        if left_behind.is_empty() {
            return self.report_no_change(subject, target);
        }
        let mut is_wider = false;
        for digest in left_behind {
            let diff = diff(&subject.pin.with_digest(digest).bundle().open()?.image, target);
            is_wider |= diff.kinds().contains(&ChangeKind::Permissions);
            output::report(diff.to_text())?;
        }
        let name = &subject.pin.name;
        pinnings.iter().for_each(|pinning| output::note(format_args!("it is pinned in {}", pinning.file.label())));
        if is_wider {
            output::warning(format_args!("the new `{name}` has wider permissions"));
        }
        if self.options.dry_run || !self.options.confirm(&format!("Update `{name}`?"))? {
            return output::report(format_args!("{name} is left as it was"));
        }
        self.switch(subject, &candidate)
    }

    /// Nothing moves until every entry has started with the new bundle.
    fn switch(&mut self, subject: &Subject, candidate: &Candidate) -> Result<()> {
        let image = &candidate.bundle.image;
        let _spared_by_gc = self.store(candidate)?;
        // Clients rewrite their configs, so they are read afresh after each wait.
        for pinning in subject.pinnings(&self.record)? {
            self.prove(&pinning, image.digest())?;
        }
        if let CandidateKind::Built { locked, .. } = &candidate.kind {
            locked.save_in(&history_folder(self.places, &subject.pin.name, image.digest()))?;
            subject.replace_specs(self.places, Some(locked))?;
        }
        for pinning in subject.pinnings(&self.record)? {
            pinning.write(&mut self.record, image.digest())?;
        }
        if let Some(binding) = &subject.binding {
            Names::new(self.places).bind(image, binding.origin.clone())?;
        }
        let pin = subject.pin.with_digest(image.digest());
        output::report(format_args!("updated to {} as {pin}", one_line(&image.manifest().server.label())))
    }

    fn lock_again(&self, folder: &Path, current: &Image) -> Result<Option<Candidate>> {
        let project = Project::open(folder)?;
        let folder = base_folder(&project);
        let (sealer, earlier) = (self.workshop.sealer()?, project.read_lock()?);
        let spec = hold::lifted(&project.spec).filter(|_| self.options.latest).unwrap_or(project.spec);
        let lock = sealer.lock(&spec, &folder, None)?;
        earlier.map_or(Ok(()), |earlier| sealer.sources().check_same_publisher(&spec, &folder, &earlier, &lock))?;
        let locked = Locked { spec, lock, folder };
        let (_, cask) = self.workshop.build(&locked)?;
        let bundle = BundleRef::File(cask.clone()).open()?;
        let differs = !diff(current, &bundle.image).is_empty();
        Ok(differs.then(|| Candidate { bundle, kind: CandidateKind::Built { locked: Box::new(locked), cask } }))
    }

    /// What the registry offers is verified before any of it is shown.
    fn pull(&self, reference: &str, current: &Image) -> Result<Option<Candidate>> {
        let bundle = open_offered(self.places, reference, current)?;
        Ok((bundle.image.digest() != current.digest()).then_some(Candidate { bundle, kind: CandidateKind::Pulled }))
    }

    fn store(&self, candidate: &Candidate) -> Result<Opened> {
        match &candidate.kind {
            CandidateKind::Built { cask, .. } => store_own(self.places, cask),
            CandidateKind::Current => Ok(candidate.bundle.clone()),
            CandidateKind::Pulled => {
                let trusted = candidate.bundle.trust(&load_policies(self.places)?)?;
                let stored = Store::new(self.places).install(&trusted, &*candidate.bundle.source)?;
                Ok(Opened { image: candidate.bundle.image.clone(), source: std::sync::Arc::new(stored) })
            }
        }
    }

    fn prove(&self, pinning: &Pinning, digest: Sha256) -> Result<()> {
        let moved = pinning.moved_to(digest)?;
        for (index, _) in pinning.entries.iter().filter(|(_, pin)| pin.digest != digest) {
            let entry = &moved.entries()[*index];
            let args = entry.local().map(|local| local.command_line.args.as_slice()).unwrap_or_default();
            let left = |error: Error| {
                error.context(format!("`{}` fails with the new bundle, so nothing is updated", entry.name))
            };
            let trial =
                Trial::run(&pinning.file, entry, args).map_err(|error| left(error).in_file(&pinning.file.path))?;
            if let Some(difference) = trial.difference(entry) {
                output::report(difference)?;
                if !self.options.confirm("Approve them?")? {
                    return Err(Error::other("the definitions were not approved, so nothing is updated"));
                }
            }
            trial.approve()?;
        }
        Ok(())
    }

    fn report_no_change(&self, subject: &Subject, image: &Image) -> Result<()> {
        let (name, version) = (&subject.pin.name, one_line(&image.manifest().version));
        match subject.origin() {
            Origin::Unknown if self.options.name.is_some() => Err(Error::other(format!(
                "`{name}` was installed from a file, so there is nowhere to look for a newer one"
            ))
            .help("install the newer file, and run this again to move the adopted configs to it")),
            Origin::Unknown => output::report(format_args!("{name} {version} was installed from a file")),
            Origin::Spec(folder) if !self.options.latest && hold::lifted(&Project::open(folder)?.spec).is_some() => {
                output::report(format_args!(
                    "{name} {version} is as new as the version or date in its spec allows; \
                     `sealcask update {name} --latest` lifts that"
                ))
            }
            _ => output::report(format_args!("{name} {version} is up to date")),
        }
    }
}

/// The bundle at `reference`, if `install` would take it in place of `current`.
pub(super) fn open_offered(places: &Places, reference: &str, current: &Image) -> Result<Opened> {
    let offered = BundleRef::Registry(reference.to_owned()).open()?;
    if offered.image.digest() == current.digest() {
        return Ok(offered);
    }
    let trusted = offered.trust(&load_policies(places)?)?;
    let (name, expected) = (&trusted.manifest().name, &current.manifest().name);
    if name != expected {
        return Err(
            Error::refused(format!("the registry offers `{name}` in place of `{expected}`")).with("origin", reference)
        );
    }
    Names::new(places).check_no_downgrade(trusted.manifest()).map(|()| offered)
}

fn diff(old: &Image, new: &Image) -> Diff {
    sealcask_review::diff(&Snapshot::from(old.manifest()), &Snapshot::from(new.manifest()))
}
