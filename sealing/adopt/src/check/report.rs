//! What `check` found, as text, JSON and SARIF 2.1.0.

use sealcask_manifests::text::one_line;
use sealcask_review::sarif;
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
    Remote,
    /// No fault by itself.
    Shell,
}

const RULES: [(Rule, &str); 10] = [
    (Rule::Unreadable, "A config, or a file that it names, cannot be read"),
    (Rule::Unsealed, "A local server runs outside sealcask and is not on the allowlist"),
    (Rule::Unpinned, "A sealcask entry does not name its bundle by digest"),
    (Rule::Environment, "An entry sets a variable that redirects sealcask or the loader"),
    (Rule::Sensitive, "An entry allows sensitive folders"),
    (Rule::GuardOff, "An entry switches a part of the guard off"),
    (Rule::Ceiling, "An entry is granted more than the policy allows"),
    (Rule::Revoked, "An entry pins a revoked bundle"),
    (Rule::Remote, "A remote server is not one that the policy allows"),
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
        let result = |finding: &Finding| {
            let level = if finding.rule == Rule::Shell { "note" } else { "error" };
            sarif::result(finding.rule, level, &finding.sentence(), &finding.file, finding.line)
        };
        sarif::log(RULES, self.findings.iter().chain(&self.shells).map(result).collect())
    }
}
