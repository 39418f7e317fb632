//! A fleet file as a registry holds it: an OCI artifact of one layer, signed as a bundle is.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sealcask_manifests::{Error, ErrorKind, PublicKey, Result, Sha256, Signer, json};

use crate::oci::{self, Descriptor, ImageManifest};
use crate::source::read_blob;
use crate::{BlobSource, Policies, Signature, signature};

const ARTIFACT_TYPE: &str = "application/vnd.sealcask.fleet.v1+toml";

/// Its content matches its digest. Nobody vouches for it until [`Self::check`] has passed.
pub struct FleetArtifact {
    manifest: Vec<u8>,
    content: Vec<u8>,
}

impl FleetArtifact {
    pub fn new(content: Vec<u8>) -> Result<Self> {
        let image = ImageManifest::new(
            Descriptor::of(oci::EMPTY, oci::EMPTY_CONFIG),
            vec![Descriptor::of(ARTIFACT_TYPE, &content)],
        );
        let manifest = json::to_compact(&ImageManifest { artifact_type: Some(ARTIFACT_TYPE.to_owned()), ..image })?;
        Ok(Self { manifest, content })
    }

    /// `None` if `manifest` is that of something else.
    pub fn load(source: &dyn BlobSource, manifest: Vec<u8>) -> Result<Option<Self>> {
        let parsed = json::parse::<ImageManifest>(&manifest, "the registry's manifest").ok();
        let Some(ImageManifest { layers, .. }) = parsed.filter(|it| it.artifact_type.as_deref() == Some(ARTIFACT_TYPE))
        else {
            return Ok(None);
        };
        let [layer] = layers.as_slice() else {
            return Err(Error::malformed("the fleet file's artifact does not have exactly one layer"));
        };
        Ok(Some(Self { content: read_blob(source, layer, "the fleet file")?, manifest }))
    }

    pub fn digest(&self) -> Sha256 {
        Sha256::of(&self.manifest)
    }

    pub fn oci_manifest(&self) -> &[u8] {
        &self.manifest
    }

    pub fn content(&self) -> &[u8] {
        &self.content
    }

    /// `sign` signs its argument with the private half of `key`.
    pub fn signature(&self, key: &PublicKey, at: Timestamp, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> Result<Signature> {
        Signature::create_on("fleet file", Descriptor::of(oci::IMAGE_MANIFEST, &self.manifest), key, at, sign)
    }

    /// Gives those of its signers whom `policies` name for fleet files. There is at least one.
    pub fn check(&self, source: &dyn BlobSource, policies: &Policies) -> Result<BTreeSet<Signer>> {
        let signatures = signature::read_all(source, &self.digest())?;
        if signatures.is_empty() {
            source.check_no_unread_signature(&self.digest())?;
            return Err(Error::new(ErrorKind::Unsigned, "the fleet file is unsigned")
                .with("digest", self.digest())
                .help("its publisher signs it with `sealcask sign REFERENCE --key KEY`"));
        }
        policies.apply_to_fleet(&self.digest(), &signatures, Timestamp::now())
    }
}
