//! Refusing packages that are known to be malicious, before any of their code runs.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use sealcask_manifests::{Error, Purl, Result};
use sealcask_places::Places;
use sealcask_sources::{Progress, Sources};

use super::matching;
use super::mirror::Mirror;
use super::record::{Ecosystem, is_malicious};

const NOT_CHECKED: &str = "not checked for malicious packages";

/// Asks the mirror at most once for each ecosystem, and not again once it has failed.
#[derive(Default)]
pub struct Screen(RefCell<BTreeMap<Ecosystem, Result<()>>>);

impl Screen {
    pub fn check(
        &self,
        packages: &BTreeSet<&Purl>,
        places: &Places,
        sources: &Sources,
        progress: &dyn Progress,
    ) -> Result<()> {
        let (ecosystems, mut asked) =
            (BTreeSet::from_iter(packages.iter().filter_map(|it| Ecosystem::of(it))), self.0.borrow_mut());
        if ecosystems.is_empty() {
            return Ok(());
        }
        let mirror = Mirror::of_this_user(places)?;
        for ecosystem in &ecosystems {
            let is_silent = |error: &&Error| error.evidence().next().is_some();
            let silence = asked.values().filter_map(|outcome| outcome.as_ref().err()).find(is_silent).cloned();
            asked
                .entry(*ecosystem)
                .or_insert_with(|| silence.map_or_else(|| mirror.freshen(*ecosystem, progress), Err));
        }
        let mut selection = mirror.database.select(packages);
        let failure = ecosystems.iter().find_map(|ecosystem| asked[ecosystem].as_ref().err());
        match (failure, selection.flaws.first()) {
            (Some(error), None) => progress.warning(&format!(
                "not checked against today's list of malicious packages, but an earlier one: {}",
                error.summary()
            )),
            (Some(error), Some(_)) => progress.warning(&format!("{NOT_CHECKED}: {}", error.summary())),
            (None, Some(flaw)) => progress.warning(&format!("{NOT_CHECKED}: {flaw}")),
            (None, None) => {}
        }
        selection.advisories.retain(|_, advisory| is_malicious(advisory));
        let findings = matching::find(sources, packages, &selection.advisories)?;
        let Some(first) = findings.first() else { return Ok(()) };
        let error = Error::refused(format!("{} is known to be malicious", first.package.label()));
        let error = findings.iter().fold(error, |error, finding| error.with("advisory", finding.sentence()));
        Err(error.help("choose another release, or keep that one out with `constraints` in the spec"))
    }
}
