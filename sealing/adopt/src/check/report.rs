//! What `check` found, as text, JSON and SARIF 2.1.0.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sealcask_manifests::text::one_line;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Rule {
    Unreadable,
    Unsealed,
    Unpinned,
    Environment,
    Sensitive,
    GuardOff,
    Ceiling,
    Revoked,
    /// No fault by itself.
    Shell,
}

const RULES: [(Rule, &str); 9] = [
    (Rule::Unreadable, "A config, or a file that it names, cannot be read"),
    (Rule::Unsealed, "A local server runs outside sealcask and is not on the allowlist"),
    (Rule::Unpinned, "A sealcask entry does not name its bundle by digest"),
    (Rule::Environment, "An entry sets a variable that redirects sealcask or the loader"),
    (Rule::Sensitive, "An entry allows sensitive folders"),
    (Rule::GuardOff, "An entry switches a part of the guard off"),
    (Rule::Ceiling, "An entry is granted more than the policy allows"),
    (Rule::Revoked, "An entry pins a revoked bundle"),
    (Rule::Shell, "An entry's bundle holds a shell"),
];

#[derive(Serialize)]
pub(super) struct Finding {
    pub file: String,
    pub line: usize,
    /// Absent if it is about the whole file.
    pub entry: Option<String>,
    pub rule: Rule,
    pub message: String,
}

#[derive(Default, Serialize)]
pub struct Report {
    /// How many entries were looked at.
    pub(super) entries: usize,
    pub(super) findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) shells: Vec<Finding>,
}

impl Finding {
    fn sentence(&self) -> String {
        self.entry.as_ref().map_or(self.message.clone(), |entry| format!("`{entry}`: {}", self.message))
    }
}

impl Report {
    pub fn to_text(&self) -> String {
        let line = |finding: &Finding| {
            let rule = json!(finding.rule);
            let text =
                format!("{}:{}: {} [{}]", finding.file, finding.line, finding.sentence(), rule.as_str().unwrap_or(""));
            one_line(&text).into_owned()
        };
        let count = format!("entries checked: {}, findings: {}", self.entries, self.findings.len());
        self.findings.iter().chain(&self.shells).map(line).chain([count]).collect::<Vec<_>>().join("\n")
    }

    pub fn to_sarif(&self) -> Value {
        let rules = RULES.map(|(rule, description)| json!({"id": rule, "shortDescription": {"text": description}}));
        let result = |finding: &Finding| {
            let place = json!({"artifactLocation": {"uri": uri(&finding.file)}, "region": {"startLine": finding.line}});
            json!({
                "ruleId": finding.rule,
                "level": if finding.rule == Rule::Shell { "note" } else { "error" },
                "message": {"text": plain_text(&finding.sentence())},
                "locations": [{"physicalLocation": place}],
            })
        };
        json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {"name": "sealcask", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
                "results": self.findings.iter().chain(&self.shells).map(result).collect::<Vec<_>>(),
            }],
        })
    }
}

/// Relative paths stay relative, because code scanning looks them up in the repository.
fn uri(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let scheme = if Path::new(path).is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(path.trim_start_matches("./"), ESCAPED))
}

/// In a SARIF message, brackets make links, a backslash escapes the next of them, and braces stand for arguments.
fn plain_text(text: &str) -> String {
    one_line(text).replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
}
