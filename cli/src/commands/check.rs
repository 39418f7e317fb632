//! `sealcask check`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use sealcask_adopt::Gate;
use sealcask_clients::AllowRule;
use sealcask_manifests::Result;

use crate::output;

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
    #[arg(long, value_enum, default_value_t = Format::Text, conflicts_with = "json")]
    format: Format,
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
        let (report, failure) = Gate::new(self.allow, &self.allowlist, self.policy.as_deref())?.check(&self.configs);
        match (self.format, output::is_json(), self.sarif) {
            (Format::Json, ..) | (_, true, _) => output::report_json(&report),
            (Format::Sarif, ..) | (.., true) => output::report_json(&report.to_sarif()),
            (Format::Text, ..) => output::report(report.to_text()),
        }?;
        Ok(output::exit_code(failure))
    }
}
