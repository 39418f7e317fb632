//! The gate for CI. It reads configs and the files and bundles that they name, and starts nothing.

mod bundles;
mod report;
mod rules;

use std::path::{Path, PathBuf};

use sealcask_clients::{AllowRule, Unparsable};
use sealcask_host::read_policy_file;
use sealcask_manifests::{ErrorKind, Result};
use sealcask_places::read_bounded;

use crate::config_file::{ConfigFile, MAX_SIDE_FILE_BYTES};
use report::{Finding, Report, Rule};
pub use rules::Gate;
pub(crate) use rules::redirecting_variable;

impl Gate {
    /// `allowlists` are files of further rules.
    pub fn new(mut allowlist: Vec<AllowRule>, allowlists: &[PathBuf], policy: Option<&Path>) -> Result<Self> {
        for path in allowlists {
            let rules = AllowRule::parse_list(&read_bounded(path, MAX_SIDE_FILE_BYTES)?);
            allowlist.extend(rules.map_err(|error| error.in_file(path))?);
        }
        Ok(Self { allowlist, policies: policy.map(read_policy_file).transpose()?.unwrap_or_default() })
    }

    /// The findings, and how the gate fails, if it does.
    pub fn check(&self, configs: &[PathBuf]) -> (Report, Option<ErrorKind>) {
        let mut report = Report::default();
        let failures: Vec<ErrorKind> = configs.iter().filter_map(|path| check(self, path, &mut report)).collect();
        (report, failures.iter().find(|kind| **kind == ErrorKind::Refused).or(failures.first()).copied())
    }
}

/// Adds the config's findings to `report`, and tells how it fails, if it does.
fn check(gate: &Gate, path: &Path, report: &mut Report) -> Option<ErrorKind> {
    let shown = path.display().to_string();
    let file = match ConfigFile::read(path) {
        Ok(file) => file,
        Err(Unparsable { line, error }) => {
            report.findings.push(Finding {
                file: shown,
                line,
                entry: None,
                rule: Rule::Unreadable,
                message: error.summary(),
            });
            return Some(error.kind());
        }
    };
    let found_before = report.findings.len();
    if file.is_not_understood() {
        let message = "it has no table of servers that sealcask knows, so nothing in it was checked".to_owned();
        report.findings.push(Finding { file: shown.clone(), line: 1, entry: None, rule: Rule::Unreadable, message });
    }
    for entry in file.config.entries() {
        let finding = |(rule, message)| Finding {
            file: shown.clone(),
            line: entry.line,
            entry: Some(entry.name.clone()),
            rule,
            message,
        };
        report.findings.extend(gate.faults(&file, entry).into_iter().map(finding));
        report.shells.extend(
            bundles::has_shell(&file, entry).then(|| finding((Rule::Shell, "its bundle holds a shell".to_owned()))),
        );
        report.entries += 1;
    }
    (report.findings.len() > found_before).then_some(ErrorKind::Refused)
}
