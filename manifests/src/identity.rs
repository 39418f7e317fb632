//! Keyless signers, as a policy names them.

use std::fmt;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

use crate::Signer;

/// A subject is often a URL, in which `?` means itself.
type Pattern = WildMatchPattern<'*', '\0'>;

/// `*` in the subject or a repository stands for any text; the issuer is exact.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IdentityPattern {
    pub subject: String,
    pub issuer: String,
    /// The repositories, besides its own, for which a CI workflow may sign.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repositories: Vec<String>,
}

impl IdentityPattern {
    pub fn matches(&self, subject: &str, issuer: &str) -> bool {
        self.issuer == issuer && Pattern::new(&self.subject).matches(subject)
    }

    /// Anyone can call a reusable workflow, and is then given a certificate with that workflow as its subject.
    pub fn allows_repository(&self, subject: &str, repository: &str) -> bool {
        subject.to_ascii_lowercase().starts_with(&format!("{}/", repository.to_ascii_lowercase()))
            || self.repositories.iter().any(|named| Pattern::new_case_insensitive(named).matches(repository))
    }

    /// Wider than [`Self::matches`]: letter case does not matter, and a workflow with no ref stands for it at every ref.
    pub(crate) fn revokes(&self, signer: &Signer) -> bool {
        [signer.clone(), signer.party()].iter().any(|signer| {
            matches!(signer, Signer::Identity { subject, issuer }
                if issuer.trim_end_matches('/') == self.issuer.trim_end_matches('/')
                    && Pattern::new_case_insensitive(&self.subject).matches(subject))
        })
    }

    /// `None` if any number of parties match.
    pub(crate) fn only_party(&self) -> Option<Signer> {
        let party = Signer::Identity { subject: self.subject.clone(), issuer: self.issuer.clone() }.party();
        matches!(&party, Signer::Identity { subject, .. } if !subject.contains('*')).then_some(party)
    }
}

impl fmt::Display for IdentityPattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Signer::Identity { subject: self.subject.clone(), issuer: self.issuer.clone() }.fmt(out)?;
        self.repositories.iter().try_for_each(|repository| write!(out, ", also for {repository}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(subject: &str) -> IdentityPattern {
        IdentityPattern {
            subject: subject.into(),
            issuer: "https://i".into(),
            repositories: vec!["https://h/b/*".into()],
        }
    }

    #[test]
    fn an_identity_needs_its_exact_issuer_and_whole_subject() {
        let pattern = pattern("https://a/r.yml@refs/tags/*");
        assert!(pattern.matches("https://a/r.yml@refs/tags/v1", "https://i"));
        assert!(!pattern.matches("https://a/r.yml@refs/tags/v1", "https://i.evil"));
        assert!(!pattern.matches("x/https://a/r.yml@refs/tags/v1", "https://i"));
    }

    #[test]
    fn a_workflow_signs_for_its_own_repository_and_those_named() {
        let allows = |repository| pattern("*").allows_repository("https://h/a/tools/.ci/r.yml@v1", repository);
        assert_eq!(["https://h/A/tools", "https://h/b/x"].map(allows), [true; 2]);
        assert_eq!(["https://h/a/tool", "https://h/a/other", "https://g/a/tools", ""].map(allows), [false; 4]);
    }
}
