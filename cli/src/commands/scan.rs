//! `sealcask scan`

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use sealcask_host::{BundleRef, Host, Opened};
use sealcask_manifests::{Error, Result, Span};
use sealcask_scan::{Accepted, Database, Gate, Kind, Mirror, Part, Scanner, Severity};
use sealcask_sealer::anywhere;
use serde_json::json;

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
#[command(group(ArgGroup::new("job").required(true).multiple(true).args(["bundle", "installed", "update"])))]
#[command(group(ArgGroup::new("subject").args(["bundle", "installed"])))]
#[command(
    after_help = "SEALCASK_ADVISORIES names a mirror's address, or a folder, in the place of OSV's own database."
)]
pub(crate) struct ScanArgs {
    /// A file, an installed NAME or NAME@sha256:DIGEST, or an oci:// reference
    bundle: Option<BundleRef>,
    /// Say which installed servers an advisory hits, and how to revoke the package
    #[arg(long, conflicts_with_all = ["only", "allow_licence"])]
    installed: bool,
    /// Fetch the advisories first
    #[arg(long, conflicts_with = "db")]
    update: bool,
    /// OSV advisories to use, in place of those that --update fetched
    #[arg(long, value_name = "ZIP|FOLDER")]
    db: Option<PathBuf>,
    /// A database is old if its newest advisory is older [default: 7d]
    #[arg(long, value_name = "TIME")]
    max_age: Option<Span>,
    /// Exit 113 on a finding of these kinds, or if they could not be checked
    #[arg(long, value_name = "KINDS", value_delimiter = ',', requires = "subject")]
    fail_on: Vec<Kind>,
    /// The least severity at which `vulnerable` fails
    #[arg(long, value_name = "LEVEL", default_value_t = Severity::Low, ignore_case = true)]
    min_severity: Severity,
    /// A licence that is allowed, by its SPDX id [default: those that the OSI or the FSF approves]
    #[arg(long, alias = "allow-license", value_name = "IDS", value_delimiter = ',')]
    allow_licence: Vec<String>,
    /// Do only these parts [default: advisories and code, and what the other flags need]
    #[arg(long, value_name = "PARTS", value_delimiter = ',')]
    only: Vec<Part>,
    /// The findings that are accepted [default: sealcask-accepted.toml here]
    #[arg(long, value_name = "FILE")]
    accepted: Option<PathBuf>,
    /// Report as SARIF 2.1.0
    #[arg(long, conflicts_with = "json", requires = "subject")]
    sarif: bool,
}

impl ScanArgs {
    pub(super) fn run(self) -> Result<()> {
        let (sealer, parts, accepted) =
            (Terminal::default().sealer(false)?, self.parts()?, Accepted::read(self.accepted.as_deref())?);
        let (places, dialogue) = (sealer.host().places(), sealer.dialogue());
        if self.update {
            dialogue.set_working(true);
            let outcome = Mirror::of_this_user(places).and_then(|mirror| mirror.update(&**dialogue));
            dialogue.set_working(false);
            outcome?;
        }
        let mut database = match &self.db {
            Some(path) => Database::at(path, places),
            None => Mirror::of_this_user(places)?.database,
        };
        database.max_age = self.max_age.unwrap_or(database.max_age);
        let scanner = Scanner {
            sources: sealer.sources()?,
            database: &database,
            parts,
            allowed_licences: &self.allow_licence,
            accepted: &accepted,
        };
        let report = match &self.bundle {
            Some(bundle) => scanner.scan(&anywhere::open(bundle, None, dialogue)?)?,
            None if self.installed => scanner.scan_installed(&installed(sealer.host())?)?,
            None => return describe(&database),
        };
        let gate = Gate { kinds: &self.fail_on, floor: self.min_severity };
        match (self.sarif, output::is_json()) {
            (true, _) => output::report_json(&report.to_sarif(&gate)),
            (_, true) => output::report_json(&report),
            _ => output::report(report.to_text()),
        }?;
        gate.check(&report)
    }

    fn parts(&self) -> Result<BTreeSet<Part>> {
        let parts: BTreeSet<Part> = match self.only.as_slice() {
            _ if self.installed => [Part::Advisories].into(),
            [] => {
                let asked = self.fail_on.iter().flat_map(|kind| kind.parts()).copied();
                let licences = (!self.allow_licence.is_empty()).then_some(Part::Licences);
                asked.chain(licences).chain([Part::Advisories, Part::OwnCode, Part::DependencyCode]).collect()
            }
            only => only.iter().copied().collect(),
        };
        match self.fail_on.iter().find(|kind| !kind.parts().iter().any(|part| parts.contains(part))) {
            Some(kind) => Err(Error::usage(format!(
                "`--fail-on {kind}` could never fail, since this scan does not look for that"
            ))
            .help("leave out `--only` or `--installed`")),
            None => Ok(parts),
        }
    }
}

/// What each name stands for, and what the configs still pin.
fn installed(host: &Host) -> Result<Vec<Opened>> {
    let named = host.names().all()?.into_iter().map(|(_, binding)| binding.digest);
    let digests = BTreeSet::from_iter(named)
        .union(&(&sealcask_adopt::pinned_digests(host)? & &host.store().digests()?))
        .copied()
        .collect::<Vec<_>>();
    let bundles = digests
        .into_iter()
        .map(|digest| host.open_stored(digest).map(|it| ((it.image.manifest().name.clone(), digest), it)));
    Ok(bundles.collect::<Result<BTreeMap<_, _>>>()?.into_values().collect())
}

fn describe(database: &Database) -> Result<()> {
    let (flaws, place) = (database.flaws(), database.path.display().to_string());
    if !database.path.exists() {
        return Err(Error::other(flaws.join("; ")).help("check SEALCASK_ADVISORIES"));
    }
    flaws.iter().for_each(output::warning);
    output::note(format_args!("The advisories are in {place}"));
    output::data(&json!({"database": place, "flaws": flaws}))
}
