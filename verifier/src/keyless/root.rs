//! The certificate authorities, logs and timestamp authorities that are believed.

use jiff::Timestamp;
use sealcask_manifests::{Error, ErrorKind, Result, json, text};
use serde_json::Value;
use sigstore_trust_root::SIGSTORE_PRODUCTION_TRUSTED_ROOT;
use sigstore_verify::Verifier;

use super::SigstoreBundle;

const MEDIA_TYPES: [&str; 3] = [
    "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
    "application/vnd.dev.sigstore.trustedroot.v0.1+json",
    "application/vnd.dev.sigstore.trustedroot.v0.2+json",
];

/// A Sigstore instance's `trusted_root.json`.
pub struct TrustedRoot {
    document: sigstore_trust_root::TrustedRoot,
    verifier: Verifier,
}

impl TrustedRoot {
    /// That of Sigstore's public instance, as of this release.
    pub fn embedded() -> Result<Self> {
        Self::parse(SIGSTORE_PRODUCTION_TRUSTED_ROOT.as_bytes())
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = text::decode(bytes)?.text;
        let malformed = |cause: String| Error::malformed("the trusted root is malformed").with("cause", cause);
        let written = with_addresses(json::parse(text.as_bytes(), "the trusted root")?);
        let document: sigstore_trust_root::TrustedRoot =
            serde_json::from_value(written).map_err(|cause| malformed(cause.to_string()))?;
        if !MEDIA_TYPES.contains(&document.media_type.as_str()) {
            return Err(malformed(format!("`{}` is not a known type of trusted root", document.media_type)));
        }
        let verifier = Verifier::new(&document).map_err(|cause| malformed(cause.to_string()))?;
        Ok(Self { document, verifier })
    }

    pub fn given_or_embedded(bytes: Option<&[u8]>) -> Result<Self> {
        bytes.map_or_else(Self::embedded, Self::parse)
    }

    pub(super) fn verifier(&self) -> &Verifier {
        &self.verifier
    }

    /// The bundle format forbids a root in the chain. The library would pass over it.
    pub(super) fn check_chain_has_no_root(&self, bundle: &SigstoreBundle) -> Result<()> {
        let chain = bundle.chain();
        let mut roots = self.document.certificate_authorities.iter().filter_map(|it| it.cert_chain.certificates.last());
        if roots.any(|root| chain.contains(&root.raw_bytes.as_bytes())) {
            return Err(Error::malformed("the signature's certificate chain holds a root certificate"));
        }
        Ok(())
    }

    /// The library bounds a log key's life only for entries that carry their own time, which Rekor v2's do not.
    pub(super) fn check_logs_were_open(&self, bundle: &SigstoreBundle, signed: Option<Timestamp>) -> Result<()> {
        let entries = &bundle.0.verification_material.tlog_entries;
        let used = self.document.tlogs.iter().filter(|log| entries.iter().any(|entry| entry.log_id == log.log_id));
        let closed = used.filter_map(|log| log.public_key.valid_for?.end).min();
        match closed.zip(signed) {
            Some((closed, signed)) if closed < signed => {
                Err(Error::new(ErrorKind::Untrusted, "the signature is newer than the end of its log's key")
                    .with("signed", signed)
                    .with("key valid until", closed))
            }
            _ => Ok(()),
        }
    }
}

/// The format leaves an empty address out, and the library wants one.
fn with_addresses(mut root: Value) -> Value {
    let lists = [
        ("certificateAuthorities", "uri"),
        ("timestampAuthorities", "uri"),
        ("tlogs", "baseUrl"),
        ("ctlogs", "baseUrl"),
    ];
    for (list, key) in lists {
        let services = root.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for service in services.filter_map(Value::as_object_mut) {
            service.entry(key).or_insert("".into());
        }
    }
    root
}
