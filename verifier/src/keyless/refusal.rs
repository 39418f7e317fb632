//! The library's errors, sorted into our exit codes.

use std::io;

use sealcask_manifests::{Error, ErrorKind};
use sigstore_verify::{CertificateError, Error as Cause, TransparencyLogError};

use crate::authenticated::clock_is_behind;

pub(super) fn from_library(cause: Cause) -> Error {
    let untrusted = |message: &str| Error::new(ErrorKind::Untrusted, message);
    let or_none = |found: Option<String>| found.unwrap_or_else(|| "none".to_owned());
    match cause {
        Cause::ArtifactRead(cause) => unreadable(cause),
        Cause::ArtifactMismatch { .. } => other_content(),
        Cause::UnsupportedArtifact(_) => needs_content(),
        Cause::IdentityMismatch { expected, actual } => untrusted("the signature is by another identity")
            .with("expected", expected)
            .with("found", or_none(actual.map(|identity| identity.as_str().to_owned()))),
        Cause::IssuerMismatch { expected, actual } => untrusted("the signer's identity is from another issuer")
            .with("expected", expected)
            .with("found", or_none(actual)),
        Cause::TransparencyLog(TransparencyLogError::IntegratedTimeInFuture { time, now }) => {
            clock_is_behind(time, now).with_kind(ErrorKind::Untrusted)
        }
        Cause::SignatureInvalid { .. } => invalid_signature(),
        Cause::InvalidBundle(_)
        | Cause::UnsupportedBundle(_)
        | Cause::Bundle(_)
        | Cause::Types(_)
        | Cause::Certificate(CertificateError::Malformed(_))
        | Cause::TransparencyLog(TransparencyLogError::MalformedEntry(_)) => {
            Error::malformed("the signature is malformed").with("cause", cause)
        }
        Cause::TransparencyLog(TransparencyLogError::UnknownLog { .. })
        | Cause::Certificate(CertificateError::ChainInvalid(_) | CertificateError::NoValidAuthority { .. }) => {
            untrusted("the signature does not lead to the trusted root")
                .with("cause", cause)
                .help("if it is from a private or newer Sigstore instance, give that instance's trusted root")
        }
        _ => untrusted("the evidence for the signature does not hold").with("cause", cause),
    }
}

pub(super) fn other_content() -> Error {
    Error::mismatch("the content is not what was signed").help("check that the file and the signature belong together")
}

pub(super) fn invalid_signature() -> Error {
    Error::new(ErrorKind::Untrusted, "the signature is not valid for this signer and this content")
}

pub(super) fn needs_content() -> Error {
    Error::usage("this signature cannot be checked against a SHA-256 digest").help("name the file itself")
}

pub(super) fn unreadable(cause: io::Error) -> Error {
    Error::other("cannot read the signed content").with("cause", cause)
}
