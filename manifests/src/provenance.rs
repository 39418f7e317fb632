//! What a registry's attestation says of where a package was built.

use std::collections::BTreeMap;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::Purl;

/// A package from no registry has no entry, and neither has one that was locked before these were recorded.
pub type Provenances = BTreeMap<Purl, Provenance>;

/// The weakest comes first.
#[derive(Display, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum Provenance {
    #[display("served, and not valid")]
    Invalid,
    /// The registry serves those of other releases.
    #[display("absent")]
    Absent,
    #[display("not served by this mirror")]
    NotServed,
    #[display("built from {repository} by {workflow}")]
    Verified { repository: String, workflow: String },
}

impl Provenance {
    pub fn is_verified(&self) -> bool {
        matches!(self, Self::Verified { .. })
    }

    /// Without its publisher.
    pub fn state(known: Option<&Self>) -> String {
        match known {
            Some(Self::Verified { .. }) => "verified".to_owned(),
            Some(other) => other.to_string(),
            None => "not recorded".to_owned(),
        }
    }
}
