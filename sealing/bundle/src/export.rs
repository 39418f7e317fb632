//! Copying a bundle into a file.

use std::path::Path;

use sealcask_manifests::Result;
use sealcask_verifier::{BlobSource, Image, Signature, copy_blob, oci};

use crate::archive::Archive;

/// Writes `image` and `signatures` to the file `to`, which may be the one that `source` reads. Every blob is
/// checked against its hash on the way.
pub fn export(image: &Image, source: &dyn BlobSource, signatures: &[Signature], to: &Path) -> Result<()> {
    let mut archive = Archive::create(to)?;
    // Layers first, as in a fresh build.
    let mut blobs = image.blobs();
    blobs.rotate_left(1);
    for blob in &blobs {
        archive.add_blob(&blob.media_type, |copy| copy_blob(source, blob, copy))?;
    }
    archive.add_bytes(oci::IMAGE_MANIFEST, image.oci_manifest())?;
    for signature in signatures {
        archive.add_bytes(oci::EMPTY, oci::EMPTY_CONFIG)?;
        archive.add_bytes(oci::SIGSTORE_BUNDLE, signature.bundle())?;
        archive.add_bytes(oci::IMAGE_MANIFEST, signature.referrer())?;
    }
    let referrers = Vec::from_iter(signatures.iter().map(|signature| signature.descriptor().digest));
    archive.finish(&image.manifest().name, image.descriptor(), &referrers)
}
