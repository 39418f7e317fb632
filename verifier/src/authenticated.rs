//! What every kind of signature comes down to.

use jiff::Timestamp;
use sealcask_manifests::{Error, Signer, TrustRule};

/// A valid signature on the image.
#[derive(Clone, Debug)]
pub(crate) struct Authenticated {
    pub signer: Signer,
    /// The earliest that a log, a timestamp authority or the signer gives.
    pub time: Option<Timestamp>,
    /// The repository whose CI run made it.
    pub repository: Option<String>,
}

impl Authenticated {
    pub(crate) fn is_listed_in(&self, rule: &TrustRule) -> bool {
        match &self.signer {
            Signer::Key(id) => rule.keys.iter().any(|key| key.id() == *id),
            Signer::Identity { subject, issuer } => rule.identities.iter().any(|known| {
                known.matches(subject, issuer)
                    && self.repository.as_ref().is_none_or(|repository| known.allows_repository(subject, repository))
            }),
        }
    }
}

pub(crate) fn clock_is_behind(signed: Timestamp, now: Timestamp) -> Error {
    Error::refused("the signature is dated in the future: this machine's clock is slow, or the signer's was fast")
        .with("signed", format!("{signed:.0}"))
        .with("this clock", format!("{now:.0}"))
        .help("set this machine's clock; if it is right, have the bundle signed again")
}
