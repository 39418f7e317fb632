//! What a scan found, as text, JSON and SARIF, and whether that passes a gate.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{Error, Lock, Name, Result, Sha256};
use sealcask_review::sarif;
use sealcask_verifier::Image;
use serde::Serialize;
use serde_json::{Value, json};

use crate::accepted::{Acceptance, Accepted};
use crate::finding::{Finding, Kind, Part, Severity};

#[derive(Default, Serialize)]
pub struct Report {
    bundles: Vec<Scanned>,
    parts: BTreeSet<Part>,
    findings: Vec<Finding>,
    accepted: Vec<AcceptedFinding>,
    pub(crate) unchecked: Vec<Unchecked>,
    /// How many packages were looked up in the advisories.
    pub(crate) packages: usize,
    /// Those of an ecosystem for which there are none.
    pub(crate) not_covered: Vec<String>,
    /// How many packages are in each state.
    pub(crate) provenance: BTreeMap<String, usize>,
}

#[derive(Serialize)]
struct Scanned {
    name: Name,
    version: String,
    digest: Sha256,
}

#[derive(Serialize)]
struct AcceptedFinding {
    #[serde(flatten)]
    finding: Finding,
    #[serde(flatten)]
    acceptance: Acceptance,
}

#[derive(Serialize)]
pub(crate) struct Unchecked {
    pub part: Part,
    pub message: String,
}

pub struct Gate<'a> {
    pub kinds: &'a [Kind],
    /// An advisory that states no severity is above any floor.
    pub floor: Severity,
}

impl Gate<'_> {
    fn stops(&self, finding: &Finding) -> bool {
        match finding.kind {
            Kind::Malicious if self.kinds.contains(&Kind::Vulnerable) => true,
            Kind::Vulnerable if finding.severity.is_some_and(|severity| severity < self.floor) => false,
            kind => self.kinds.contains(&kind),
        }
    }

    pub fn check(&self, report: &Report) -> Result<()> {
        let is_gated = |it: &&Unchecked| self.kinds.iter().any(|kind| kind.parts().contains(&it.part));
        let kinds =
            BTreeSet::from_iter(report.findings.iter().filter(|it| self.stops(it)).map(|it| it.kind.to_string()));
        if !kinds.is_empty() {
            return Err(Error::refused("there are findings that `--fail-on` names")
                .with("kinds", Vec::from_iter(kinds).join(", "))
                .help(format!(
                    "mend them, or accept each in {}, with a `reason` and a date when that `expires`",
                    Accepted::FILE_NAME
                )));
        }
        report.unchecked.iter().find(is_gated).map_or(Ok(()), |Unchecked { part, message }| {
            let error = Error::refused("what `--fail-on` names could not be checked").with("cause", message);
            Err(if *part == Part::Advisories { error.help(UPDATE) } else { error })
        })
    }
}

const UPDATE: &str = "fetch the advisories with `sealcask scan --update`, or name others with `--db`";

impl Report {
    pub(crate) fn new<'a>(parts: &BTreeSet<Part>, images: impl IntoIterator<Item = &'a Image>) -> Self {
        let scanned = |image: &Image| Scanned {
            name: image.manifest().name.clone(),
            version: image.manifest().version.clone(),
            digest: image.digest(),
        };
        Self { bundles: images.into_iter().map(scanned).collect(), parts: parts.clone(), ..Self::default() }
    }

    pub(crate) fn with(mut self, mut findings: Vec<Finding>, accepted: &Accepted) -> Self {
        findings
            .sort_by_cached_key(|it| (it.part, it.bundle.clone(), it.kind, Reverse(it.severity), it.package.clone()));
        let mut kept = Vec::new();
        for mut finding in findings {
            match accepted.of(&finding) {
                Some(acceptance) if !acceptance.has_expired() => {
                    kept.push(AcceptedFinding { finding, acceptance: acceptance.clone() });
                    continue;
                }
                Some(lapsed) => finding.message += &format!(" (its acceptance expired on {})", lapsed.expires),
                None => {}
            }
            if !self.findings.last_mut().is_some_and(|last| sum_up(last, &finding)) {
                self.findings.push(finding);
            }
        }
        kept.dedup_by(|next, last| {
            last.acceptance.reason == next.acceptance.reason && sum_up(&mut last.finding, &next.finding)
        });
        Self { accepted: kept, ..self }
    }

    pub fn to_text(&self) -> String {
        let mut lines =
            Vec::from_iter(self.bundles.iter().map(|it| format!("{} {} ({})", it.name, it.version, it.digest)));
        for part in &self.parts {
            let findings = Vec::from_iter(self.findings.iter().filter(|finding| finding.part == *part));
            let unchecked = Vec::from_iter(self.unchecked.iter().filter(|unchecked| unchecked.part == *part));
            let count = match (findings.len(), unchecked.len()) {
                (0, 0) => "nothing found".to_owned(),
                (0, _) => "not checked".to_owned(),
                (count, _) => format!("{count} found"),
            };
            lines.extend([String::new(), format!("{}: {count}", self.heading(*part))]);
            lines.extend(unchecked.iter().map(|unchecked| format!("  not checked: {}", unchecked.message)));
            lines.extend((*part == Part::Advisories && !unchecked.is_empty()).then(|| format!("  help: {UPDATE}")));
            for finding in findings {
                let bundle = finding.bundle.iter().map(|name| format!("{name}: "));
                let place = finding.file.iter().zip(finding.line).map(|(file, line)| format!("{file}:{line}: "));
                lines.push(format!(
                    "  {}{} [{}]",
                    String::from_iter(bundle.chain(place)),
                    finding.sentence(),
                    finding.kind
                ));
                lines.extend(finding.revoke.iter().map(|command| format!("    {command}")));
            }
        }
        lines.push(String::new());
        for AcceptedFinding { finding, acceptance: Acceptance { reason, expires, .. } } in &self.accepted {
            lines.push(format!(
                "Accepted until {expires}: {} [{}], because: {reason}",
                finding.sentence(),
                finding.kind
            ));
        }
        let states = Vec::from_iter(self.provenance.iter().map(|(state, count)| format!("{count} {state}")));
        lines.extend((!states.is_empty()).then(|| format!("Provenance: {}", states.join(", "))));
        let uncovered = self.not_covered.len();
        lines.extend(
            (uncovered > 0)
                .then(|| format!("No advisories cover {uncovered} packages, which are not npm's or PyPI's.")),
        );
        Vec::from_iter(lines.iter().map(|line| one_line(line))).join("\n").trim().to_owned()
    }

    fn heading(&self, part: Part) -> String {
        match part {
            Part::Advisories => format!("Advisories, for {} packages", self.packages),
            Part::OwnCode => "The server's own code".to_owned(),
            Part::DependencyCode => "Its dependencies' code".to_owned(),
            Part::Licences => "Licences that are not allowed".to_owned(),
            Part::Provenance => "Packages with no verified provenance".to_owned(),
        }
    }

    /// What is about a package as a whole is put at the lock.
    pub fn to_sarif(&self, gate: &Gate<'_>) -> Value {
        let result = |finding: &Finding| {
            let level = if gate.stops(finding) || finding.kind == Kind::Malicious { "error" } else { "warning" };
            let file = finding.file.as_deref().map_or(Lock::FILE_NAME, |file| file.trim_start_matches('/'));
            sarif::result(finding.kind, level, &finding.sentence(), file, finding.line.unwrap_or(1))
        };
        let suppressed = self.accepted.iter().map(|AcceptedFinding { finding, acceptance }| {
            let mut result = result(finding);
            result["suppressions"] = json!([{"kind": "external", "justification": acceptance.reason}]);
            result
        });
        let rules = Kind::value_variants().iter().map(|kind| (kind, kind.meaning()));
        let mut log = sarif::log(rules, self.findings.iter().map(result).chain(suppressed).collect());
        let notes = Vec::from_iter(
            self.unchecked.iter().map(|it| json!({"level": "error", "message": sarif::message(&it.message)})),
        );
        log["runs"][0]["invocations"] =
            json!([{"executionSuccessful": notes.is_empty(), "toolExecutionNotifications": notes}]);
        log
    }
}

/// Counts `next` in with `last`, if they are the same thing in the same dependency.
fn sum_up(last: &mut Finding, next: &Finding) -> bool {
    let is_alike = last.part == Part::DependencyCode
        && (last.kind, &last.package, &last.message) == (next.kind, &next.package, &next.message);
    if is_alike {
        last.count = Some(last.count.unwrap_or(1) + 1);
    }
    is_alike
}
