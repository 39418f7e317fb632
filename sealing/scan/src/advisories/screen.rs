//! Refusing packages that are known to be malicious, before any of their code runs.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::{Mutex, MutexGuard};
use sealcask_manifests::{Error, Purl, Result};
use sealcask_places::Places;
use sealcask_sources::{Progress, Sources};

use super::matching;
use super::mirror::Mirror;
use super::record::{Ecosystem, is_malicious};

const EVIDENCE: &str = "advisory";
const NOT_CHECKED: &str = "not checked for malicious packages";

/// For one command. It asks the mirror once for each ecosystem, and looks each package up once.
#[derive(Default)]
pub struct Screen(Mutex<State>);

#[derive(Default)]
struct State {
    is_stood_down: bool,
    /// Whether the mirror has that ecosystem.
    asked: BTreeMap<Ecosystem, bool>,
    /// Once it has failed, it is not waited for again.
    failure: Option<Error>,
    passed: BTreeSet<Purl>,
}

impl Screen {
    /// Building a lock chooses nothing, and gives the same on any day and with no network.
    pub fn stand_down(&self) {
        self.state().is_stood_down = true;
    }

    pub fn check(
        &self,
        mut packages: BTreeSet<&Purl>,
        places: &Places,
        sources: &Sources,
        progress: &dyn Progress,
    ) -> Result<()> {
        let mut state = self.state();
        packages.retain(|package| !state.passed.contains(package));
        let ecosystems = BTreeSet::from_iter(packages.iter().filter_map(|package| Ecosystem::of(package)));
        if ecosystems.is_empty() || state.is_stood_down {
            return Ok(());
        }
        let mirror = Mirror::of_this_user(places)?;
        let failure = ecosystems.into_iter().filter_map(|it| state.freshen(&mirror, it, progress).err()).last();
        let mut selection = mirror.database.select(&packages);
        let warning = match (failure.map(|error| error.summary()), selection.flaws.first()) {
            (Some(cause), None) => {
                Some(format!("not checked against today's list of malicious packages, but an earlier one: {cause}"))
            }
            (cause, flaw) => cause.as_ref().or(flaw).map(|cause| format!("{NOT_CHECKED}: {cause}")),
        };
        warning.iter().for_each(|warning| progress.warning(warning));
        selection.advisories.retain(|_, advisory| is_malicious(advisory));
        let findings = matching::find(sources, &packages, &selection.advisories)?;
        let Some(first) = findings.first() else {
            state.passed.extend(packages.into_iter().cloned());
            return Ok(());
        };
        let error = Error::refused(format!("{} is known to be malicious", first.package.label()));
        let error = findings.iter().fold(error, |error, finding| error.with(EVIDENCE, finding.sentence()));
        Err(error.help("choose another release, or keep that one out with `constraints` in the spec"))
    }

    pub fn has_refused(error: &Error) -> bool {
        error.evidence().any(|(label, _)| label == EVIDENCE)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl State {
    fn freshen(&mut self, mirror: &Mirror, ecosystem: Ecosystem, progress: &dyn Progress) -> Result<()> {
        if !self.asked.contains_key(&ecosystem) {
            let outcome = self.failure.clone().map_or_else(|| mirror.freshen(ecosystem, progress), Err);
            let has_it = outcome.inspect_err(|error| self.failure = Some(error.clone()))?;
            self.asked.insert(ecosystem, has_it);
        }
        self.asked[&ecosystem]
            .then_some(())
            .ok_or_else(|| Error::other(format!("the mirror has no advisories for {ecosystem}")))
    }
}
