//! Packing a tree as an unsigned bundle.

use std::io::{self, Read};
use std::path::Path;

use sealcask_manifests::{Error, IoContext, Layer, Manifest, Result, Sha256, TreePath, layout};
use sealcask_tree::{Content, Node, Tree};
use sealcask_verifier::oci::{self, ImageDocuments, PackedLayer};

use crate::archive::Archive;
use crate::gzip;
use crate::layer_tar::{self, Body, Member};

/// A layer as an earlier write packed it from the same entries.
#[derive(Clone)]
pub struct Prepacked {
    pub blob: Content,
    pub diff_id: Sha256,
}

type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// Writes the bundle to the file `to`, and gives its digest. The bytes depend on `manifest` and `tree` alone, and
/// a layer's on its own entries alone.
///
/// `progress` hears of each further stretch of the manifest's unpacked bytes.
pub fn write(manifest: &Manifest, tree: &Tree, to: &Path, progress: Progress<'_>) -> Result<Sha256> {
    write_reusing(manifest, tree, to, progress, &|_| None).map(|(digest, _)| digest)
}

/// Like [`write`], and gives the layers too.
pub fn write_reusing(
    manifest: &Manifest,
    tree: &Tree,
    to: &Path,
    progress: Progress<'_>,
    prepacked: &dyn Fn(Layer) -> Option<Prepacked>,
) -> Result<(Sha256, Vec<PackedLayer>)> {
    if manifest.files != tree.entries() {
        return Err(Error::other("the manifest does not list the tree that is to be packed"));
    }
    let manifest_bytes = manifest.to_bytes()?;
    let mut archive = Archive::create(to)?;
    let mut layers = Vec::new();
    for layer in Layer::ALL {
        let nodes = tree.iter().filter(move |(path, _)| Layer::of(path) == layer);
        layers.push(match prepacked(layer) {
            Some(Prepacked { blob, diff_id }) => {
                progress(nodes.map(|(_, node)| node.kind().size()).sum());
                let mut bytes = io::BufReader::with_capacity(1 << 20, blob.reader());
                let (blob, _) =
                    archive.add_blob(oci::LAYER, |file| io::copy(&mut bytes, file).cannot("pack", "a layer"))?;
                PackedLayer { blob, diff_id }
            }
            None => add_layer(&mut archive, nodes.map(|(path, node)| member(path, node, progress)))?,
        });
    }
    let body = Body::File { size: manifest_bytes.len() as u64, content: Box::new(manifest_bytes.as_slice()) };
    layers.push(add_layer(&mut archive, [Member { path: &layout::MANIFEST[1..], mode: 0o644, body }].into_iter())?);

    let documents = ImageDocuments::new(manifest, Sha256::of(&manifest_bytes), &layers)?;
    if documents.config.len() as u64 > oci::MAX_DOCUMENT_BYTES {
        return Err(Error::malformed("the entry point and environment are past the limit of 1MiB"));
    }
    archive.add_bytes(oci::CONFIG, &documents.config)?;
    let image = archive.add_bytes(oci::IMAGE_MANIFEST, &documents.image_manifest)?;
    let digest = image.digest;
    archive.finish(&manifest.name, image, &[]).map(|()| (digest, layers))
}

fn add_layer<'a>(
    archive: &mut Archive<'_>,
    members: impl Iterator<Item = Member<'a>> + Send + 'a,
) -> Result<PackedLayer> {
    let tar = layer_tar::stream(members);
    let (blob, diff_id) = archive.add_blob(oci::LAYER, |blob| gzip::compress(tar, blob).cannot("pack", "a layer"))?;
    Ok(PackedLayer { blob, diff_id })
}

fn member<'a>(path: &'a TreePath, node: &'a Node, progress: Progress<'a>) -> Member<'a> {
    let body = match node {
        Node::Folder { .. } => Body::Folder,
        Node::File { content, .. } => {
            Body::File { size: content.size(), content: Box::new(Reported { reader: content.reader(), progress }) }
        }
        Node::Link { target } => Body::Link { target },
    };
    Member { path: path.relative(), mode: node.kind().mode(), body }
}

struct Reported<'a, R> {
    reader: R,
    progress: Progress<'a>,
}

impl<R: Read> Read for Reported<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).inspect(|count| (self.progress)(*count as u64))
    }
}
