//! Public keys, and the signers that a policy counts.

use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use derive_more::Display;

use crate::{Error, Result, Sha256, pem, serde_as_string};

/// The DER of a SubjectPublicKeyInfo, up to the key itself (RFC 8410 section 4, RFC 5480 section 2).
const ED25519_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
const P256_PREFIX: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";
const UNCOMPRESSED_POINT: u8 = 4;

/// A key has one encoding only, so that it cannot count twice, or dodge its revocation, under another.
#[derive(Display, Clone, Copy, Debug, PartialEq, Eq)]
#[display("{}", self.to_pem())]
pub enum PublicKey {
    Ed25519([u8; 32]),
    /// An uncompressed SEC1 point.
    P256([u8; 65]),
}

impl PublicKey {
    /// Reads a `PUBLIC KEY` PEM file.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let blocks = pem::parse(bytes)?;
        match blocks.as_slice() {
            [block] if block.label == "PUBLIC KEY" => Self::from_der(&block.bytes),
            _ if blocks.iter().any(|block| block.label.ends_with("PRIVATE KEY")) => {
                Err(Error::malformed("this is a private key").help("give the public key, whose file ends in `.pub`"))
            }
            [block] => Err(Error::malformed(format!("this is a `{}`, not a `PUBLIC KEY`", block.label))
                .help("give the `.pub` file of `sealcask keygen` or `cosign generate-key-pair`")),
            _ => Err(Error::malformed(format!("there are {} PEM blocks, not one public key", blocks.len()))
                .help("give each key on its own")),
        }
    }

    fn from_der(der: &[u8]) -> Result<Self> {
        let ed25519 = || der.strip_prefix(ED25519_PREFIX)?.try_into().ok().map(Self::Ed25519);
        let point = der.strip_prefix(P256_PREFIX).filter(|point| point.first() == Some(&UNCOMPRESSED_POINT));
        ed25519().or_else(|| point?.try_into().ok().map(Self::P256)).ok_or_else(|| {
            Error::malformed("the public key is neither Ed25519 nor uncompressed ECDSA P-256")
                .help("make a key with `sealcask keygen` or `cosign generate-key-pair`")
        })
    }

    /// The key's SubjectPublicKeyInfo.
    pub fn to_der(&self) -> Vec<u8> {
        match self {
            Self::Ed25519(key) => [ED25519_PREFIX, key].concat(),
            Self::P256(point) => [P256_PREFIX, point].concat(),
        }
    }

    pub fn to_pem(&self) -> String {
        pem::encode("PUBLIC KEY", &self.to_der())
    }

    pub fn id(&self) -> KeyId {
        KeyId(Sha256::of(&self.to_der()))
    }

    pub fn algorithm(&self) -> &'static str {
        match self {
            Self::Ed25519(_) => "ed25519",
            Self::P256(_) => "ecdsa-p256",
        }
    }
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text.as_bytes())
    }
}

serde_as_string!(PublicKey);

/// The SHA-256 of a key's SubjectPublicKeyInfo. It is written `key:HEX`, so that it is never taken for a bundle's.
#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[display("key:{}", _0.hex())]
pub struct KeyId(Sha256);

impl KeyId {
    /// As a Sigstore bundle names its key.
    pub fn hint(&self) -> String {
        BASE64_STANDARD.encode(self.0.0)
    }

    pub fn from_hint(hint: &str) -> Option<Self> {
        Some(Self(Sha256(BASE64_STANDARD.decode(hint).ok()?.try_into().ok()?)))
    }
}

/// Reads `key:HEX`, or the key itself as PEM.
impl FromStr for KeyId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some(digits) = text.strip_prefix("key:") else {
            return Ok(text.parse::<PublicKey>()?.id());
        };
        format!("sha256:{digits}").parse().map(Self).map_err(|_| {
            Error::malformed(format!("`{text}` is not a key's id"))
                .help("write `key:` and 64 lower-case hex digits, as `sealcask trust list` shows it")
        })
    }
}

serde_as_string!(KeyId);

/// Whoever a signature was proven to come from.
#[derive(Display, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signer {
    Key(KeyId),
    /// The holder of a Sigstore certificate.
    #[display("identity:{subject}{ISSUED_BY}{issuer}")]
    Identity {
        subject: String,
        issuer: String,
    },
}

impl Signer {
    /// Who it is, for counting and for owning a home. A CI workflow is `URL@ref`, and is the same party at every ref.
    #[must_use]
    pub fn party(&self) -> Self {
        match self {
            Self::Identity { subject, issuer } if subject.starts_with("https://") => {
                let workflow = subject.split('@').next().unwrap_or_default();
                Self::Identity { subject: workflow.to_owned(), issuer: issuer.clone() }
            }
            other => other.clone(),
        }
    }
}

const ISSUED_BY: &str = " issued by ";

impl FromStr for Signer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.strip_prefix("identity:").and_then(|rest| rest.rsplit_once(ISSUED_BY)) {
            Some((subject, issuer)) => Ok(Self::Identity { subject: subject.to_owned(), issuer: issuer.to_owned() }),
            None => text.parse().map(Self::Key),
        }
    }
}

serde_as_string!(Signer);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_signers_read_back() {
        let key = PublicKey::Ed25519([7; 32]);
        assert_eq!(key.to_pem().parse::<PublicKey>().unwrap(), key);
        assert_eq!(key.to_pem().parse::<KeyId>().unwrap(), key.id());
        for signer in [Signer::Key(key.id()), Signer::Identity { subject: "a@b".into(), issuer: "https://c".into() }] {
            assert_eq!(signer.to_string().parse::<Signer>().unwrap(), signer);
        }
    }

    #[test]
    fn a_second_encoding_of_a_point_is_refused() {
        let hybrid = PublicKey::P256([6; 65]).to_pem();
        assert!(hybrid.parse::<PublicKey>().unwrap_err().message().contains("uncompressed"));
    }

    #[test]
    fn a_private_key_is_named_and_never_shown() {
        let error = pem::encode("PRIVATE KEY", b"secret").parse::<PublicKey>().unwrap_err();
        assert!(error.message().contains("private key") && !error.to_string().contains("c2VjcmV0"));
    }
}
