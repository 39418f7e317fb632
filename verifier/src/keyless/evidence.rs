//! A Sigstore bundle of any version, parsed more strictly than the library does.

use sealcask_manifests::{Error, Result, json, text};
use serde_json::Value;
use sigstore_types::bundle::VerificationMaterialContent;
use sigstore_types::{Bundle, MediaType};

/// Log entries, timestamps and certificates in one bundle, each. Every one costs a signature check.
const MAX_ITEMS: usize = 32;

/// A signature and the evidence for it. Nothing in it has been checked yet.
pub struct SigstoreBundle(pub(super) Bundle);

impl SigstoreBundle {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = text::decode(bytes)?.text;
        let document: Value = json::parse(text.as_bytes(), "the signature").map_err(with_format_help)?;
        // The library takes the first of several alternatives, where another verifier may take the last.
        check_one_of(&document, &["messageSignature", "dsseEnvelope"])?;
        check_one_of(&document["verificationMaterial"], &["certificate", "x509CertificateChain", "publicKey"])?;
        let bundle = Self(Bundle::from_json(&text).map_err(malformed)?);
        bundle.check_counts()?;
        bundle.check_each_entry_is_vouched_for()?;
        Ok(bundle)
    }

    pub(super) fn has_certificate(&self) -> bool {
        !matches!(self.0.verification_material.content, VerificationMaterialContent::PublicKey(_))
    }

    pub(super) fn has_log_entry(&self) -> bool {
        !self.0.verification_material.tlog_entries.is_empty()
    }

    pub(super) fn has_timestamp(&self) -> bool {
        self.timestamp_count() > 0
    }

    /// The certificates of a chain, leaf first. A bundle with a lone certificate or a key has none.
    pub(super) fn chain(&self) -> Vec<&[u8]> {
        match &self.0.verification_material.content {
            VerificationMaterialContent::X509CertificateChain { certificates } => {
                certificates.iter().map(|certificate| certificate.raw_bytes.as_bytes()).collect()
            }
            _ => Vec::new(),
        }
    }

    fn timestamp_count(&self) -> usize {
        self.0.verification_material.timestamp_verification_data.rfc3161_timestamps.len()
    }

    fn check_counts(&self) -> Result<()> {
        let counts = [
            ("log entries", self.0.verification_material.tlog_entries.len()),
            ("timestamps", self.timestamp_count()),
            ("certificates", self.chain().len()),
        ];
        match counts.iter().find(|(_, count)| *count > MAX_ITEMS) {
            Some((what, _)) => Err(Error::malformed(format!("the signature is past the limit of {MAX_ITEMS} {what}"))),
            None => Ok(()),
        }
    }

    /// The library asks this of one entry, and lets the others ride along.
    fn check_each_entry_is_vouched_for(&self) -> Result<()> {
        for entry in &self.0.verification_material.tlog_entries {
            match self.0.media_type {
                MediaType::Bundle0_1 if entry.inclusion_promise.is_none() => {
                    return Err(malformed("a log entry has no inclusion promise"));
                }
                MediaType::Bundle0_1 => {}
                _ if entry.inclusion_proof.is_none() => return Err(malformed("a log entry has no inclusion proof")),
                _ => {}
            }
        }
        Ok(())
    }
}

fn check_one_of(object: &Value, keys: &[&str]) -> Result<()> {
    if keys.iter().filter(|key| object.get(**key).is_some()).count() != 1 {
        return Err(malformed(format!("it must have exactly one of `{}`", keys.join("`, `"))));
    }
    Ok(())
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    with_format_help(Error::malformed("the signature is not a well-formed Sigstore bundle").with("cause", cause))
}

fn with_format_help(error: Error) -> Error {
    error.help("a Sigstore bundle is the JSON file that `cosign sign-blob --bundle` writes")
}
