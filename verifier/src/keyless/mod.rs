//! Signatures that rest on a Sigstore instance: certificates, transparency logs and timestamps, all checked offline.

mod evidence;
mod refusal;
mod root;
mod unlogged;

use std::io::Read;

use jiff::Timestamp;
use sealcask_manifests::{
    Error, ErrorKind, IdentityPattern, Integrity, Provenance, PublicKey, Result, Sha256, Signer, text,
};
use sigstore_types::{ArtifactDigest, DerPublicKey, HashAlgorithm, Sha256Hash, SignatureContent};
use sigstore_verify::crypto::KeyAlgorithm;
use sigstore_verify::{Policy, PublicKeyVerificationPolicy, VerificationPolicy, VerificationResult, Verifier};

use crate::authenticated::Authenticated;

pub use evidence::SigstoreBundle;
pub use root::TrustedRoot;

/// The most that is read into memory for an algorithm, such as Ed25519, that signs a file and not its hash.
const MAX_WHOLE_FILE_BYTES: u64 = 1 << 30;

/// What a signature is said to be over.
pub enum Artifact<'a> {
    Content(&'a mut dyn Read),
    Digest(Sha256),
}

/// Who must have made a signature.
pub struct ExpectedSigner(Expected);

enum Expected {
    Key(DerPublicKey),
    Identity(IdentityPattern),
}

impl ExpectedSigner {
    /// The holder of a PEM public key: ECDSA, Ed25519 or RSA.
    pub fn key(pem: &[u8]) -> Result<Self> {
        let not_a_key = |cause: &dyn std::fmt::Display| {
            Error::malformed("this is not a PEM public key")
                .with("cause", cause)
                .help("name the file that starts with `-----BEGIN PUBLIC KEY-----`")
        };
        let key = DerPublicKey::from_pem(&text::decode(pem)?.text).map_err(|cause| not_a_key(&cause))?;
        KeyAlgorithm::from_spki(&key).map_err(|cause| not_a_key(&cause))?;
        Ok(Self(Expected::Key(key)))
    }

    /// The holder of a certificate for exactly this subject, on the word of exactly this OIDC issuer.
    /// A CI workflow must have run for its own repository, or for one of `repositories`.
    pub fn identity(subject: &str, issuer: &str, repositories: &[String]) -> Self {
        let (subject, issuer, repositories) = (subject.to_owned(), issuer.to_owned(), repositories.to_vec());
        Self(Expected::Identity(IdentityPattern { subject, issuer, repositories }))
    }
}

/// What others vouch for about a valid signature.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Witnessed {
    /// It is in a transparency log of the trusted root.
    pub logged: bool,
    /// The earliest time at which a log or a timestamp authority saw it.
    pub time: Option<Timestamp>,
}

impl From<&VerificationResult> for Witnessed {
    fn from(result: &VerificationResult) -> Self {
        Self { logged: result.tlog_verified(), time: result.verified_timestamps().iter().min().copied() }
    }
}

impl SigstoreBundle {
    /// Checks that `signer` signed `artifact`. An identity needs a log entry; a key does not.
    /// Every log entry and timestamp that the bundle carries must hold.
    pub fn verify(&self, artifact: Artifact<'_>, signer: &ExpectedSigner, root: &TrustedRoot) -> Result<Witnessed> {
        let other_kind = |message: &str, help: &str| Err(Error::new(ErrorKind::Untrusted, message).help(help));
        let result = match (&signer.0, self.has_certificate()) {
            (Expected::Identity(identity @ IdentityPattern { subject, issuer, .. }), true) => {
                let result = self.check(artifact, &VerificationPolicy::new(subject, issuer), root)?;
                if let Some(other) = source_repository(&result).filter(|it| !identity.allows_repository(subject, it)) {
                    let message = format!("the workflow signed for another repository, {other}");
                    return other_kind(&message, "if that repository may sign, name it with `--repository`");
                }
                result
            }
            (Expected::Key(key), false) if !self.has_log_entry() && !self.has_timestamp() => {
                return unlogged::verify(&self.0.content, artifact, key).map(|()| Witnessed::default());
            }
            (Expected::Key(key), false) => self.check(artifact, &self.key_policy(key.clone()), root)?,
            (Expected::Identity(_), false) => {
                return other_kind("the signature was made with a key, not an identity", "name the signer's key");
            }
            (Expected::Key(_), true) => {
                return other_kind("the signature is keyless", "name the signer's identity and issuer");
            }
        };
        Ok(Witnessed::from(&result))
    }

    /// The repository and the workflow that attest to the archive with this hash, whoever they are.
    pub fn builder_of(&self, archive: Integrity, root: &TrustedRoot) -> Result<Provenance> {
        let digest = match archive {
            Integrity::Sha256(digest) => Ok(Sha256Hash::new(digest.0).into()),
            Integrity::Sha512(digest) => ArtifactDigest::new(HashAlgorithm::Sha2512, digest.to_vec()),
        };
        let (digest, policy) = (digest.map_err(Error::malformed)?, VerificationPolicy::any_identity());
        let result =
            self.checked(root, |verifier| verifier.verify(digest, &self.0, &policy).map_err(refusal::from_library))?;
        let identity = result.identity().map(|identity| identity.as_str().to_owned());
        let identity = identity.ok_or_else(|| Error::new(ErrorKind::Untrusted, "the certificate names no identity"))?;
        // The subject of a reusable workflow is the same for all of its callers.
        let own = result.certificate().and_then(|certificate| certificate.ci_claims.build_config_uri.clone());
        let workflow = Signer::Identity { subject: own.unwrap_or(identity), issuer: String::new() }.party();
        let Signer::Identity { subject: workflow, .. } = workflow else { return Err(refusal::invalid_signature()) };
        let repository = source_repository(&result).or_else(|| result.issuer().map(str::to_owned)).unwrap_or_default();
        Ok(Provenance::Verified { repository, workflow })
    }

    fn key_policy(&self, key: DerPublicKey) -> PublicKeyVerificationPolicy {
        let policy = PublicKeyVerificationPolicy::new(key);
        // With no entry there is no inclusion to check, and the result says so. Timestamps are checked either way.
        if self.has_log_entry() { policy } else { policy.skip_tlog_unsafe() }
    }

    fn check(&self, artifact: Artifact<'_>, policy: &impl Policy, root: &TrustedRoot) -> Result<VerificationResult> {
        self.checked(root, |verifier| {
            let outcome = match artifact {
                Artifact::Digest(digest) => verifier.verify(Sha256Hash::new(digest.0), &self.0, policy),
                Artifact::Content(reader) => match verifier.verify_reader(&mut *reader, &self.0, policy) {
                    // The library says this before it reads anything.
                    Err(sigstore_verify::Error::UnsupportedArtifact(_))
                        if matches!(self.0.content, SignatureContent::MessageSignature(_)) =>
                    {
                        verifier.verify(&read_whole(reader)?, &self.0, policy)
                    }
                    outcome => outcome,
                },
            };
            outcome.map_err(refusal::from_library)
        })
    }

    /// Adds our own checks to the library's.
    fn checked(
        &self,
        root: &TrustedRoot,
        verify: impl FnOnce(&Verifier) -> Result<VerificationResult>,
    ) -> Result<VerificationResult> {
        root.check_chain_has_no_root(self)?;
        let result = verify(root.verifier())?;
        root.check_logs_were_open(self, Witnessed::from(&result).time)?;
        Ok(result)
    }
}

fn read_whole(reader: &mut dyn Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_WHOLE_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(refusal::unreadable)?;
    if bytes.len() as u64 > MAX_WHOLE_FILE_BYTES {
        return Err(Error::malformed("past the limit of 1GiB for a file that is signed whole, not by its hash"));
    }
    Ok(bytes)
}

/// The identity that signed `subject` keylessly, and when. Whether it is trusted is for the policy to say.
pub(crate) fn authenticate(bundle_json: &[u8], subject: &Sha256, trusted_root: Option<&[u8]>) -> Result<Authenticated> {
    let root = TrustedRoot::given_or_embedded(trusted_root)?;
    let bundle = SigstoreBundle::parse(bundle_json)?;
    let result = bundle.check(Artifact::Digest(*subject), &VerificationPolicy::any_identity(), &root)?;
    let (Some(identity), Some(issuer)) = (result.identity(), result.issuer()) else {
        return Err(Error::new(ErrorKind::Untrusted, "the signing certificate names no identity or no issuer"));
    };
    let signer = Signer::Identity { subject: identity.as_str().to_owned(), issuer: issuer.to_owned() };
    Ok(Authenticated { signer, time: Witnessed::from(&result).time, repository: source_repository(&result) })
}

/// From Fulcio's extension 1.3.6.1.4.1.57264.1.12, or in an older certificate `.1.5`, which is GitHub's `owner/name`.
fn source_repository(result: &VerificationResult) -> Option<String> {
    let claims = &result.certificate()?.ci_claims;
    claims.source_repository_uri.clone().or_else(|| {
        let origin: String = result.identity()?.as_str().split_inclusive('/').take(3).collect();
        Some(origin + claims.deprecated_github.workflow_repository.as_ref()?)
    })
}

/// When a log or timestamp authority of the trusted root saw `key`'s signature over `subject`, if one did.
pub(crate) fn logged_time(
    bundle_json: &[u8],
    subject: &Sha256,
    key: &PublicKey,
    trusted_root: Option<&[u8]>,
) -> Option<Timestamp> {
    let bundle = SigstoreBundle::parse(bundle_json).ok().filter(|it| it.has_log_entry() || it.has_timestamp())?;
    let root = TrustedRoot::given_or_embedded(trusted_root).ok()?;
    let signer = ExpectedSigner(Expected::Key(DerPublicKey::new(key.to_der())));
    bundle.verify(Artifact::Digest(*subject), &signer, &root).ok()?.time
}
