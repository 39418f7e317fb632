//! Writing a bundle without compressing a runtime that has been compressed here before.
//!
//! The blob lies in the download cache. Which blob stands for which entries is kept with what is trusted.

use std::path::{Path, PathBuf};

use sealcask_bundle::{Prepacked, write_reusing};
use sealcask_manifests::{Layer, Manifest, Result, Sha256, json};
use sealcask_places::{Access, ensure_private_folder, read_bounded, write_atomically};
use sealcask_tree::Tree;
use sealcask_verifier::{BlobSource, Cask};
use serde::{Deserialize, Serialize};

use crate::sealer::Sealer;

/// Less is compressed in next to no time.
const MIN_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Packed {
    blob: Sha256,
    diff_id: Sha256,
}

impl Sealer {
    pub(crate) fn pack(&self, manifest: &Manifest, tree: &Tree, output: &Path) -> Result<Sha256> {
        let (sources, dialogue, note) = (self.sources()?, &**self.dialogue(), self.note_for(manifest)?);
        let known = || {
            let Packed { blob, diff_id } = json::parse(&read_bounded(note.as_ref()?, 1 << 10).ok()?, "it").ok()?;
            Some(Prepacked { blob: sources.cached(blob)?, diff_id })
        };
        let known = known();
        let prepacked = |layer| known.clone().filter(|_| layer == Layer::Runtime);
        let (digest, layers) =
            write_reusing(manifest, tree, output, &|bytes| dialogue.received_bytes(bytes), &prepacked)?;
        if let Some(note) = note.filter(|_| known.is_none()) {
            let runtime = &layers[Layer::Runtime as usize];
            let remember = || {
                sources.cache(&mut Cask::open(output)?.blob(&runtime.blob.digest)?)?;
                note.parent().map_or(Ok(()), ensure_private_folder)?;
                let packed = Packed { blob: runtime.blob.digest, diff_id: runtime.diff_id };
                write_atomically(&note, &json::to_compact(&packed)?, Access::Private)
            };
            // Failing to costs only time.
            let _ = remember();
        }
        Ok(digest)
    }

    fn note_for(&self, manifest: &Manifest) -> Result<Option<PathBuf>> {
        let entries = Vec::from_iter(manifest.files.iter().filter(|entry| Layer::of(&entry.path) == Layer::Runtime));
        let key = Sha256::of(&json::to_compact(&(env!("CARGO_PKG_VERSION"), &entries))?);
        let note = self.host().places().runtime_notes().join(format!("{}.layer", key.hex()));
        Ok(Some(note).filter(|_| entries.iter().map(|entry| entry.kind.size()).sum::<u64>() >= MIN_BYTES))
    }
}
