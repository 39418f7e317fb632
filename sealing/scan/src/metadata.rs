//! Findings that the manifest alone gives: licences and provenance.

use std::collections::BTreeMap;

use sealcask_manifests::{Error, Layer, Manifest, Package, Provenance, Purl, Result};
use spdx::{Expression, LicenseReq, Licensee, ParseMode};

use crate::advisories::Ecosystem;
use crate::finding::{Finding, Kind, Part};

/// With none named, it allows what the OSI has approved or the FSF calls free.
pub(crate) struct Licences<'a> {
    named: &'a [String],
    licensees: Vec<Licensee>,
}

impl<'a> Licences<'a> {
    pub(crate) fn new(named: &'a [String]) -> Result<Self> {
        if named.iter().any(|name| name.trim().is_empty()) {
            return Err(Error::usage("an allowed licence has no name").help("write them as in `MIT,Apache-2.0`"));
        }
        Ok(Self {
            named,
            licensees: named.iter().filter_map(|name| Licensee::parse_mode(name.trim(), ParseMode::LAX).ok()).collect(),
        })
    }

    /// The project's own files need no licence from their author.
    pub(crate) fn findings(&self, manifest: &Manifest) -> Vec<Finding> {
        let is_own = |package: &Package| package.purl == manifest.server && package.hash.is_none();
        let finding = |package: &Package| {
            let message = package
                .license
                .as_ref()
                .map_or("it states no licence".to_owned(), |it| format!("its licence is `{it:.200}`"));
            Finding::new(Kind::Licence, Part::Licences, &package.purl, message)
        };
        let is_allowed = |package: &Package| package.license.as_ref().is_some_and(|licence| self.allows(licence));
        of_the_app(manifest).filter(|package| !is_own(package) && !is_allowed(package)).map(finding).collect()
    }

    fn allows(&self, licence: &str) -> bool {
        let is_met = |needed: &LicenseReq| match self.named {
            [] => needed.license.id().is_some_and(|id| id.is_osi_approved() || id.is_fsf_free_libre()),
            _ => self.licensees.iter().any(|licensee| licensee.satisfies(needed)),
        };
        // Python's classifiers say "MIT License".
        let spellings = [licence, licence.trim_end_matches(" License")];
        self.named.iter().any(|name| name.trim().eq_ignore_ascii_case(licence))
            || spellings
                .iter()
                .any(|text| Expression::parse_mode(text, ParseMode::LAX).is_ok_and(|it| it.evaluate(is_met)))
    }
}

/// What lies in another's archive, or in the project, is not a registry's to attest.
pub(crate) fn provenance(manifest: &Manifest) -> Vec<(&Purl, String)> {
    let known = manifest.provenance();
    let fetched = of_the_app(manifest).filter(|package| package.hash.is_some() || known.contains_key(&package.purl));
    fetched.map(|package| (&package.purl, Provenance::state(known.get(&package.purl)))).collect()
}

fn of_the_app(manifest: &Manifest) -> impl Iterator<Item = &Package> {
    let is_listed =
        |it: &&Package| it.layer == Layer::App && (Ecosystem::of(&it.purl).is_some() || it.purl == manifest.server);
    let once: BTreeMap<&Purl, &Package> = manifest.packages.iter().filter(is_listed).map(|it| (&it.purl, it)).collect();
    once.into_values()
}
