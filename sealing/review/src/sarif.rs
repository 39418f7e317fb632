//! Findings as SARIF 2.1.0.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sealcask_manifests::text::one_line;
use serde::Serialize;
use serde_json::{Value, json};

/// Each rule is its id and a sentence.
pub fn log(rules: impl IntoIterator<Item = (impl Serialize, &'static str)>, results: Vec<Value>) -> Value {
    let rules =
        Vec::from_iter(rules.into_iter().map(|(id, text)| json!({"id": id, "shortDescription": {"text": text}})));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "sealcask", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "results": results,
        }],
    })
}

pub fn result(rule: impl Serialize, level: &str, message: &str, file: &str, line: usize) -> Value {
    let place = json!({"artifactLocation": {"uri": uri(file)}, "region": {"startLine": line}});
    json!({
        "ruleId": rule,
        "level": level,
        "message": self::message(message),
        "locations": [{"physicalLocation": place}],
    })
}

/// Relative paths stay relative, because code scanning looks them up in the repository.
fn uri(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let scheme = if Path::new(path).is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(path.trim_start_matches("./"), ESCAPED))
}

/// In a SARIF message, brackets make links, a backslash escapes the next of them, and braces stand for arguments.
pub fn message(text: &str) -> Value {
    let text = one_line(text)
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}");
    json!({"text": text})
}
