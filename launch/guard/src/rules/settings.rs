//! What the host decides about the guard of one server.

use std::collections::BTreeSet;

use sealcask_manifests::{ByteSize, GuardSwitch, NetRule};
use wildmatch::WildMatch;

/// The default has every check on, allows every pinned tool and no network, and has no budget.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub off: BTreeSet<GuardSwitch>,
    /// Names or globs. If there are any, other tools are denied.
    pub allow_tools: Option<Vec<String>>,
    /// Names or globs. They win over `allow_tools`.
    pub deny_tools: Vec<String>,
    /// Likewise, by the policy, which may change while the server runs.
    pub forbidden_tools: Vec<String>,
    pub refuse_sampling: bool,
    pub max_result: Option<ByteSize>,
    /// What the server may reach, and so what its MCP Apps may.
    pub network: BTreeSet<NetRule>,
    /// The messages reach no client, so an app keeps every domain that it names.
    pub is_observing: bool,
    /// The server's name, where sealcask asks questions too and the server's must be told from them.
    pub asker: Option<String>,
    /// The granted paths, longest first. A definition may show them in place of any that it was pinned with.
    pub paths: Vec<String>,
}

impl Settings {
    pub fn is_on(&self, part: GuardSwitch) -> bool {
        !self.off.contains(&part)
    }

    pub fn allows_tool(&self, name: &str) -> bool {
        let any_matches = |patterns: &[String]| patterns.iter().any(|pattern| WildMatch::new(pattern).matches(name));
        self.allow_tools.as_deref().is_none_or(any_matches)
            && !any_matches(&self.deny_tools)
            && !any_matches(&self.forbidden_tools)
    }

    /// The patterns that match none of `names`: most likely slips.
    pub fn idle_patterns<'a>(&'a self, names: &BTreeSet<&str>) -> impl Iterator<Item = &'a String> {
        let patterns = self.allow_tools.iter().flatten().chain(&self.deny_tools);
        patterns.filter(|pattern| !names.iter().any(|name| WildMatch::new(pattern).matches(name)))
    }
}
