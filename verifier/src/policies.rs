//! The policies that hold on a host, and how each reads a bundle's signatures.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use sealcask_manifests::{Ceiling, Error, ErrorKind, Manifest, Policy, PublicKey, Purl, Result, Sha256, Signer};

use crate::admission::{Candidate, OwnSeal, admit, advice_to_trust};
use crate::authenticated::Authenticated;
use crate::envelope::Envelope;
use crate::{BlobSource, Image, Signature, keyless};

/// Each policy that is present must pass. With neither, nothing is trusted.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    pub system: Option<PolicyFile>,
    pub user: Option<PolicyFile>,
    /// The bundles that this user sealed, each with the key that is trusted for that digest alone.
    pub own_seals: BTreeMap<Sha256, PublicKey>,
}

#[derive(Clone, Debug)]
pub struct PolicyFile {
    /// Where it came from, for messages.
    pub path: Option<PathBuf>,
    pub policy: Policy,
    /// The content of the file that the policy's `trusted_root` names.
    pub trusted_root: Option<Vec<u8>>,
}

/// One policy on its own.
impl From<Policy> for Policies {
    fn from(policy: Policy) -> Self {
        Self { user: Some(PolicyFile { path: None, policy, trusted_root: None }), ..Self::default() }
    }
}

impl Policies {
    pub fn files(&self) -> impl Iterator<Item = &PolicyFile> {
        self.system.iter().chain(&self.user)
    }

    /// What all of the policies allow.
    pub fn ceiling(&self) -> Ceiling {
        self.files().fold(Ceiling::default(), |ceiling, file| ceiling.and(&file.policy.ceiling))
    }

    pub fn check_not_revoked(&self, digest: &Sha256) -> Result<()> {
        let Some(file) = self.files().find(|file| file.policy.revoked.digests.contains(digest)) else { return Ok(()) };
        let error = Error::refused("this bundle is revoked").with("digest", digest);
        Err(file.named_in(error).help("move to another release, with `sealcask update` or `sealcask install`"))
    }

    /// Checks that no policy keeps this user from running what they seal.
    pub fn check_own_seals_allowed(&self) -> Result<()> {
        let forbidding = self.with_own_seal_leave().find(|(_, allowed)| !allowed);
        forbidding.map_or(Ok(()), |(file, _)| Err(file.named_in(crate::admission::own_seal_refusal())))
    }

    /// Those who have signed `image`, as far as the policies know their keys and authorities. None need be trusted.
    pub fn signers_of(&self, image: &Image, source: &dyn BlobSource) -> Result<BTreeSet<Signer>> {
        let (signatures, own_key) = (image.signatures(source)?, self.own_seals.get(&image.digest()));
        let outcomes = self.files().flat_map(|file| file.authenticate_all(image, &signatures, own_key));
        Ok(outcomes.flatten().map(|signature| signature.signer).collect())
    }

    /// Applies every policy, and gives the signers that counted.
    pub(crate) fn apply(&self, image: &Image, signatures: &[Signature], now: Timestamp) -> Result<BTreeSet<Signer>> {
        let manifest = image.manifest();
        if self.files().next().is_none() {
            return Err(Error::new(ErrorKind::Untrusted, format!("nobody is trusted to sign `{}`", manifest.name))
                .with("cause", "there is no policy")
                .help(advice_to_trust(&manifest.name)));
        }
        self.check_not_revoked(&image.digest())?;
        let own_key = self.own_seals.get(&image.digest());
        let is_revoked = |signer: &Signer| self.files().any(|file| file.policy.revoked.has_signer(signer));
        let mut signers = BTreeSet::new();
        for (file, allowed) in self.with_own_seal_leave() {
            // A user who only revokes, or sets a ceiling, has not chosen other signers than the system's.
            let trusting = self.system.as_ref().filter(|_| file.policy.trust.is_empty()).unwrap_or(file);
            let candidate = Candidate {
                name: &manifest.name,
                signatures: trusting.authenticate_all(image, signatures, own_key),
                own_seal: own_key.map(|key| OwnSeal { key: key.id(), allowed }),
            };
            signers.extend(admit(&trusting.policy.trust, is_revoked, &candidate, now).map_err(|error| {
                let has_revoked = |file: &&PolicyFile| {
                    candidate.signatures.iter().flatten().any(|it| file.policy.revoked.has_signer(&it.signer))
                };
                self.files().find(has_revoked).unwrap_or(file).named_in(error)
            })?);
            file.check_packages(manifest)?;
        }
        let asks_too_much = |error: Error| error.context(format!("bundle `{}` asks for too much", manifest.name));
        self.ceiling().check_permissions(&manifest.permissions).map_err(asks_too_much)?;
        self.ceiling().check_shell(manifest.has_shell()).map_err(asks_too_much)?;
        Ok(signers)
    }

    /// Each policy, and whether it lets the user's own seals count.
    fn with_own_seal_leave(&self) -> impl Iterator<Item = (&PolicyFile, bool)> {
        let system = self.system.iter().map(|file| (file, file.policy.allow_local_keys.unwrap_or(false)));
        system.chain(self.user.iter().map(|file| (file, file.policy.allow_local_keys.unwrap_or(true))))
    }
}

impl PolicyFile {
    fn authenticate_all(
        &self,
        image: &Image,
        signatures: &[Signature],
        own_key: Option<&PublicKey>,
    ) -> Vec<Result<Authenticated>> {
        let keys: Vec<&PublicKey> = self.policy.trust.iter().flat_map(|rule| &rule.keys).chain(own_key).collect();
        signatures.iter().map(|signature| self.authenticate(signature.bundle(), &image.digest(), &keys)).collect()
    }

    /// Finds out who made a signature, and when. Whether they are trusted for this bundle is for [`admit`] to say.
    fn authenticate(&self, bundle: &[u8], image: &Sha256, keys: &[&PublicKey]) -> Result<Authenticated> {
        let envelope = Envelope::parse(bundle)?;
        let (rules, trusted_root) = (&self.policy.trust, self.trusted_root.as_deref());
        let witnessed = if envelope.has_certificate {
            if rules.iter().all(|rule| rule.identities.is_empty()) {
                return Err(Error::other("it is keyless, and the policy names no identity"));
            }
            if self.policy.trusted_root.is_some() && trusted_root.is_none() {
                return Err(Error::other("it is keyless, and the policy's `trusted_root` was not loaded"));
            }
            keyless::authenticate(bundle, image, trusted_root)?
        } else {
            let key = envelope.signing_key(keys)?;
            let needs_time = rules.iter().any(|rule| rule.max_age.is_some());
            let time = needs_time.then(|| keyless::logged_time(bundle, image, key, trusted_root)).flatten();
            Authenticated { signer: Signer::Key(key.id()), time, repository: None }
        };
        let stated = envelope.check_statement(image)?;
        Ok(Authenticated { time: signing_time(witnessed.time, stated), ..witnessed })
    }

    fn check_packages(&self, manifest: &Manifest) -> Result<()> {
        for range in &self.policy.revoked.packages {
            if let Some(path) = range.paths_in(manifest).first() {
                let error = Error::refused(format!("bundle `{}` holds a revoked package", manifest.name))
                    .with("revoked", range)
                    .with("path", path.iter().map(Purl::label).collect::<Vec<_>>().join(" -> "));
                return Err(self.named_in(error).help("move to a release without it, with `sealcask update`"));
            }
        }
        Ok(())
    }

    fn named_in(&self, error: Error) -> Error {
        match &self.path {
            Some(path) => error.with("policy", path.display()),
            None => error,
        }
    }
}

/// Anyone can have an old signature logged or timestamped afresh, so a witness can only make it older.
fn signing_time(witnessed: Option<Timestamp>, stated: Option<Timestamp>) -> Option<Timestamp> {
    witnessed.into_iter().chain(stated).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_later_witness_nor_a_later_claim_renews_a_signature() {
        let [old, new] = ["2024-01-01T00:00:00Z", "2026-01-01T00:00:00Z"].map(|time| Some(time.parse().unwrap()));
        for (witnessed, stated) in [(new, old), (old, new), (old, None), (None, old)] {
            assert_eq!(signing_time(witnessed, stated), old);
        }
    }
}
