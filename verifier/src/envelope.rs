//! What a signature says: an in-toto statement, in a DSSE envelope, in a Sigstore bundle.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use p256::ecdsa::signature::Verifier;
use sealcask_manifests::{Error, KeyId, PublicKey, Result, Sha256, json};
use serde_json::{Value, json};

use crate::oci;

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPES: [&str; 2] = ["https://in-toto.io/Statement/v1", "https://in-toto.io/Statement/v0.1"];
const BUNDLE_TYPES: [&str; 2] = [oci::SIGSTORE_BUNDLE, "application/vnd.dev.sigstore.bundle+json;version=0.3"];
pub(crate) const OUR_PREDICATE: &str = "urn:sealcask:signature:v1";
pub(crate) const COSIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

/// Whether `signature` is `key`'s on `message`: plain Ed25519, or DER ECDSA over SHA-256.
pub(crate) fn key_signed(key: &PublicKey, message: &[u8], signature: &[u8]) -> bool {
    let verified = match key {
        PublicKey::Ed25519(key) => ed25519_dalek::VerifyingKey::from_bytes(key)
            .and_then(|key| key.verify_strict(message, &ed25519_dalek::Signature::from_slice(signature)?)),
        PublicKey::P256(point) => p256::ecdsa::VerifyingKey::from_sec1_bytes(point)
            .and_then(|key| key.verify(message, &p256::ecdsa::Signature::from_der(signature)?)),
    };
    verified.is_ok()
}

/// The Sigstore bundle in which `key` vouches for what has that name and digest.
pub(crate) fn seal(
    (name, digest): (&str, Sha256),
    key: &PublicKey,
    at: Timestamp,
    sign: impl FnOnce(&[u8]) -> Vec<u8>,
) -> Result<Vec<u8>> {
    let payload = json::to_compact(&json!({
        "_type": STATEMENT_TYPES[0],
        "subject": [{"name": name, "digest": {"sha256": digest.hex()}}],
        "predicateType": OUR_PREDICATE,
        "predicate": {"publicKey": key, "signedAt": format!("{at:.0}")},
    }))?;
    json::to_compact(&json!({
        "mediaType": oci::SIGSTORE_BUNDLE,
        "verificationMaterial": {"publicKey": {"hint": key.id().hint()}},
        "dsseEnvelope": {
            "payload": BASE64_STANDARD.encode(&payload),
            "payloadType": PAYLOAD_TYPE,
            "signatures": [{"sig": BASE64_STANDARD.encode(sign(&signed_bytes(&payload)))}],
        },
    }))
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

pub(crate) struct Envelope {
    pub claimed_key: Option<KeyId>,
    pub has_certificate: bool,
    payload: Vec<u8>,
    signature: Vec<u8>,
}

impl Envelope {
    pub(crate) fn parse(bundle: &[u8]) -> Result<Self> {
        let bundle: Value = json::parse(bundle, "the signature")?;
        let (material, envelope) = (&bundle["verificationMaterial"], &bundle["dsseEnvelope"]);
        if !BUNDLE_TYPES.iter().any(|known| bundle["mediaType"] == *known) || envelope["payloadType"] != PAYLOAD_TYPE {
            return Err(Error::malformed("it is not a Sigstore bundle v0.3 around an in-toto statement"));
        }
        let Some([only]) = envelope["signatures"].as_array().map(Vec::as_slice) else {
            return Err(Error::malformed("its envelope does not hold exactly one signature"));
        };
        let decode = |field: &Value| {
            let bytes = field.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
            bytes.ok_or_else(|| Error::malformed("its envelope is not valid base64"))
        };
        Ok(Self {
            claimed_key: material["publicKey"]["hint"].as_str().and_then(KeyId::from_hint),
            has_certificate: material.get("certificate").is_some(),
            payload: decode(&envelope["payload"])?,
            signature: decode(&only["sig"])?,
        })
    }

    /// The one of `keys` that made the signature. The claim only saves trying the others.
    pub(crate) fn signing_key<'a>(&self, keys: &[&'a PublicKey]) -> Result<&'a PublicKey> {
        let message = signed_bytes(&self.payload);
        let made_it = |key: &&PublicKey| key_signed(key, &message, &self.signature);
        match keys.iter().copied().find(|key| Some(key.id()) == self.claimed_key) {
            Some(claimed) if made_it(&claimed) => Ok(claimed),
            Some(claimed) => Err(Error::other(format!("it claims to be by {}, and is not valid", claimed.id()))),
            None => keys.iter().copied().find(made_it).ok_or_else(|| match self.claimed_key {
                Some(id) => Error::other(format!("it claims to be by {id}, which is not trusted")),
                None => Error::other("it is by no trusted key"),
            }),
        }
    }

    pub(crate) fn claimed_predicate(&self) -> Option<String> {
        let statement: Value = json::parse(&self.payload, "its statement").ok()?;
        statement["predicateType"].as_str().map(str::to_owned)
    }

    /// The key that the statement offers to a reader who has none.
    pub(crate) fn offered_key(&self) -> Option<PublicKey> {
        let statement: Value = json::parse(&self.payload, "its statement").ok()?;
        statement["predicate"]["publicKey"].as_str()?.parse().ok()
    }

    /// Checks that the statement, once authenticated, is leave to launch `image`. Gives the time it states, if any.
    pub(crate) fn check_statement(&self, image: &Sha256) -> Result<Option<Timestamp>> {
        let statement: Value = json::parse(&self.payload, "its statement")?;
        if !STATEMENT_TYPES.iter().any(|known| statement["_type"] == *known) {
            return Err(Error::other("it is not an in-toto statement"));
        }
        match statement["subject"].as_array().map(Vec::as_slice) {
            Some([subject]) if subject["digest"]["sha256"] == image.hex() => {}
            _ => return Err(Error::other("it was made for another image")),
        }
        match statement["predicateType"].as_str().unwrap_or_default() {
            OUR_PREDICATE => Ok(statement["predicate"]["signedAt"].as_str().and_then(|time| time.parse().ok())),
            COSIGN_PREDICATE => Ok(None),
            other => Err(Error::other(format!("it is an attestation of type `{other}`, not a signature"))),
        }
    }
}
