//! Copying what is attached to a release beside its signatures, such as SBOMs, and what is attached to those.

use std::collections::BTreeSet;

use sealcask_manifests::{ByteSize, Error, Result, Sha256, json};
use sealcask_verifier::BlobSource;
use sealcask_verifier::oci::Descriptor;
use serde_json::Value;

use crate::Repository;
use crate::attach::media_type_of;
use crate::referrers::{MAX_LISTED, digest_of, fallback_tag};

const MAX_BLOB_BYTES: ByteSize = ByteSize(4 << 30);
const MAX_BLOBS: usize = 4096;
/// cosign 2 keeps each kind under a tag of its own.
const COSIGN_ENDINGS: [&str; 3] = ["sig", "att", "sbom"];

pub(crate) struct Mirror<'a> {
    from: &'a Repository,
    to: &'a Repository,
    /// The signatures, which have been attached already.
    signatures: BTreeSet<Sha256>,
    manifests: usize,
    blobs: usize,
    bytes: u64,
}

impl<'a> Mirror<'a> {
    pub(crate) fn new(from: &'a Repository, to: &'a Repository, signatures: BTreeSet<Sha256>) -> Self {
        Self { from, to, signatures, manifests: 0, blobs: 0, bytes: 0 }
    }

    pub(crate) fn copy_attached(&mut self, subject: &Sha256) -> Result<()> {
        let mut copied = Vec::new();
        for referrer in self.from.known_referrers(subject)? {
            if !self.signatures.contains(&referrer) {
                copied.push(self.copy_by_digest(&referrer)?);
                self.copy_attached(&referrer)?;
            }
        }
        self.to.list_as_referrers(subject, &copied)?;
        COSIGN_ENDINGS
            .iter()
            .try_for_each(|ending| self.copy_tag(&format!("{}.{ending}", fallback_tag(subject)), subject))
    }

    /// The mirror's own may hold what the origin's does not.
    fn copy_tag(&mut self, tag: &str, subject: &Sha256) -> Result<()> {
        let Some(theirs) = self.from.under_tag(tag, subject)? else { return Ok(()) };
        let layers =
            |bytes: &[u8]| json::parse::<Value>(bytes, "an attached manifest").map(|it| listed(&it, "layers").to_vec());
        let (new, old) = (layers(&theirs)?, self.to.under_tag(tag, subject)?.map_or(Ok(Vec::new()), |it| layers(&it))?);
        if old.iter().any(|layer| !new.contains(layer)) {
            (self.to.warn)(&format!("the tag {tag} is left as it is, since it holds what the origin's does not"));
            return Ok(());
        }
        self.copy_as(tag, &theirs)
    }

    fn copy_by_digest(&mut self, digest: &Sha256) -> Result<Vec<u8>> {
        let missing = || Error::other("the registry lacks a manifest that it refers to").with("manifest", digest);
        let bytes = self.from.manifest(&digest.to_string())?.ok_or_else(missing)?;
        self.copy_as(&digest.to_string(), &bytes).map(|()| bytes)
    }

    /// The receiving registry checks each blob against its digest.
    fn copy_as(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let manifest: Value = json::parse(bytes, "an attached manifest")?;
        let blobs = manifest.get("config").into_iter().chain(listed(&manifest, "layers"));
        let blobs = blobs.map(descriptor).collect::<Result<Vec<_>>>()?;
        self.count(&blobs)?;
        for blob in &blobs {
            self.to.ensure_blob(blob, &|| self.from.blob(&blob.digest))?;
        }
        for child in listed(&manifest, "manifests") {
            self.copy_by_digest(&descriptor(child)?.digest)?;
        }
        self.to.put_manifest(name, media_type_of(&manifest), bytes)
    }

    fn count(&mut self, blobs: &[Descriptor]) -> Result<()> {
        self.manifests += 1;
        self.blobs += blobs.len();
        self.bytes = blobs.iter().fold(self.bytes, |sum, blob| sum.saturating_add(blob.size));
        if self.manifests > MAX_LISTED || self.blobs > MAX_BLOBS || self.bytes > MAX_BLOB_BYTES.0 {
            return Err(Error::malformed(format!(
                "it is past the limit of {MAX_LISTED} manifests, {MAX_BLOBS} blobs or {MAX_BLOB_BYTES}"
            )));
        }
        Ok(())
    }
}

fn listed<'a>(manifest: &'a Value, key: &str) -> &'a [Value] {
    manifest[key].as_array().map_or(&[], Vec::as_slice)
}

fn descriptor(entry: &Value) -> Result<Descriptor> {
    let read = digest_of(entry).zip(entry["size"].as_u64()).map(|(digest, size)| Descriptor::new("", digest, size));
    read.ok_or_else(|| Error::malformed("an attached manifest lists something with no SHA-256 or size"))
}
