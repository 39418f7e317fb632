//! A private Sigstore instance: a certificate authority, a certificate log and a Rekor v1 log, with throwaway keys.
//! A test has the real cosign accept what it issues.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{Signature, SigningKey};
use p256::pkcs8::{EncodePrivateKey, EncodePublicKey};
use sealcask_manifests::{Integrity, Sha256};
use serde_json::{Value, json};

pub(crate) const ISSUER: &str = "https://issuer.example.test";
pub(crate) const COSIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const IN_TOTO: &str = "application/vnd.in-toto+json";
const SEQUENCE: u8 = 0x30;
const OCTETS: u8 = 0x04;

pub(crate) struct Key(SigningKey);

impl Key {
    pub(crate) fn from_seed(seed: &str) -> Self {
        Self(SigningKey::from_slice(&Sha256::of(seed.as_bytes()).0).unwrap())
    }

    pub(crate) fn private_pem(&self) -> String {
        pem("PRIVATE KEY", self.0.to_pkcs8_der().unwrap().as_bytes())
    }

    pub(crate) fn public_pem(&self) -> String {
        pem("PUBLIC KEY", &self.public_der())
    }

    fn public_der(&self) -> Vec<u8> {
        self.0.verifying_key().to_public_key_der().unwrap().into_vec()
    }

    fn id(&self) -> Sha256 {
        Sha256::of(&self.public_der())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Vec<u8> {
        let signature: Signature = self.0.sign(message);
        signature.to_der().as_bytes().to_vec()
    }
}

/// What a signer says, and when the log sees it.
#[derive(Clone, Copy)]
pub(crate) struct Statement<'a> {
    pub(crate) subject: Integrity,
    pub(crate) predicate_type: &'a str,
    pub(crate) at: Timestamp,
}

impl Statement<'_> {
    pub(crate) fn signing(subject: Sha256, hours_ago: i64) -> Self {
        Self {
            subject: Integrity::Sha256(subject),
            predicate_type: COSIGN_PREDICATE,
            at: Timestamp::now() - SignedDuration::from_hours(hours_ago),
        }
    }
}

pub(crate) struct Instance {
    authority: Key,
    certificate_log: Key,
    log: Key,
}

impl Instance {
    pub(crate) fn new(name: &str) -> Self {
        let [authority, certificate_log, log] =
            ["ca", "ct", "rekor"].map(|part| Key::from_seed(&format!("{name} {part}")));
        Self { authority, certificate_log, log }
    }

    pub(crate) fn trusted_root(&self) -> String {
        let since = json!({"start": "2020-01-01T00:00:00Z"});
        let log = |key: &Key| {
            let public_key = json!({"rawBytes": base64(key.public_der()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": since});
            let id = json!({"keyId": base64(key.id().0)});
            json!([{"baseUrl": "https://log.example.test", "hashAlgorithm": "SHA2_256", "publicKey": public_key, "logId": id}])
        };
        let extensions =
            [extension(&[0x55, 29, 19], &der(SEQUENCE, &[1, 1, 0xff])), extension(&[0x55, 29, 15], &[3, 2, 1, 6])];
        let life = ["2020-01-01T00:00:00Z", "2049-01-01T00:00:00Z"].map(|time| time.parse().unwrap());
        let root = self.certify(&to_be_signed(&authority_name(), &self.authority, life, &extensions));
        let authority = json!({"certChain": {"certificates": [{"rawBytes": base64(root)}]}, "validFor": since});
        json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1", "certificateAuthorities": [authority],
            "tlogs": log(&self.log), "ctlogs": log(&self.certificate_log),
        })
        .to_string()
    }

    /// What `cosign sign` makes for a workflow whose URL is `identity`.
    pub(crate) fn sign_as(&self, identity: &str, statement: Statement<'_>) -> Value {
        self.sign_claiming(identity, &[], statement)
    }

    /// Each claim is the last number of one of Fulcio's extensions, and its text.
    pub(crate) fn sign_claiming(&self, identity: &str, claims: &[(u8, &str)], statement: Statement<'_>) -> Value {
        let key = Key::from_seed(identity);
        let certificate = self.issue(identity, claims, &key, statement.at);
        let mut bundle = self.logged(&key, &pem("CERTIFICATE", &certificate), statement);
        bundle["verificationMaterial"]["certificate"] = json!({"rawBytes": base64(certificate)});
        bundle
    }

    pub(crate) fn sign_with(&self, key: &Key, statement: Statement<'_>) -> Value {
        let mut bundle = self.logged(key, &key.public_pem(), statement);
        bundle["verificationMaterial"]["publicKey"] = json!({"hint": base64(key.id().0)});
        bundle
    }

    fn logged(&self, key: &Key, verifier_pem: &str, statement: Statement<'_>) -> Value {
        let payload = json!({
            "_type": "https://in-toto.io/Statement/v1", "subject": [{"digest": {statement.subject.algorithm(): statement.subject.hex()}}],
            "predicateType": statement.predicate_type, "predicate": {},
        })
        .to_string();
        let signature =
            base64(key.sign(format!("DSSEv1 {} {IN_TOTO} {} {payload}", IN_TOTO.len(), payload.len()).as_bytes()));
        let envelope = json!({"payload": base64(&payload), "payloadType": IN_TOTO, "signatures": [{"sig": signature}]});
        let hash = |text: &str| json!({"algorithm": "sha256", "value": Sha256::of(text.as_bytes()).hex()});
        let body = json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": {
            "envelopeHash": hash(&envelope.to_string()), "payloadHash": hash(&payload),
            "signatures": [{"signature": signature, "verifier": base64(verifier_pem)}],
        }});
        json!({
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "dsseEnvelope": envelope,
            "verificationMaterial": {"tlogEntries": [self.log_entry(&body.to_string(), statement.at)]},
        })
    }

    /// The second leaf of a log that has two.
    fn log_entry(&self, body: &str, at: Timestamp) -> Value {
        let id = self.log.id();
        let promised =
            json!({"body": base64(body), "integratedTime": at.as_second(), "logID": id.hex(), "logIndex": 1});
        let [sibling, leaf] = ["", body].map(|leaf| Sha256::of(&[b"\0", leaf.as_bytes()].concat()).0);
        let root = base64(Sha256::of(&[&[1], &sibling[..], &leaf].concat()).0);
        let note = format!("log.example.test - 1\n2\n{root}\n");
        let note_signature = base64([&id.0[..4], &self.log.sign(note.as_bytes())].concat());
        json!({
            "logIndex": "1", "logId": {"keyId": base64(id.0)}, "kindVersion": {"kind": "dsse", "version": "0.0.1"},
            "integratedTime": at.as_second().to_string(), "canonicalizedBody": base64(body),
            "inclusionPromise": {"signedEntryTimestamp": base64(self.log.sign(promised.to_string().as_bytes()))},
            "inclusionProof": {
                "logIndex": "1", "treeSize": "2", "rootHash": root, "hashes": [base64(sibling)],
                "checkpoint": {"envelope": format!("{note}\n\u{2014} log.example.test {note_signature}\n")},
            },
        })
    }

    /// A ten-minute certificate in Fulcio's profile.
    fn issue(&self, identity: &str, claims: &[(u8, &str)], key: &Key, at: Timestamp) -> Vec<u8> {
        let code_signing = der(6, &[0x2b, 6, 1, 5, 5, 7, 3, 3]);
        let mut extensions = vec![
            extension(&[0x55, 29, 15], &[3, 2, 7, 0x80]),
            extension(&[0x55, 29, 37], &der(SEQUENCE, &code_signing)),
            extension(&[0x55, 29, 17], &der(SEQUENCE, &der(0x86, identity.as_bytes()))),
            extension(&[0x2b, 6, 1, 4, 1, 0x83, 0xbf, 0x30, 1, 8], &der(0x0c, ISSUER.as_bytes())),
        ];
        for (number, text) in claims {
            let value = if *number < 8 { text.as_bytes().to_vec() } else { der(0x0c, text.as_bytes()) };
            extensions.push(extension(&[0x2b, 6, 1, 4, 1, 0x83, 0xbf, 0x30, 1, *number], &value));
        }
        let life = [-5, 5].map(|minutes| at + SignedDuration::from_mins(minutes));
        let nameless = der(SEQUENCE, &[]);
        let receipt = self.certificate_receipt(&to_be_signed(&nameless, key, life, &extensions), at);
        extensions
            .push(extension(&[0x2b, 6, 1, 4, 1, 0xd6, 0x79, 2, 4, 2], &der(OCTETS, &sized(2, &sized(2, &receipt)))));
        self.certify(&to_be_signed(&nameless, key, life, &extensions))
    }

    /// A signed certificate timestamp, by RFC 6962, section 3.2.
    fn certificate_receipt(&self, precertificate: &[u8], at: Timestamp) -> Vec<u8> {
        let time = at.as_millisecond().to_be_bytes();
        let signed = [&[0, 0], &time[..], &[0, 1], &self.authority.id().0, &sized(3, precertificate), &[0, 0]].concat();
        let signature = sized(2, &self.certificate_log.sign(&signed));
        [&[0], &self.certificate_log.id().0[..], &time, &[0, 0, 4, 3], &signature].concat()
    }

    fn certify(&self, content: &[u8]) -> Vec<u8> {
        let signature = der(3, &[&[0], &self.authority.sign(content)[..]].concat());
        der(SEQUENCE, &[content, &ecdsa_with_sha256(), &signature].concat())
    }
}

fn to_be_signed(subject: &[u8], key: &Key, life: [Timestamp; 2], extensions: &[Vec<u8>]) -> Vec<u8> {
    let life = life.map(|time| der(0x17, time.strftime("%y%m%d%H%M%SZ").to_string().as_bytes()));
    let fields = [
        der(0xa0, &der(2, &[2])),
        der(2, &[1]),
        ecdsa_with_sha256(),
        authority_name(),
        der(SEQUENCE, &life.concat()),
        subject.to_vec(),
        key.public_der(),
        der(0xa3, &der(SEQUENCE, &extensions.concat())),
    ];
    der(SEQUENCE, &fields.concat())
}

fn authority_name() -> Vec<u8> {
    der(SEQUENCE, &der(0x31, &der(SEQUENCE, &[der(6, &[0x55, 4, 3]), der(0x0c, b"throwaway")].concat())))
}

fn ecdsa_with_sha256() -> Vec<u8> {
    der(SEQUENCE, &der(6, &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2]))
}

fn extension(oid: &[u8], value: &[u8]) -> Vec<u8> {
    der(SEQUENCE, &[der(6, oid), der(OCTETS, value)].concat())
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    match content.len() {
        ..0x80 => [&[tag], &sized(1, content)[..]].concat(),
        0x80..0x100 => [&[tag, 0x81], &sized(1, content)[..]].concat(),
        _ => [&[tag, 0x82], &sized(2, content)[..]].concat(),
    }
}

/// `content` after its length in `width` bytes.
fn sized(width: usize, content: &[u8]) -> Vec<u8> {
    [&(content.len() as u64).to_be_bytes()[8 - width..], content].concat()
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<String> = der.chunks(48).map(base64).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}
