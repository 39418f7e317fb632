//! npm's and PyPI's attestations, each as the Sigstore bundle that it is at heart.

use sealcask_manifests::{Error, ErrorKind, Integrity, Provenance, Result};
use sealcask_verifier::keyless::{SigstoreBundle, TrustedRoot};
use serde_json::{Value, json};

/// Each costs several checks of a signature.
const MAX_ATTESTATIONS: usize = 8;

/// The first that holds under one of `roots`. One that is about another archive is the error that is given first.
pub(crate) fn verify(document: &Value, archive: Integrity, roots: &[TrustedRoot]) -> Result<Provenance> {
    let of_npm = items(&document["attestations"]).filter_map(from_npm);
    let of_pypi =
        items(&document["attestation_bundles"]).flat_map(|group| items(&group["attestations"])).map(from_pypi);
    let mut failure: Option<Error> = None;
    for bundle in of_npm.chain(of_pypi).take(MAX_ATTESTATIONS) {
        for root in roots {
            match SigstoreBundle::parse(bundle.to_string().as_bytes()).and_then(|it| it.builder_of(archive, root)) {
                Ok(provenance) => return Ok(provenance),
                Err(error) if failure.is_none() || error.kind() == ErrorKind::Mismatch => failure = Some(error),
                Err(_) => {}
            }
        }
    }
    failure.map_or(Ok(Provenance::Absent), Err)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The registry's own receipt for a release says nothing of its source.
fn from_npm(attestation: &Value) -> Option<Value> {
    attestation["predicateType"].as_str().filter(|kind| kind.starts_with("https://slsa.dev/provenance/"))?;
    let mut bundle = attestation["bundle"].clone();
    // Early ones carry the root too, which the format has since forbidden.
    let chain =
        bundle.pointer_mut("/verificationMaterial/x509CertificateChain/certificates").and_then(Value::as_array_mut);
    chain.into_iter().for_each(|chain| chain.truncate(1));
    Some(bundle)
}

/// PEP 740.
fn from_pypi(attestation: &Value) -> Value {
    let (material, envelope) = (&attestation["verification_material"], &attestation["envelope"]);
    json!({
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": {"certificate": {"rawBytes": material["certificate"]}, "tlogEntries": material["transparency_entries"]},
        "dsseEnvelope": {
            "payload": envelope["statement"],
            "payloadType": "application/vnd.in-toto+json",
            "signatures": [{"sig": envelope["signature"]}],
        },
    })
}
