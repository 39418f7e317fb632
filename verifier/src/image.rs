//! An image whose documents match their hashes and each other. Nobody has vouched for it yet.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;

use sealcask_manifests::{Entry, Error, ErrorKind, IoContext, Layer, Manifest, Result, Sha256, bounds};

use crate::config::ImageConfig;
use crate::oci::{self, Descriptor, ImageManifest, LAYER_COUNT, PackedLayer};
use crate::source::{advise, check_hash, read_blob, read_oci_manifest};
use crate::workers;
use crate::{BlobSource, Pack, Signature, layer, signature};

/// Gzip and tar add little to the files, even when there are as many as may be.
const MAX_LAYER_BYTES: u64 = bounds::MAX_UNPACKED_BYTES * 2;

/// Cloning it copies nothing.
#[derive(Clone, Debug)]
pub struct Image(Arc<Documents>);

#[derive(Debug)]
struct Documents {
    digest: Sha256,
    oci_manifest: Vec<u8>,
    config: Descriptor,
    layers: Vec<PackedLayer>,
    manifest: Manifest,
    manifest_bytes: Vec<u8>,
}

impl Image {
    /// Follows the chain from `digest` to the manifest. Each document is checked, and then those same bytes parsed.
    pub fn load(source: &dyn BlobSource, digest: Sha256) -> Result<Self> {
        let documents = Documents::load(source, digest).map_err(|error| match error.kind() {
            ErrorKind::Malformed => error.help("build the bundle again, or get a fresh copy from its publisher"),
            _ => advise(source, error),
        });
        Ok(Self(Arc::new(documents?)))
    }

    /// The digest of the image manifest, which is the bundle's.
    pub fn digest(&self) -> Sha256 {
        self.0.digest
    }

    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// `/cask/manifest.json`, byte for byte.
    pub fn manifest_bytes(&self) -> &[u8] {
        &self.0.manifest_bytes
    }

    pub fn manifest_layer_digest(&self) -> Sha256 {
        self.0.layers[LAYER_COUNT - 1].blob.digest
    }

    /// The image manifest, byte for byte.
    pub fn oci_manifest(&self) -> &[u8] {
        &self.0.oci_manifest
    }

    pub fn descriptor(&self) -> Descriptor {
        Descriptor::new(oci::IMAGE_MANIFEST, self.0.digest, self.0.oci_manifest.len() as u64)
    }

    /// The config and the layers.
    pub fn blobs(&self) -> Vec<Descriptor> {
        std::iter::once(&self.0.config).chain(self.0.layers.iter().map(|layer| &layer.blob)).cloned().collect()
    }

    pub fn layer_digest(&self, layer: Layer) -> Sha256 {
        self.packed(layer).blob.digest
    }

    /// The signatures that `source` has for this image. None of them has been authenticated.
    pub fn signatures(&self, source: &dyn BlobSource) -> Result<Vec<Signature>> {
        signature::read_all(source, &self.digest()).map_err(|error| self.explain(source, error))
    }

    /// Checks that the layers hold exactly the manifest's entries, by both hashes.
    pub fn check_layers(&self, source: &dyn BlobSource) -> Result<()> {
        self.check_manifest_layer(source)?;
        let check = |_: &mut (), layer| self.unpack(source, layer, &mut std::io::sink());
        workers::run(Layer::ALL.to_vec(), || (), check).map(drop)
    }

    /// Checks the layer that holds the manifest, which a source with packs was not asked for.
    pub fn check_manifest_layer(&self, source: &dyn BlobSource) -> Result<()> {
        layer::read_manifest(source, &self.0.layers[LAYER_COUNT - 1])
            .and_then(|found| check_hash("the manifest", Sha256::of(self.manifest_bytes()), Sha256::of(&found)))
            .map_err(|error| self.explain(source, error))
    }

    /// Checks one layer like [`Self::check_layers`] and writes its pack, which must be thrown away on failure.
    pub fn unpack(&self, source: &dyn BlobSource, layer: Layer, pack: &mut dyn Write) -> Result<()> {
        let mut append = |_: &Entry, _, piece: &[u8]| pack.write_all(piece).cannot("write to", "the store");
        self.read_layer(source, layer, &mut append).map_err(|error| self.explain(source, error))
    }

    /// Checks that `pack` holds the files of `layer`, as a launch would.
    #[cfg(target_os = "linux")]
    pub fn check_pack(&self, layer: Layer, pack: Pack) -> Result<()> {
        crate::fill::check_packs(self, &[(layer, pack)])
    }

    /// The checked content of each file of `layer` that is `wanted`. The bundle need not be trusted for that.
    pub fn read_files(
        &self,
        source: &dyn BlobSource,
        layer: Layer,
        wanted: &dyn Fn(&Entry) -> bool,
    ) -> Result<Vec<Vec<u8>>> {
        let mut files: Vec<Vec<u8>> = Vec::new();
        self.read_layer(source, layer, &mut |entry: &Entry, offset, piece: &[u8]| {
            match files.last_mut().filter(|_| offset > 0) {
                _ if !wanted(entry) => {}
                Some(file) => file.extend(piece),
                None => files.push(piece.to_vec()),
            }
            Ok(())
        })?;
        Ok(files)
    }

    pub(crate) fn read_layer(&self, source: &dyn BlobSource, layer: Layer, sink: &mut layer::Sink<'_>) -> Result<()> {
        layer::read_entries(source, self.packed(layer), self.entries(layer), sink)
    }

    pub fn entries(&self, layer: Layer) -> impl Iterator<Item = &Entry> {
        self.manifest().files.iter().filter(move |entry| Layer::of(&entry.path) == layer)
    }

    /// Says which bundle an error is about, and what to do.
    pub(crate) fn explain(&self, source: &dyn BlobSource, error: Error) -> Error {
        let name = &self.manifest().name;
        match error.kind() {
            ErrorKind::Mismatch => advise(source, error.context(format!("bundle `{name}` does not match its digest"))),
            ErrorKind::Malformed => error
                .context(format!("bundle `{name}` is malformed"))
                .help("build it again, or get a fresh copy from its publisher"),
            _ => error,
        }
    }

    fn packed(&self, layer: Layer) -> &PackedLayer {
        &self.0.layers[layer as usize]
    }
}

impl Documents {
    fn load(source: &dyn BlobSource, digest: Sha256) -> Result<Self> {
        let oci_manifest = read_oci_manifest(source, &digest, "the image manifest")?;
        let image: ImageManifest = oci::parse_exactly(&oci_manifest, "the image manifest")?;
        check_shape(&image)?;
        let config = read_blob(source, &image.config, "the image config")?;
        let config: ImageConfig = oci::parse_exactly(&config, "the image config")?;
        if config.diff_ids().len() != LAYER_COUNT {
            return Err(Error::malformed("the image config does not list one diff ID for each layer"));
        }
        let layers = image.layers.into_iter().zip(config.diff_ids());
        let layers: Vec<_> = layers.map(|(blob, diff_id)| PackedLayer { blob, diff_id: *diff_id }).collect();
        let last = &layers[LAYER_COUNT - 1];
        let manifest_bytes = match source.pack(&last.blob.digest)? {
            Some(Pack::Plain(pack)) => read_pack(pack)?,
            _ => layer::read_manifest(source, last)?,
        };
        check_hash("the manifest", config.manifest_hash()?, Sha256::of(&manifest_bytes))?;
        let manifest = Manifest::parse(&manifest_bytes)?;
        config.check_against(&manifest)?;
        Ok(Self { digest, oci_manifest, config: image.config, layers, manifest, manifest_bytes })
    }
}

/// The pack of the last layer is the manifest itself.
fn read_pack(pack: File) -> Result<Vec<u8>> {
    let size = pack.metadata().cannot("read", "the store")?.len();
    bounds::check_manifest_bytes(size)?;
    let mut bytes = Vec::with_capacity(size as usize);
    pack.take(size).read_to_end(&mut bytes).cannot("read", "the store")?;
    Ok(bytes)
}

fn check_shape(image: &ImageManifest) -> Result<()> {
    // A layer's annotations can point a runtime that pulls lazily at a table of contents with other files in it.
    let is_bare = |blob: &Descriptor, media_type| *blob == Descriptor::new(media_type, blob.digest, blob.size);
    let flaw = if image.schema_version != 2 || image.media_type != oci::IMAGE_MANIFEST {
        "it is not an OCI image"
    } else if image.artifact_type.is_some() || image.subject.is_some() || !is_bare(&image.config, oci::CONFIG) {
        "it is an artifact, not a runnable image"
    } else if image.layers.len() != LAYER_COUNT || !image.layers.iter().all(|layer| is_bare(layer, oci::LAYER)) {
        "it does not have exactly four plain gzip layers"
    } else if image.layers.iter().any(|layer| layer.size > MAX_LAYER_BYTES) {
        "a layer is past the limit of 8GiB unpacked"
    } else if !image.annotations.keys().all(|key| oci::is_descriptive(key)) {
        "it has an annotation that a runtime might act on"
    } else {
        return Ok(());
    };
    Err(Error::malformed(format!("the image is not a sealcask bundle: {flaw}")))
}
