//! What a policy refuses, whoever vouches for it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{IdentityPattern, KeyId, PackageRange, Sha256, Signer};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Revoked {
    pub digests: BTreeSet<Sha256>,
    pub keys: BTreeSet<KeyId>,
    pub identities: Vec<IdentityPattern>,
    pub packages: Vec<PackageRange>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Revocation {
    Digest(Sha256),
    Key(KeyId),
    Identity(IdentityPattern),
    Package(PackageRange),
}

impl Revoked {
    pub fn all(&self) -> impl Iterator<Item = Revocation> {
        (self.digests.iter().copied().map(Revocation::Digest))
            .chain(self.keys.iter().copied().map(Revocation::Key))
            .chain(self.identities.iter().cloned().map(Revocation::Identity))
            .chain(self.packages.iter().cloned().map(Revocation::Package))
    }

    pub fn has_signer(&self, signer: &Signer) -> bool {
        matches!(signer, Signer::Key(id) if self.keys.contains(id))
            || self.identities.iter().any(|identity| identity.revokes(signer))
    }
}

impl Revocation {
    pub fn is_of_signer(&self, signer: &Signer) -> bool {
        match self {
            Self::Key(id) => *signer == Signer::Key(*id),
            Self::Identity(identity) => identity.revokes(signer),
            Self::Digest(_) | Self::Package(_) => false,
        }
    }
}

impl fmt::Display for Revocation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Digest(digest) => digest.fmt(out),
            Self::Key(id) => id.fmt(out),
            Self::Identity(identity) => identity.fmt(out),
            Self::Package(range) => range.fmt(out),
        }
    }
}
