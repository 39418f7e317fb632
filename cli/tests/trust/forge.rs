//! Takes a bundle apart and puts it together again with other libraries than the product's, hashes made to fit.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use sealcask_manifests::Sha256;
use sealcask_testkit::Fixture;
use sealcask_verifier::oci;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::support::private_key;

pub(crate) const APP: usize = 2;
pub(crate) const MANIFEST: usize = 3;
pub(crate) const OUR_PREDICATE: &str = "urn:sealcask:signature:v1";

/// A tar's headers, extended ones included, each with its content.
pub(crate) type Members = Vec<(Header, Vec<u8>)>;

#[derive(Clone)]
pub(crate) struct Forge {
    pub image: Value,
    pub config: Value,
    /// Compressed.
    pub layers: Vec<Vec<u8>>,
    /// Sigstore bundles.
    pub signatures: Vec<Value>,
}

impl Forge {
    pub(crate) fn of(fixture: &Fixture) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let digest = fixture.write(&folder.path().join("x"));
        let files: BTreeMap<String, Vec<u8>> = untar(&fs::read(folder.path().join("x")).unwrap())
            .into_iter()
            .map(|(header, content)| (path_of(&header).replace("blobs/sha256/", "sha256:"), content))
            .collect();
        let blob = |descriptor: &Value| files[descriptor["digest"].as_str().unwrap()].clone();
        let image: Value = serde_json::from_slice(&files[&digest.to_string()]).unwrap();
        let config = serde_json::from_slice(&blob(&image["config"])).unwrap();
        let layers = image["layers"].as_array().unwrap().iter().map(blob).collect();
        Self { image, config, layers, signatures: Vec::new() }
    }

    pub(crate) fn tar(&self, layer: usize) -> Vec<u8> {
        let mut tar = Vec::new();
        flate2::read::GzDecoder::new(&self.layers[layer][..]).read_to_end(&mut tar).unwrap();
        tar
    }

    pub(crate) fn set_tar(&mut self, layer: usize, tar: &[u8]) {
        self.layers[layer] = gzip(tar);
        self.config["rootfs"]["diff_ids"][layer] = json!(Sha256::of(tar));
    }

    pub(crate) fn edit_layer(&mut self, layer: usize, change: impl FnOnce(&mut Members)) {
        let mut members = untar(&self.tar(layer));
        change(&mut members);
        self.set_tar(layer, &tar(members));
    }

    pub(crate) fn edit_manifest(&mut self, change: impl FnOnce(String) -> String) {
        let text = change(String::from_utf8(untar(&self.tar(MANIFEST)).remove(0).1).unwrap());
        self.config["config"]["Labels"]["sealcask.manifest.digest"] = json!(Sha256::of(text.as_bytes()));
        self.set_tar(MANIFEST, &tar(vec![member(EntryType::Regular, "cask/manifest.json", text.as_bytes())]));
    }

    /// What a signer would say of the image as it is now.
    pub(crate) fn statement(&self, predicate_type: &str, predicate: Value) -> Value {
        json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{"digest": {"sha256": Sha256::of(&self.image_bytes()).hex()}}],
            "predicateType": predicate_type,
            "predicate": predicate,
        })
    }

    pub(crate) fn sign(&mut self, key: &str, statement: &Value) -> &mut Self {
        let (key, payload) = (private_key(key), statement.to_string());
        let signature =
            key.sign(format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len()).as_bytes());
        self.signatures.push(json!({
            "mediaType": oci::SIGSTORE_BUNDLE,
            "verificationMaterial": {"publicKey": {"hint": key.public_key().id().hint()}},
            "dsseEnvelope": {
                "payload": BASE64_STANDARD.encode(payload),
                "payloadType": "application/vnd.in-toto+json",
                "signatures": [{"sig": BASE64_STANDARD.encode(signature)}],
            },
        }));
        self
    }

    pub(crate) fn sign_at(&mut self, key: &str, time: impl ToString) -> &mut Self {
        self.sign(key, &self.statement(OUR_PREDICATE, json!({"signedAt": time.to_string()})))
    }

    /// Signed by `first`.
    pub(crate) fn signed(&mut self) -> &mut Self {
        self.sign_at("first", "2026-01-01T00:00:00Z")
    }

    pub(crate) fn write(&self, path: &Path) {
        fs::write(path, tar(self.members(|_| ()))).unwrap();
    }

    /// The members of the `.cask`, after `change` has had the index.
    pub(crate) fn members(&self, change: impl FnOnce(&mut Value)) -> Members {
        let mut blobs =
            [self.layers.clone(), vec![self.config.to_string().into(), self.image_bytes(), b"{}".into()]].concat();
        let image = descriptor(oci::IMAGE_MANIFEST, &self.image_bytes());
        let mut index = json!({"schemaVersion": 2, "manifests": [image]});
        for signature in self.signatures.iter().map(Value::to_string) {
            let referrer = json!({
                "schemaVersion": 2, "mediaType": oci::IMAGE_MANIFEST, "artifactType": oci::SIGSTORE_BUNDLE, "subject": image,
                "config": descriptor(oci::EMPTY, b"{}"), "layers": [descriptor(oci::SIGSTORE_BUNDLE, signature.as_bytes())],
            });
            let mut entry = descriptor(oci::IMAGE_MANIFEST, referrer.to_string().as_bytes());
            entry["artifactType"] = json!(oci::SIGSTORE_BUNDLE);
            index["manifests"].as_array_mut().unwrap().push(entry);
            blobs.extend([signature.into(), referrer.to_string().into()]);
        }
        change(&mut index);
        let mut files: BTreeMap<String, Vec<u8>> =
            blobs.into_iter().map(|blob| (format!("./blobs/sha256/{}", Sha256::of(&blob).hex()), blob)).collect();
        files.extend([("./oci-layout".into(), oci::LAYOUT.into()), ("./index.json".into(), index.to_string().into())]);
        files.iter().map(|(path, content)| member(EntryType::Regular, path, content)).collect()
    }

    fn image_bytes(&self) -> Vec<u8> {
        let mut image = self.image.clone();
        image["config"] = descriptor(oci::CONFIG, self.config.to_string().as_bytes());
        for (index, layer) in self.layers.iter().enumerate() {
            image["layers"][index]["digest"] = json!(Sha256::of(layer));
            image["layers"][index]["size"] = json!(layer.len());
        }
        image.to_string().into()
    }
}

fn descriptor(media_type: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": Sha256::of(bytes), "size": bytes.len()})
}

pub(crate) fn member(kind: EntryType, path: &str, content: &[u8]) -> (Header, Vec<u8>) {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_size(content.len() as u64);
    (header, content.to_vec())
}

pub(crate) fn pax(key: &str, value: &str) -> (Header, Vec<u8>) {
    let rest = format!(" {key}={value}\n");
    member(EntryType::XHeader, "pax", format!("{}{rest}", rest.len() + 2).as_bytes())
}

pub(crate) fn path_of(header: &Header) -> String {
    String::from_utf8(header.path_bytes().into_owned()).unwrap()
}

pub(crate) fn untar(tar: &[u8]) -> Members {
    let read = |mut entry: tar::Entry<'_, &[u8]>| {
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        (entry.header().clone(), content)
    };
    tar::Archive::new(tar).entries().unwrap().raw(true).map(|entry| read(entry.unwrap())).collect()
}

pub(crate) fn tar(members: Members) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (mut header, content) in members {
        header.set_cksum();
        builder.append(&header, &content[..]).unwrap();
    }
    builder.into_inner().unwrap()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
