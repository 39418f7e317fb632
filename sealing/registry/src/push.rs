//! Putting bundles into a repository.

use std::collections::BTreeSet;
use std::thread;

use sealcask_manifests::{Error, Result, Sha256};
use sealcask_verifier::{BlobSource, FleetArtifact, Image, Signature, oci};

use crate::Repository;
use crate::mirror::Mirror;
use crate::platforms::{check_one_release, index_of};

/// A bundle to push.
pub struct Outgoing<'a> {
    pub image: &'a Image,
    pub source: &'a dyn BlobSource,
    pub signatures: Vec<Signature>,
}

#[derive(Clone, Copy, Debug)]
pub struct Pushed {
    /// Of the image, or of the index if there are several.
    pub digest: Sha256,
    pub blobs_sent: usize,
    pub blobs_skipped: usize,
}

impl Repository {
    /// Pushes one bundle, or several platforms' bundles and an index of them.
    ///
    /// What else `origins` have attached to them comes along.
    /// The tag moves last, so that nobody pulls an image whose blobs or signatures are still on their way.
    pub fn push(&self, bundles: &[Outgoing<'_>], origins: &[Self]) -> Result<Pushed> {
        let images: Vec<Image> = bundles.iter().map(|bundle| bundle.image.clone()).collect();
        check_one_release(&images).map_err(|error| error.help("one tag holds one release, once for each platform"))?;
        let (media_type, top) = match images.as_slice() {
            [image] => (oci::IMAGE_MANIFEST, image.oci_manifest().to_vec()),
            _ => (oci::INDEX, index_of(&images)?),
        };
        let digest = Sha256::of(&top);
        self.check_destination(digest)?;
        let mut sent = Vec::new();
        for bundle in bundles {
            sent.extend(self.push_blobs(bundle)?);
            self.put_manifest(&bundle.image.digest().to_string(), oci::IMAGE_MANIFEST, bundle.image.oci_manifest())?;
            self.add_signatures(bundle.image, &bundle.signatures)?;
        }
        for origin in origins {
            if images.len() > 1 {
                self.put_manifest(&digest.to_string(), media_type, &top)?;
            }
            self.mirror_from(origin, bundles, digest).map_err(|error| {
                error
                    .context("cannot copy what is attached to the bundle")
                    .help("to mirror it with its signatures alone, `pull` it and push the file")
            })?;
        }
        self.put_manifest(self.reference.tag().unwrap_or(&digest.to_string()), media_type, &top)?;
        let blobs_sent = sent.iter().filter(|was_sent| **was_sent).count();
        Ok(Pushed { digest, blobs_sent, blobs_skipped: sent.len() - blobs_sent })
    }

    pub fn push_fleet_file(&self, file: &FleetArtifact) -> Result<()> {
        self.check_destination(file.digest())?;
        [oci::EMPTY_CONFIG, file.content()].into_iter().try_for_each(|blob| self.ensure_small_blob(blob))?;
        self.put_manifest(
            self.reference.tag().unwrap_or(&file.digest().to_string()),
            oci::IMAGE_MANIFEST,
            file.oci_manifest(),
        )
    }

    fn check_destination(&self, digest: Sha256) -> Result<()> {
        let Some(pinned) = self.reference.digest.filter(|pinned| *pinned != digest) else { return Ok(()) };
        let error = Error::mismatch("the destination names another digest");
        Err(error.with("expected", pinned).with("found", digest).help("push to a tag instead"))
    }

    fn mirror_from(&self, origin: &Self, bundles: &[Outgoing<'_>], top: Sha256) -> Result<()> {
        let signatures = bundles.iter().flat_map(|bundle| &bundle.signatures).map(|it| it.descriptor().digest);
        let mut mirror = Mirror::new(origin, self, signatures.collect());
        let subjects: BTreeSet<Sha256> = bundles.iter().map(|bundle| bundle.image.digest()).chain([top]).collect();
        subjects.iter().try_for_each(|subject| mirror.copy_attached(subject))
    }

    /// Says for each blob whether it had to be sent.
    fn push_blobs(&self, bundle: &Outgoing<'_>) -> Result<Vec<bool>> {
        let push = |blob: &oci::Descriptor| self.ensure_blob(blob, &|| bundle.source.blob(&blob.digest));
        let mut blobs = bundle.image.blobs();
        // Empty layers are all one blob.
        blobs.sort_by_key(|blob| (blob.size, blob.digest));
        blobs.dedup();
        // The smallest goes alone, so that there is one login.
        let first = blobs.iter().take(1).map(push).collect::<Result<Vec<_>>>()?;
        thread::scope(|scope| {
            let uploads: Vec<_> = blobs.iter().skip(1).map(|blob| scope.spawn(move || push(blob))).collect();
            let rest = uploads.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            first.into_iter().map(Ok).chain(rest).collect()
        })
    }
}
