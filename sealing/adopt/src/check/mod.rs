//! `check`: the gate for CI. It reads configs and the files that they name, and nothing else.

mod report;
mod rules;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use sealcask_clients::{AllowRule, Unparsable};
use sealcask_manifests::{ErrorKind, Result};
use sealcask_places::read_bounded;

use super::config_file::{ConfigFile, MAX_SIDE_FILE_BYTES};
use crate::commands::trust::read_policy_file;
use crate::output;
use report::{Finding, Report, Rule};
pub(super) use rules::{Gate, redirecting_variable};

#[derive(Args)]
pub(crate) struct CheckArgs {
    /// The configs to check
    #[arg(required = true, value_name = "CONFIG")]
    configs: Vec<PathBuf>,
    /// Let the entry NAME pass unsealed, or only while it has this command line. `*` matches anything
    #[arg(long, value_name = "NAME[=COMMAND LINE]")]
    allow: Vec<AllowRule>,
    /// A file of such rules, one to a line
    #[arg(long, value_name = "FILE")]
    allowlist: Vec<PathBuf>,
    /// Also check grants against this policy's ceiling, and digests against its revocations
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Short for `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Short for `--format sarif`
    #[arg(long, conflicts_with_all = ["format", "json"])]
    sarif: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

impl CheckArgs {
    pub(super) fn run(self) -> Result<ExitCode> {
        let gate = self.gate()?;
        let mut report = Report::default();
        let failures: Vec<ErrorKind> = self.configs.iter().filter_map(|path| check(&gate, path, &mut report)).collect();
        match (self.format, self.json, self.sarif) {
            (Format::Json, ..) | (_, true, _) => output::report_json(&report),
            (Format::Sarif, ..) | (.., true) => output::report_json(&report.to_sarif()),
            (Format::Text, ..) => output::report(report.to_text()),
        }?;
        let failure = failures.iter().find(|kind| **kind == ErrorKind::Refused).or(failures.first());
        Ok(failure.map_or(ExitCode::SUCCESS, |kind| ExitCode::from(kind.exit_code())))
    }

    fn gate(&self) -> Result<Gate> {
        let mut allowlist = self.allow.clone();
        for path in &self.allowlist {
            let rules = AllowRule::parse_list(&read_bounded(path, MAX_SIDE_FILE_BYTES)?);
            allowlist.extend(rules.map_err(|error| error.in_file(path))?);
        }
        let policies = self.policy.as_deref().map(read_policy_file).transpose()?.unwrap_or_default();
        Ok(Gate { allowlist, policies })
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
    for entry in file.config.entries() {
        let finding = |(rule, message)| Finding {
            file: shown.clone(),
            line: entry.line,
            entry: Some(entry.name.clone()),
            rule,
            message,
        };
        report.findings.extend(gate.faults(&file, entry).into_iter().map(finding));
        report.entries += 1;
    }
    (report.findings.len() > found_before).then_some(ErrorKind::Refused)
}
