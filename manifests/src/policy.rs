//! The policy: who may sign what, what is revoked, and how much a server may be given.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{
    AddressPattern, Ceiling, Error, IdentityPattern, KeyId, Name, PublicKey, Result, Revoked, Sha256, Signer, Span,
    text, toml_file,
};

const MAX_LABEL_CHARACTERS: usize = 100;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub version: u32,
    /// Whether users may run what they sealed themselves. Unless it is set, the system's says no and a user's yes.
    pub allow_local_keys: Option<bool>,
    /// Sigstore's trusted root, in place of the embedded one. A relative path starts at the policy's folder.
    pub trusted_root: Option<PathBuf>,
    #[serde(default)]
    pub trust: Vec<TrustRule>,
    #[serde(default)]
    pub revoked: Revoked,
    #[serde(default)]
    pub ceiling: Ceiling,
    /// Further ceilings, each for the names that match its pattern.
    #[serde(default)]
    pub servers: BTreeMap<String, Ceiling>,
    /// Who may sign a fleet file.
    pub fleet: Option<TrustRule>,
    /// What reports call each key.
    #[serde(default)]
    pub labels: BTreeMap<KeyId, String>,
    /// The addresses that `check` lets a client connect to. Unless it is set, any will do.
    pub remote_servers: Option<Vec<AddressPattern>>,
    #[serde(default)]
    pub audit: AuditRules,
    /// That of the text that it was read from.
    #[serde(skip)]
    pub digest: Option<Sha256>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuditRules {
    /// Whether a launch that cannot be recorded is refused.
    pub required: bool,
    pub copy_to: BTreeSet<SystemLog>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SystemLog {
    Syslog,
    Journal,
}

/// Signers who may vouch for some names. A bundle needs to satisfy one of the rules that cover its name.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrustRule {
    #[serde(default = "every_name")]
    pub names: Vec<String>,
    #[serde(default)]
    pub keys: Vec<PublicKey>,
    #[serde(default)]
    pub identities: Vec<IdentityPattern>,
    /// How many distinct signers are needed.
    #[serde(default = "one")]
    pub threshold: NonZeroU32,
    pub max_age: Option<Span>,
}

fn every_name() -> Vec<String> {
    vec!["*".to_owned()]
}

fn one() -> NonZeroU32 {
    NonZeroU32::MIN
}

impl Policy {
    pub const VERSION: u32 = 1;

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let policy: Self = toml_file::parse_version(bytes, "the policy", Self::VERSION)?;
        let mut patterns = policy.trust.iter().flat_map(|rule| &rule.names).chain(policy.servers.keys());
        patterns.try_for_each(|pattern| check_name_pattern(pattern))?;
        if policy.revoked.identities.iter().any(|identity| !identity.repositories.is_empty()) {
            return Err(Error::malformed("a revoked identity has `repositories`")
                .help("remove that key: an identity is revoked for every repository"));
        }
        if policy.fleet.as_ref().is_some_and(|rule| rule.names != every_name()) {
            return Err(Error::malformed("`[fleet]` has `names`").help("remove that key: a fleet file has no name"));
        }
        let is_odd = |label: &&String| {
            label.is_empty() || label.chars().count() > MAX_LABEL_CHARACTERS || text::one_line(label) != **label
        };
        if let Some(label) = policy.labels.values().find(is_odd) {
            return Err(Error::malformed(format!("`{label:.200}` is not a label"))
                .help(format!("write one line of 1 to {MAX_LABEL_CHARACTERS} visible characters")));
        }
        Ok(Self { digest: Some(Sha256::of(bytes)), ..policy })
    }

    /// What it allows the server of that name, or any server.
    pub fn ceiling_of(&self, name: Option<&Name>) -> Ceiling {
        let own = self
            .servers
            .iter()
            .filter(|(pattern, _)| name.is_some_and(|name| WildMatch::new(pattern).matches(name.as_str())));
        own.fold(self.ceiling.clone(), |all, (_, ceiling)| all.and(ceiling))
    }

    /// A policy that trusts any one of these signers for every name and says nothing else.
    pub fn trusting(keys: Vec<PublicKey>, identities: Vec<IdentityPattern>) -> Self {
        let rule = TrustRule { names: every_name(), keys, identities, threshold: one(), max_age: None };
        Self { version: Self::VERSION, trust: vec![rule], ..Self::default() }
    }
}

/// A pattern that no name can match is a slip, and would trust nothing without a word.
fn check_name_pattern(pattern: &str) -> Result<()> {
    if !pattern.is_empty() && pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.*?".contains(&byte)) {
        return Ok(());
    }
    Err(Error::malformed(format!("`{pattern}` is not a pattern of bundle names"))
        .help("use a name's letters, digits, `-`, `_` and `.`, with `*` for any text and `?` for one character"))
}

impl TrustRule {
    pub fn covers(&self, name: &Name) -> bool {
        self.names.iter().any(|pattern| WildMatch::new(pattern).matches(name.as_str()))
    }

    /// Refuses a threshold above the number of signers that the rule can ever count.
    pub fn check_threshold(&self) -> Result<()> {
        let keys = self.keys.iter().map(|key| Some(Signer::Key(key.id())));
        let parties: Option<BTreeSet<Signer>> =
            keys.chain(self.identities.iter().map(IdentityPattern::only_party)).collect();
        // A rule that lists nobody is a way to trust nobody.
        let Some(count) = parties.map(|it| it.len()).filter(|count| self.threshold.get() as usize > 1.max(*count))
        else {
            return Ok(());
        };
        let (names, threshold) = (self.names.join("`, `"), self.threshold);
        Err(Error::malformed(format!("nobody can meet the rule for `{names}`"))
            .with("cause", format!("the threshold is {threshold}, and it lists {count} distinct signer(s)"))
            .help("lower its `threshold`, or list more signers with `sealcask trust add`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        Policy::parse(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn a_slip_is_an_error_and_never_a_wider_policy() {
        assert!(refusal("").contains("missing key `version`"));
        assert!(refusal("version = 2\nnew = 1").contains("format version 2"));
        assert!(refusal("version = 1\n[revoke]").contains("did you mean `revoked`"));
        assert!(refusal("version = 1\n[[trust]]\nthreshold = 0").contains("line 3"));
        assert!(refusal("version = 1\n[[trust]]\nkeys = ['a.pub']").contains("not a PEM key"));
        assert!(refusal("version = 1\n[[trust]]\nnames = ['a, b']").contains("not a pattern"));
        assert!(refusal("version = 1\n[ceiling]\nnetwrok = []").contains("did you mean `network`"));
    }

    #[test]
    fn a_threshold_needs_that_many_distinct_signers() {
        let key = format!("'''{}'''", PublicKey::Ed25519([1; 32]));
        let identities = |subjects: &[&str]| {
            let listed: Vec<_> = subjects.iter().map(|it| format!("{{ subject = '{it}', issuer = 'i' }}")).collect();
            format!("identities = [{}]", listed.join(", "))
        };
        for (signers, can_be_met) in [
            (String::new(), false),
            (format!("keys = [{key}, {key}]"), false),
            (identities(&["https://a/r.yml@refs/tags/*", "https://a/r.yml@main"]), false),
            (identities(&["*@a.test"]), true),
            (format!("keys = [{key}]\n{}", identities(&["a@a.test"])), true),
        ] {
            let policy = Policy::parse(format!("version = 1\n[[trust]]\nthreshold = 2\n{signers}").as_bytes());
            assert_eq!(policy.unwrap().trust[0].check_threshold().is_ok(), can_be_met, "{signers}");
        }
    }
}
