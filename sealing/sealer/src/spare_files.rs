//! Getting the files of a runtime's packages back out of built bundles. The lock has their hashes, so any will do.

use std::collections::BTreeSet;
use std::path::Path;

use sealcask_host::{Host, Opened};
use sealcask_manifests::{Entry, EntryKind, Layer, Sha256};
use sealcask_places::list_folder;
use sealcask_verifier::Image;

/// From the `.cask` files in `folder`, and from the store. What cannot be read is passed over.
pub(crate) fn find(host: &Host, folder: &Path, wanted: &BTreeSet<Sha256>) -> Vec<Vec<u8>> {
    let files = list_folder(folder).unwrap_or_default().into_iter();
    let files = files.filter(|file| file.extension().is_some_and(|it| it == "cask") && file.is_file());
    let stored = host.store().digests().unwrap_or_default().into_iter().map(|digest| {
        let source = host.store().open(&digest)?;
        Ok(Opened { image: Image::load(&source, digest)?, source: std::sync::Arc::new(source) })
    });
    let (mut lacking, mut found) = (wanted.clone(), Vec::new());
    for Opened { image, source } in files.map(|file| Opened::file(&file)).chain(stored).flatten() {
        let hash_of = |entry: &Entry| match &entry.kind {
            EntryKind::File { sha256, .. } => Some(*sha256).filter(|hash| lacking.contains(hash)),
            _ => None,
        };
        let offered: BTreeSet<Sha256> = image.entries(Layer::Runtime).filter_map(hash_of).collect();
        if !offered.is_empty()
            && let Ok(contents) = image.read_files(&*source, Layer::Runtime, &|entry| hash_of(entry).is_some())
        {
            found.extend(contents);
            lacking = &lacking - &offered;
        }
        if lacking.is_empty() {
            break;
        }
    }
    found
}
