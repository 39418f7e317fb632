//! To whom a right was given: a package and its signers, as for a home.

use std::collections::BTreeSet;

use sealcask_manifests::{Result, Sha256, Signer};
use sealcask_verifier::TrustedManifest;
use serde::{Deserialize, Serialize};

use super::Homes;
use super::owners::package_of;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Holder {
    /// The bundle of that moment, which tells apart the sources that can bear one package's name.
    digest: Sha256,
    pub package: String,
    /// `None` is this user, with whichever key they seal.
    signers: BTreeSet<Option<Signer>>,
}

impl Holder {
    pub fn of(trusted: &TrustedManifest) -> Self {
        let signers = trusted.signers().iter().cloned().map(Some).chain(trusted.is_own_seal().then_some(None));
        Self { digest: trusted.digest(), package: package_of(&trusted.manifest().server), signers: signers.collect() }
    }
}

impl Homes {
    /// Whether both are the same package, with a party in common among their signers.
    pub fn are_kin(&self, one: &Holder, other: &Holder) -> Result<bool> {
        let party = |signer: &Option<Signer>| signer.as_ref().map(Signer::party);
        let programs = self.programs()?;
        Ok(one.package == other.package
            && programs.get(&one.digest) == programs.get(&other.digest)
            && one.signers.iter().any(|signer| other.signers.iter().any(|theirs| party(signer) == party(theirs))))
    }
}
