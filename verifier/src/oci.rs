//! The OCI documents that a bundle is made of.

use std::collections::BTreeMap;

use sealcask_manifests::{Error, Manifest, Result, Sha256, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::ImageConfig;

pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const IMAGE_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
pub const EMPTY: &str = "application/vnd.oci.empty.v1+json";
pub const SIGSTORE_BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";

/// The config of every signature's referrer.
pub const EMPTY_CONFIG: &[u8] = b"{}";
/// The content of an image layout's `oci-layout` file.
pub const LAYOUT: &[u8] = br#"{"imageLayoutVersion":"1.0.0"}"#;
/// The annotation that names an image in a layout.
pub const REF_NAME: &str = "org.opencontainers.image.ref.name";
/// The annotation of a layout's index that lists the referrers' digests, with commas between. As entries of the index,
/// scanners would take them for further images.
pub const REFERRERS: &str = "dev.sealcask.referrers";

/// The most that an index, an image manifest, a config or a signature may take.
pub const MAX_DOCUMENT_BYTES: u64 = 1 << 20;
/// Base, runtime, app and manifest.
pub(crate) const LAYER_COUNT: usize = 4;

pub(crate) type Annotations = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: Sha256,
    pub size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    #[serde(default, skip_serializing_if = "Annotations::is_empty")]
    pub annotations: Annotations,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<Value>,
}

impl Descriptor {
    pub fn new(media_type: &str, digest: Sha256, size: u64) -> Self {
        let media_type = media_type.to_owned();
        Self { media_type, digest, size, artifact_type: None, annotations: Annotations::new(), platform: None }
    }

    pub fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self::new(media_type, Sha256::of(bytes), bytes.len() as u64)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    schema_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    media_type: Option<String>,
    pub manifests: Vec<Descriptor>,
    #[serde(default, skip_serializing_if = "Annotations::is_empty")]
    pub annotations: Annotations,
}

impl Index {
    pub fn new(manifests: Vec<Descriptor>) -> Self {
        Self { schema_version: 2, media_type: Some(INDEX.to_owned()), manifests, annotations: Annotations::new() }
    }
}

/// An image's manifest, or a referrer's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ImageManifest {
    pub schema_version: u32,
    pub media_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Descriptor>,
    #[serde(default, skip_serializing_if = "Annotations::is_empty")]
    pub annotations: Annotations,
}

impl ImageManifest {
    pub(crate) fn new(config: Descriptor, layers: Vec<Descriptor>) -> Self {
        Self {
            schema_version: 2,
            media_type: IMAGE_MANIFEST.to_owned(),
            artifact_type: None,
            config,
            layers,
            subject: None,
            annotations: Annotations::new(),
        }
    }
}

/// A compressed layer, and the SHA-256 of its tar.
#[derive(Clone, Debug)]
pub struct PackedLayer {
    pub blob: Descriptor,
    pub diff_id: Sha256,
}

/// The two documents that tie an image's layers together.
pub struct ImageDocuments {
    pub config: Vec<u8>,
    pub image_manifest: Vec<u8>,
}

impl ImageDocuments {
    /// `manifest_hash` is that of `/cask/manifest.json`, which the last of `layers` holds.
    pub fn new(manifest: &Manifest, manifest_hash: Sha256, layers: &[PackedLayer]) -> Result<Self> {
        let diff_ids = layers.iter().map(|layer| layer.diff_id).collect();
        let config = json::to_compact(&ImageConfig::new(manifest, manifest_hash, diff_ids))?;
        let blobs = layers.iter().map(|layer| layer.blob.clone()).collect();
        let image_manifest = json::to_compact(&ImageManifest::new(Descriptor::of(CONFIG, &config), blobs))?;
        Ok(Self { config, image_manifest })
    }
}

/// Parses a document that may hold no field beyond those of `T`.
///
/// Runtimes act on fields that we would pass over, such as `urls`, and Go reads `Layers` as `layers`.
pub(crate) fn parse_exactly<T: Serialize + for<'a> Deserialize<'a>>(bytes: &[u8], what: &str) -> Result<T> {
    let (document, written): (T, Value) = (json::parse(bytes, what)?, json::parse(bytes, what)?);
    let understood = json::parse(&json::to_compact(&document)?, what)?;
    match first_extra_field(&written, &understood) {
        Some(field) => Err(Error::malformed(format!("{what} has the field `{field}`, which a bundle may not use"))),
        None => Ok(document),
    }
}

fn first_extra_field<'a>(written: &'a Value, understood: &Value) -> Option<&'a str> {
    match written {
        Value::Object(fields) => fields.iter().find_map(|(key, value)| match understood.get(key) {
            Some(known) => first_extra_field(value, known),
            None if key == "annotations" && value.as_object().is_some_and(|map| map.is_empty()) => None,
            None => Some(key.as_str()),
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(at, item)| first_extra_field(item, &understood[at])),
        _ => None,
    }
}

/// Whether an annotation or a label only describes an image. Runtimes obey some others.
pub(crate) fn is_descriptive(key: &str) -> bool {
    key.starts_with("org.opencontainers.image.")
}
