//! `doctor`: what holds on this host.

use std::process::ExitCode;

use sealcask_jail::{Finding, Verdict};
use sealcask_manifests::{ErrorKind, Result};
use serde_json::json;

use crate::output;

pub(super) fn run() -> Result<ExitCode> {
    let findings = sealcask_jail::examine();
    let works = findings.iter().all(|finding| finding.verdict != Verdict::Fails);
    output::data(&json!({ "ok": works, "checks": findings }))?;
    output::report(describe(&findings, works))?;
    Ok(output::exit_code((!works).then_some(ErrorKind::NoJail)))
}

fn describe(findings: &[Finding], works: bool) -> String {
    let rows = findings.iter().map(|finding| {
        let verdict = match finding.verdict {
            Verdict::Holds => "ok",
            Verdict::Weak => "weak",
            Verdict::Fails => "FAILS",
            Verdict::NotTried => "not tried",
        };
        [finding.check.to_owned(), verdict.to_owned(), finding.detail.clone()]
    });
    let mut parts = vec![output::table(["CHECK", "STATE", "DETAIL"], rows)];
    for finding in findings {
        parts.extend(finding.remedies.iter().map(|remedy| format!("help ({}): {remedy}", finding.check)));
    }
    parts.push(format!("This host {} build the jail.", if works { "can" } else { "cannot" }));
    parts.join("\n\n")
}
