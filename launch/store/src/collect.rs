//! Deleting bundles, and then whatever no remaining bundle needs.

use std::collections::BTreeSet;
use std::fs::TryLockError;
use std::io::Read;

use sealcask_manifests::{Error, ErrorKind, IoContext, Result, Sha256};
use sealcask_places::{AtomicFile, FileLock};
use sealcask_verifier::oci::{Descriptor, MAX_DOCUMENT_BYTES};
use serde::{Deserialize, Serialize};

use super::{Store, digest_of, list_folder, open_plain, remove_any};

#[derive(Debug, Default, Serialize)]
pub struct Collected {
    pub removed: Vec<Sha256>,
    /// Bundles that would have gone, but that a running command or server holds.
    pub in_use: Vec<Sha256>,
    pub freed_bytes: u64,
}

impl Store {
    /// Waits for installs to end, and deletes each bundle that `is_unwanted` picks and nobody is using.
    ///
    /// The question is put once the bundle is locked, so whoever held it until then has recorded their need of it.
    pub fn collect(&self, is_unwanted: impl Fn(&Sha256) -> Result<bool>) -> Result<Collected> {
        let mut collected = Collected::default();
        if !self.root.exists() {
            return Ok(collected);
        }
        let _alone = FileLock::exclusive(&self.lock_path())?;
        // Whatever is not a bundle's gets deleted, and behind a link that could be anything.
        if let Some(link) =
            ["bundles", "blobs", "packs"].map(|name| self.root.join(name)).iter().find(|it| it.is_symlink())
        {
            return Err(Error::mismatch("a folder of the store is a link, so nothing is deleted")
                .in_file(link)
                .help("to keep the store on another disk, move and link all of it"));
        }
        for path in list_folder(&self.root.join("bundles"))? {
            match digest_of(&path).filter(|digest| self.is_whole(digest)) {
                Some(digest) => self.collect_bundle(digest, &is_unwanted, &mut collected)?,
                None => remove_any(&path)?,
            }
        }
        collected.freed_bytes = self.sweep()?;
        Ok(collected)
    }

    fn collect_bundle(
        &self,
        digest: Sha256,
        is_unwanted: impl Fn(&Sha256) -> Result<bool>,
        collected: &mut Collected,
    ) -> Result<()> {
        let path = self.bundle_folder(&digest);
        let Some(folder) = self.open_bundle_folder(&digest)? else { return remove_any(&path) };
        let is_idle = match folder.try_lock() {
            Err(TryLockError::WouldBlock) => false,
            locked => locked.map(|()| true).cannot("lock", &path)?,
        };
        match (is_unwanted(&digest)?, is_idle) {
            (true, true) => remove_any(&path).map(|()| collected.removed.push(digest)),
            (true, false) => {
                collected.in_use.push(digest);
                Ok(())
            }
            (false, _) => {
                let is_draft = |name: &std::ffi::OsStr| name.to_string_lossy().starts_with(AtomicFile::DRAFT_PREFIX);
                let files = list_folder(&path)?;
                files.iter().filter(|file| file.file_name().is_some_and(is_draft)).try_for_each(|it| remove_any(it))
            }
        }
    }

    /// Deletes the blobs and packs that no bundle refers to, and the drafts of killed installs.
    fn sweep(&self) -> Result<u64> {
        let mut needed = BTreeSet::new();
        for image in self.digests()? {
            for manifest in unless_damaged(self.read_referrers(&image))?.into_iter().chain([image]) {
                needed.extend(unless_damaged(self.blobs_of(&manifest))?);
                needed.insert(manifest);
            }
        }
        let mut freed = 0;
        for path in [list_folder(&self.root.join("blobs"))?, list_folder(&self.root.join("packs"))?].concat() {
            if !digest_of(&path).is_some_and(|digest| needed.contains(&digest)) {
                freed += path.symlink_metadata().map_or(0, |file| file.len());
                remove_any(&path)?;
            }
        }
        Ok(freed)
    }

    /// Reads no more than it must, so that the bundles of a later sealcask keep their blobs too.
    fn blobs_of(&self, manifest: &Sha256) -> Result<Vec<Sha256>> {
        #[derive(Deserialize)]
        struct Blobs {
            config: Descriptor,
            layers: Vec<Descriptor>,
        }
        let (path, mut bytes) = (self.blob_path(manifest), Vec::new());
        open_plain(&path)?.take(MAX_DOCUMENT_BYTES).read_to_end(&mut bytes).cannot("read", &path)?;
        let blobs = serde_json::from_slice(&bytes).map(|Blobs { config, layers }| [vec![config], layers].concat());
        Ok(blobs.unwrap_or_default().iter().map(|blob| blob.digest).collect())
    }
}

/// A damaged bundle cannot run, and installing it again brings back all that it needs. Any other failure to read
/// one stops the collection.
fn unless_damaged(digests: Result<Vec<Sha256>>) -> Result<Vec<Sha256>> {
    match digests {
        Err(error) if error.kind() == ErrorKind::Mismatch => Ok(Vec::new()),
        other => other,
    }
}
