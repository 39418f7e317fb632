//! From bundles to a report.

use std::collections::BTreeSet;

use sealcask_host::Opened;
use sealcask_manifests::{Manifest, Purl, Result, shell};
use sealcask_sources::Sources;

use crate::advisories::{self, Database, Ecosystem};
use crate::finding::{Finding, Kind, Part};
use crate::metadata::{self, Licences};
use crate::report::{Report, Unchecked};
use crate::{Accepted, code};

pub struct Scanner<'a> {
    pub sources: &'a Sources,
    pub database: &'a Database,
    pub parts: BTreeSet<Part>,
    pub allowed_licences: &'a [String],
    pub accepted: &'a Accepted,
}

impl Scanner<'_> {
    pub fn scan(&self, bundle: &Opened) -> Result<Report> {
        let (manifest, licences) = (bundle.image.manifest(), Licences::new(self.allowed_licences)?);
        let mut report = Report::new(&self.parts, [&bundle.image]);
        let mut findings = self.advisories(&packages_of(manifest).collect(), &mut report)?;
        if self.parts.contains(&Part::OwnCode) || self.parts.contains(&Part::DependencyCode) {
            let (found, unread) = code::read(self.sources, bundle, &self.parts)?;
            findings.extend(found);
            report.unchecked.extend(unread);
        }
        if self.parts.contains(&Part::Licences) {
            findings.extend(licences.findings(manifest));
        }
        for (package, state) in metadata::provenance(manifest) {
            if state != "verified" && self.parts.contains(&Part::Provenance) {
                findings.push(Finding::new(
                    Kind::NoProvenance,
                    Part::Provenance,
                    package,
                    format!("its provenance is {state}"),
                ));
            }
            *report.provenance.entry(state).or_default() += 1;
        }
        Ok(report.with(findings, self.accepted))
    }

    /// Advisories alone, each with the command that revokes its package.
    pub fn scan_installed(&self, bundles: &[Opened]) -> Result<Report> {
        let manifests = Vec::from_iter(bundles.iter().map(|bundle| bundle.image.manifest()));
        let mut report = Report::new(&self.parts, bundles.iter().map(|bundle| &bundle.image));
        let mut findings = Vec::new();
        for hit in self.advisories(&manifests.iter().flat_map(|it| packages_of(it)).collect(), &mut report)? {
            let Purl { ecosystem, name, version } = &hit.package;
            let range = format!("{ecosystem}:{name}{}{version}", if ecosystem == "pypi" { "==" } else { "@" });
            let revoke = Some(format!("sealcask trust revoke {}", shell::word(range)));
            let holders = manifests.iter().filter(|manifest| packages_of(manifest).any(|held| *held == hit.package));
            for name in BTreeSet::from_iter(holders.map(|manifest| &manifest.name)) {
                findings.push(Finding { bundle: Some(name.clone()), revoke: revoke.clone(), ..hit.clone() });
            }
        }
        Ok(report.with(findings, self.accepted))
    }

    fn advisories(&self, packages: &BTreeSet<&Purl>, report: &mut Report) -> Result<Vec<Finding>> {
        if !self.parts.contains(&Part::Advisories) {
            return Ok(Vec::new());
        }
        let selection = self.database.select(packages);
        report
            .unchecked
            .extend(selection.flaws.into_iter().map(|message| Unchecked { part: Part::Advisories, message }));
        report.not_covered =
            packages.iter().filter(|package| Ecosystem::of(package).is_none()).map(|it| it.label()).collect();
        report.packages = packages.len() - report.not_covered.len();
        advisories::find(self.sources, packages, &selection.advisories)
    }
}

fn packages_of(manifest: &Manifest) -> impl Iterator<Item = &Purl> {
    manifest.packages.iter().map(|package| &package.purl).chain([&manifest.server])
}
