//! A key's signature with no log entry and no timestamp, which the library refuses to look at.

use std::slice;

use sealcask_manifests::{Error, Result, json};
use sigstore_types::bundle::MessageSignature;
use sigstore_types::{
    ArtifactDigest, DerPublicKey, DsseEnvelope, HashAlgorithm, Sha256Hash, Sha512Hash, SignatureContent, Statement,
};
use sigstore_verify::crypto::{self, ArtifactHasher, KeyAlgorithm, SigningScheme};

use super::{Artifact, read_whole, refusal};

const IN_TOTO: &str = "application/vnd.in-toto+json";

pub(super) fn verify(content: &SignatureContent, artifact: Artifact<'_>, key: &DerPublicKey) -> Result<()> {
    let algorithm = KeyAlgorithm::from_spki(key).map_err(from_crypto)?;
    match content {
        SignatureContent::DsseEnvelope(envelope) => {
            crypto::verify_signature(key, &envelope.pae(), &envelope.signature.sig, algorithm.default_signing_scheme())
                .map_err(|_| refusal::invalid_signature())?;
            check_subject(envelope, artifact)
        }
        SignatureContent::MessageSignature(signed) => verify_message(signed, artifact, key, scheme(algorithm, signed)?),
        _ => Err(Error::malformed("the signature is of an unknown kind")),
    }
}

fn scheme(algorithm: KeyAlgorithm, signed: &MessageSignature) -> Result<SigningScheme> {
    match signed.message_digest.as_ref().map(|digest| digest.algorithm) {
        Some(HashAlgorithm::Sha2512) if algorithm == KeyAlgorithm::Ed25519 => Ok(SigningScheme::Ed25519Ph),
        Some(hash) => algorithm.resolve_signing_scheme(hash).map_err(|_| refusal::invalid_signature()),
        None => Ok(algorithm.default_signing_scheme()),
    }
}

fn verify_message(
    signed: &MessageSignature,
    artifact: Artifact<'_>,
    key: &DerPublicKey,
    scheme: SigningScheme,
) -> Result<()> {
    let stated = signed.message_digest.as_ref();
    let check_stated = |found: &ArtifactDigest| match stated {
        Some(stated) if stated.digest != found.as_bytes() => Err(refusal::other_content()),
        _ => Ok(()),
    };
    let outcome = match (scheme.hash_algorithm(), artifact) {
        (Some(hash), artifact) => {
            let digest = digest_of(artifact, hash)?;
            check_stated(&digest)?;
            crypto::verify_signature_prehashed(key, digest.as_bytes(), &signed.signature, scheme)
        }
        (None, Artifact::Content(reader)) => {
            let bytes = read_whole(reader)?;
            if let Some(stated) = stated {
                check_stated(&digest_of(Artifact::Content(&mut bytes.as_slice()), stated.algorithm)?)?;
            }
            crypto::verify_signature(key, &bytes, &signed.signature, scheme)
        }
        (None, Artifact::Digest(_)) => return Err(refusal::needs_content()),
    };
    outcome.map_err(|_| refusal::invalid_signature())
}

fn check_subject(envelope: &DsseEnvelope, artifact: Artifact<'_>) -> Result<()> {
    if envelope.payload_type != IN_TOTO {
        return Err(Error::malformed("the signed payload is not an in-toto statement"));
    }
    let statement: Statement = json::parse(envelope.payload.as_bytes(), "the signed statement")?;
    let is_subject = if statement.subject_algorithms().contains(&HashAlgorithm::Sha2256) {
        let digest = digest_of(artifact, HashAlgorithm::Sha2256)?;
        Sha256Hash::try_from(digest.as_bytes()).is_ok_and(|digest| statement.matches_sha256(&digest))
    } else {
        let digest = digest_of(artifact, HashAlgorithm::Sha2512)?;
        Sha512Hash::try_from(digest.as_bytes()).is_ok_and(|digest| statement.matches_sha512(&digest))
    };
    if is_subject { Ok(()) } else { Err(refusal::other_content()) }
}

fn digest_of(artifact: Artifact<'_>, algorithm: HashAlgorithm) -> Result<ArtifactDigest> {
    match artifact {
        Artifact::Content(reader) => {
            let mut hasher = ArtifactHasher::new(algorithm).map_err(from_crypto)?;
            crypto::hash_reader(reader, slice::from_mut(&mut hasher)).map_err(refusal::unreadable)?;
            Ok(hasher.finalize())
        }
        Artifact::Digest(digest) if algorithm == HashAlgorithm::Sha2256 => Ok(Sha256Hash::new(digest.0).into()),
        Artifact::Digest(_) => Err(refusal::needs_content()),
    }
}

fn from_crypto(cause: crypto::Error) -> Error {
    Error::malformed("the signature uses an algorithm that sealcask does not know").with("cause", cause)
}
