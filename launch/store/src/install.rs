//! Bringing a bundle into the store. Files that are there and sound are kept, and damaged ones are replaced.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use rayon::prelude::*;
use rustix::fs::{MemfdFlags, memfd_create};
use sealcask_manifests::{IoContext, Layer, Result, Sha256};
use sealcask_places::{Access, AtomicFile, FileLock, ensure_private_folder};
use sealcask_verifier::oci::{self, Descriptor};
use sealcask_verifier::{BlobSource, Image, Pack, Signature, TrustedManifest, copy_blob, index_of};

use super::{Store, Stored, open_plain, remove_any, signature_list_text};

const WRITE_BUFFER_BYTES: usize = 1 << 20;
/// A larger layer is inflated at each launch that needs it, rather than kept twice.
const MAX_PACKED_BYTES: u64 = 4 << 20;
/// Unless it is a runtime with a file as large as node: one core alone would inflate that, for longer than all the rest.
const MAX_INFLATED_FILE_BYTES: u64 = 32 << 20;

impl Store {
    /// Checks every byte of the bundle and stores it. It is installed by the last write, so until then it is absent.
    pub fn install(&self, trusted: &TrustedManifest, source: &dyn BlobSource) -> Result<Stored> {
        if !source.is_remote() {
            // A damaged file is refused before anything is written, and even if the store has sound copies.
            trusted.image().blobs().par_iter().try_for_each(|blob| copy_blob(source, blob, &mut io::sink()))?;
        }
        self.bring_in(trusted.image(), source, false)
    }

    /// For a bundle that this process has just written: a layer that the store has is not inflated once more.
    pub fn install_built(&self, trusted: &TrustedManifest, source: &dyn BlobSource) -> Result<Stored> {
        self.bring_in(trusted.image(), source, true)
    }

    fn bring_in(&self, image: &Image, source: &dyn BlobSource, is_built_here: bool) -> Result<Stored> {
        let (blobs, signatures) = (image.blobs(), image.signatures(source)?);
        let (_installing, stored) = self.begin(&image.digest())?;
        let keep_blob = |blob: &Descriptor| stored.ensure_blob(blob, |file| copy_blob(source, blob, file));
        blobs.par_iter().try_for_each(keep_blob)?;
        Layer::ALL.par_iter().try_for_each(|layer| stored.ensure_pack(image, *layer, source, is_built_here))?;
        stored.write_manifest_pack(image)?;
        stored.ensure_bytes(image.oci_manifest())?;
        stored.add_signatures(&image.digest(), signatures).map(|()| stored)
    }

    /// Adds a signature to a bundle that is installed.
    pub fn attach(&self, image: &Image, signature: Signature) -> Result<()> {
        let _installed = self.open(&image.digest())?;
        let (_installing, stored) = self.begin(&image.digest())?;
        stored.add_signatures(&image.digest(), vec![signature])
    }

    fn begin(&self, digest: &Sha256) -> Result<(FileLock, Stored)> {
        let installing = FileLock::shared(&self.lock_path())?;
        let folder = self.bundle_folder(digest);
        if folder.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            remove_any(&folder)?;
        }
        for folder in [&self.root.join("blobs"), &self.root.join("packs"), &folder] {
            ensure_private_folder(folder)?;
        }
        let in_use = File::open(&folder).cannot("read", &folder)?;
        in_use.lock_shared().cannot("lock", &folder)?;
        Ok((installing, Stored { store: self.clone(), _in_use: in_use }))
    }
}

impl Stored {
    fn ensure_blob(&self, blob: &Descriptor, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        copy_blob(self, blob, &mut io::sink()).or_else(|_| replace(&self.store.blob_path(&blob.digest), write))
    }

    fn ensure_bytes(&self, bytes: &[u8]) -> Result<()> {
        let blob = Descriptor::of(oci::EMPTY, bytes);
        self.ensure_blob(&blob, |file| file.write_all(bytes).cannot("write to", "the store"))
    }

    /// The layer is checked against this manifest even when another bundle has already brought its pack.
    fn ensure_pack(&self, image: &Image, layer: Layer, source: &dyn BlobSource, is_built_here: bool) -> Result<()> {
        let source = if source.is_remote() { self } else { source };
        let digest = image.layer_digest(layer);
        let (path, index_path) = (self.store.pack_path(&digest), self.store.index_path(&digest));
        let is_sound = || self.pack(&digest).ok().flatten().is_some_and(|pack| image.check_pack(layer, pack).is_ok());
        let sizes = || image.entries(layer).map(|entry| entry.kind.size());
        let is_slow = layer == Layer::Runtime && sizes().any(|size| size > MAX_INFLATED_FILE_BYTES);
        let wants_index = sizes().sum::<u64>() > MAX_PACKED_BYTES && !is_slow;
        let check_blob = || if is_built_here { Ok(()) } else { image.unpack(source, layer, &mut io::sink()) };
        if !(wants_index && path.exists()) && is_sound() {
            return check_blob();
        }
        let blob = self.store.blob_path(&digest);
        if wants_index && let Some(index) = index_of(&open_plain(&blob)?) {
            check_blob()?;
            // A launch takes an index as soon as there is one, so it is tried first.
            let mut draft = File::from(memfd_create("index", MemfdFlags::CLOEXEC).cannot("make", &index_path)?);
            draft.write_all(&index).cannot("make", &index_path)?;
            if image.check_pack(layer, Pack::Indexed { blob: open_plain(&blob)?, index: draft }).is_ok() {
                ensure_private_folder(&self.store.root.join("indexes"))?;
                replace(&index_path, |file| file.write_all(&index).cannot("write", &index_path))?;
                return remove_any(&path);
            }
        }
        replace(&path, |pack| image.unpack(source, layer, pack)).and_then(|()| remove_any(&index_path))
    }

    fn write_manifest_pack(&self, image: &Image) -> Result<()> {
        image.check_manifest_layer(self)?;
        let path = self.store.pack_path(&image.manifest_layer_digest());
        replace(&path, |pack| pack.write_all(image.manifest_bytes()).cannot("write", &path))
    }

    /// Other signers' signatures that the bundle already had are kept, if they are sound and there is room.
    fn add_signatures(&self, image: &Sha256, new: Vec<Signature>) -> Result<()> {
        let _turn = FileLock::exclusive(&self.store.bundle_folder(image).join("lock"))?;
        let listed = self.referrers(image).unwrap_or_default();
        let old = listed.iter().filter_map(|referrer| Signature::read(self, referrer).ok().flatten()).collect();
        let signatures = Signature::merge(old, new.clone()).unwrap_or(new);
        for signature in &signatures {
            self.ensure_bytes(signature.bundle())?;
            self.ensure_bytes(signature.referrer())?;
        }
        let referrers: Vec<Sha256> = signatures.iter().map(|signature| signature.descriptor().digest).collect();
        let (path, text) = (self.store.signature_list(image), signature_list_text(&referrers));
        replace(&path, |file| file.write_all(text.as_bytes()).cannot("write", &path))
    }
}

/// Puts what `write` produces at `path`, if it succeeds.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    // A link planted here would lead the write to some other file of the user's.
    if path.symlink_metadata().is_ok() && open_plain(path).is_err() {
        remove_any(path)?;
    }
    let mut file = BufWriter::with_capacity(WRITE_BUFFER_BYTES, AtomicFile::create(path, Access::Private)?);
    write(&mut file)?;
    file.into_inner().map_err(io::IntoInnerError::into_error).cannot("write", path)?.commit()
}
