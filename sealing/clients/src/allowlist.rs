//! The entries that `check` lets pass although they are not sealed.

use std::str::FromStr;

use sealcask_manifests::{Error, Result, text};
use wildmatch::WildMatch;

use crate::Entry;

/// `NAME`, or `NAME=COMMAND LINE` to hold the entry to what it starts. Either may have `*` and `?`.
#[derive(Clone, Debug)]
pub struct AllowRule {
    name: WildMatch,
    command_line: Option<WildMatch>,
}

impl AllowRule {
    /// One rule to a line. Blank lines and those that start with `#` are skipped.
    pub fn parse_list(bytes: &[u8]) -> Result<Vec<Self>> {
        let text = text::decode(bytes)?.text;
        let lines = text.split('\n').map(str::trim).zip(1..);
        let rules = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        rules
            .map(|(line, number)| line.parse().map_err(|error: Error| error.with("at", format!("line {number}"))))
            .collect()
    }

    pub fn allows(&self, entry: &Entry) -> bool {
        let line = entry.local().map(|local| &local.command_line);
        let words = line.map(|line| [std::slice::from_ref(&line.command), &line.args].concat().join(" "));
        let starts_the_same = |pattern: &WildMatch| words.as_ref().is_some_and(|words| pattern.matches(words));
        self.name.matches(&entry.name) && self.command_line.as_ref().is_none_or(starts_the_same)
    }
}

impl FromStr for AllowRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, line) = text.split_once('=').map_or((text, None), |(name, line)| (name, Some(line.trim())));
        if name.trim().is_empty() || line == Some("") {
            return Err(
                Error::malformed("a rule of the allowlist is incomplete").help("write `NAME` or `NAME=COMMAND LINE`")
            );
        }
        Ok(Self { name: WildMatch::new(name.trim()), command_line: line.map(WildMatch::new) })
    }
}
