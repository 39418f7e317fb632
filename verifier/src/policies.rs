//! The policies that hold on a host, and how each reads a bundle's signatures.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use sealcask_manifests::{
    AuditRules, Ceiling, Error, ErrorKind, KeyId, Manifest, Name, Policy, PublicKey, Purl, Result, Sha256, Signer,
    TrustRule,
};

use crate::admission::{Candidate, OwnSeal, admit, advice_to_trust};
use crate::authenticated::Authenticated;
use crate::envelope::Envelope;
use crate::{BlobSource, Image, Signature, keyless};

/// Each policy that is present must pass. With neither, nothing is trusted.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    /// The system's files that say who may sign. They count as one policy, so any of them can admit a bundle.
    pub system: Vec<PolicyFile>,
    pub user: Option<PolicyFile>,
    /// Files that say nothing of who may sign, and so only forbid.
    pub narrowing: Vec<PolicyFile>,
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
        self.system.iter().chain(&self.narrowing).chain(&self.user)
    }

    /// Whether neither the system nor the user has a policy.
    pub fn is_absent(&self) -> bool {
        self.system.is_empty() && self.user.is_none()
    }

    /// What all of the policies allow the server of that name, or any server.
    pub fn ceiling(&self, name: Option<&Name>) -> Ceiling {
        self.files().fold(Ceiling::default(), |ceiling, file| ceiling.and(&file.policy.ceiling_of(name)))
    }

    /// All that any of them asks.
    pub fn audit_rules(&self) -> AuditRules {
        let all = || self.files().map(|file| &file.policy.audit);
        AuditRules {
            required: all().any(|it| it.required),
            copy_to: all().flat_map(|it| &it.copy_to).copied().collect(),
        }
    }

    /// Of two for one key, the system's counts.
    pub fn label(&self, key: &KeyId) -> Option<&str> {
        self.files().find_map(|file| file.policy.labels.get(key)).map(String::as_str)
    }

    /// `text` with its label before the id of each key that has one.
    pub fn labelled(&self, text: &str) -> String {
        let keys: BTreeSet<&KeyId> = self.files().flat_map(|file| file.policy.labels.keys()).collect();
        let labels = keys.into_iter().filter_map(|key| Some((key.to_string(), self.label(key)?)));
        labels.fold(text.to_owned(), |text, (id, label)| text.replace(&id, &format!("{label} ({id})")))
    }

    pub fn check_remote_server(&self, address: &str) -> Result<()> {
        let forbids = |file: &&PolicyFile| {
            file.policy.remote_servers.as_ref().is_some_and(|allowed| !allowed.iter().any(|it| it.matches(address)))
        };
        // The address is not repeated, since it may hold a token.
        let refusal = Error::refused("its address is not among the policy's `remote_servers`");
        self.files().find(forbids).map_or(Ok(()), |file| Err(file.named_in(refusal)))
    }

    pub fn check_not_revoked(&self, digest: &Sha256) -> Result<()> {
        let Some(file) = self.files().find(|file| file.policy.revoked.digests.contains(digest)) else { return Ok(()) };
        let error = Error::refused("this bundle is revoked").with("digest", digest);
        Err(file.named_in(error).help("move to another release, with `sealcask update` or `sealcask install`"))
    }

    /// Checks that no policy keeps this user from running what they seal.
    pub fn check_own_seals_allowed(&self) -> Result<()> {
        let forbidding = self.deciders().find_map(|(_, forbidding)| forbidding);
        forbidding.map_or(Ok(()), |file| Err(file.named_in(crate::admission::own_seal_refusal())))
    }

    /// Those who have signed `image`, as far as the policies know their keys and authorities. None need be trusted.
    pub fn signers_of(&self, image: &Image, source: &dyn BlobSource) -> Result<BTreeSet<Signer>> {
        let (signatures, own_key) = (image.signatures(source)?, self.own_seals.get(&image.digest()));
        let outcomes = self
            .files()
            .flat_map(|file| file.authenticate_all(&file.policy.trust, &image.digest(), &signatures, own_key));
        Ok(outcomes.flatten().map(|signature| signature.signer).collect())
    }

    /// Applies every policy, and gives the signers that counted.
    pub(crate) fn apply(&self, image: &Image, signatures: &[Signature], now: Timestamp) -> Result<BTreeSet<Signer>> {
        let manifest = image.manifest();
        if self.is_absent() {
            return Err(Error::new(ErrorKind::Untrusted, format!("nobody is trusted to sign `{}`", manifest.name))
                .with("cause", "there is no policy")
                .help(advice_to_trust(Some(&manifest.name))));
        }
        self.check_not_revoked(&image.digest())?;
        let own_key = self.own_seals.get(&image.digest());
        let mut signers = BTreeSet::new();
        for (files, forbidding) in self.deciders() {
            // A user who only revokes, or sets a ceiling, has not chosen other signers than the system's.
            let follows_system = !self.system.is_empty() && files.iter().all(|file| file.policy.trust.is_empty());
            let trusting = if follows_system { &self.system } else { files };
            let outcomes = trusting.iter().map(|file| {
                let candidate = Candidate {
                    name: Some(&manifest.name),
                    signatures: file.authenticate_all(&file.policy.trust, &image.digest(), signatures, own_key),
                    own_seal: own_key.map(|key| OwnSeal { key: key.id(), allowed: forbidding.is_none() }),
                };
                let is_the_cause = |_: &&PolicyFile| own_key.is_some();
                self.admit(&file.policy.trust, &candidate, forbidding.filter(is_the_cause).unwrap_or(file), now)
            });
            signers.extend(any_of(outcomes)?);
        }
        self.files().try_for_each(|file| file.check_packages(manifest))?;
        let (ceiling, name) = (self.ceiling(Some(&manifest.name)), &manifest.name);
        let asks_too_much = |error: Error| error.context(format!("bundle `{name}` asks for too much"));
        ceiling.check_permissions(&manifest.permissions).map_err(asks_too_much)?;
        ceiling.check_shell(manifest.has_shell()).map_err(asks_too_much)?;
        Ok(signers)
    }

    /// Gives the signers who count for the fleet file with that digest. Where the system names any, only those do.
    pub(crate) fn apply_to_fleet(
        &self,
        digest: &Sha256,
        signatures: &[Signature],
        now: Timestamp,
    ) -> Result<BTreeSet<Signer>> {
        let mut files =
            Vec::from_iter(self.system.iter().chain(&self.narrowing).filter(|file| file.policy.fleet.is_some()));
        if files.is_empty() {
            files.extend(self.user.iter().filter(|file| file.policy.fleet.is_some()));
        }
        if files.is_empty() {
            return Err(Error::new(ErrorKind::Untrusted, "no policy names anyone who may sign a fleet file")
                .help(advice_to_trust(None)));
        }
        any_of(files.into_iter().map(|file| {
            let rules = file.policy.fleet.as_slice();
            let candidate = Candidate {
                name: None,
                signatures: file.authenticate_all(rules, digest, signatures, None),
                own_seal: None,
            };
            self.admit(rules, &candidate, file, now)
        }))
    }

    /// A refusal names the file that revokes a signer, or else `file`.
    fn admit(
        &self,
        rules: &[TrustRule],
        candidate: &Candidate<'_>,
        file: &PolicyFile,
        now: Timestamp,
    ) -> Result<BTreeSet<Signer>> {
        let revoking = |signer: &Signer| self.files().find(|file| file.policy.revoked.has_signer(signer));
        admit(rules, |signer| revoking(signer).is_some(), candidate, now).map_err(|error| {
            let revoking = candidate.signatures.iter().flatten().find_map(|it| revoking(&it.signer));
            revoking.unwrap_or(file).named_in(error).map_text(|text| self.labelled(text))
        })
    }

    /// The system's files and the user's, each with the one that keeps the user's own seals from counting, if any does.
    fn deciders(&self) -> impl Iterator<Item = (&[PolicyFile], Option<&PolicyFile>)> {
        let with_default = [(self.system.as_slice(), false), (self.user.as_slice(), true)];
        with_default.into_iter().filter(|(files, _)| !files.is_empty()).map(|(files, default)| {
            let saying = |word| files.iter().find(|file| file.policy.allow_local_keys == Some(word));
            (files, saying(false).or(files.first().filter(|_| !default && saying(true).is_none())))
        })
    }
}

/// All who were admitted. With none, the refusal that says more than that nobody is trusted, if there is one.
fn any_of(outcomes: impl Iterator<Item = Result<BTreeSet<Signer>>>) -> Result<BTreeSet<Signer>> {
    let (mut signers, mut refusals) = (BTreeSet::new(), Vec::new());
    outcomes.for_each(|outcome| match outcome {
        Ok(admitted) => signers.extend(admitted),
        Err(refusal) => refusals.push(refusal),
    });
    let refusal = refusals.into_iter().min_by_key(|refusal| refusal.kind() == ErrorKind::Untrusted);
    refusal.filter(|_| signers.is_empty()).map_or(Ok(signers), Err)
}

impl PolicyFile {
    fn authenticate_all(
        &self,
        rules: &[TrustRule],
        image: &Sha256,
        signatures: &[Signature],
        own_key: Option<&PublicKey>,
    ) -> Vec<Result<Authenticated>> {
        let keys: Vec<&PublicKey> = rules.iter().flat_map(|rule| &rule.keys).chain(own_key).collect();
        signatures.iter().map(|signature| self.authenticate(rules, signature.bundle(), image, &keys)).collect()
    }

    /// Finds out who made a signature, and when. Whether they are trusted for this bundle is for [`admit`] to say.
    fn authenticate(
        &self,
        rules: &[TrustRule],
        bundle: &[u8],
        image: &Sha256,
        keys: &[&PublicKey],
    ) -> Result<Authenticated> {
        let (envelope, trusted_root) = (Envelope::parse(bundle)?, self.trusted_root.as_deref());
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
