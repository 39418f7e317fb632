//! Writing a `.cask` file, which appears whole or not at all.

use std::collections::BTreeSet;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use sealcask_manifests::{IoContext, Name, Result, Sha256, json};
use sealcask_places::{Access, AtomicFile};
use sealcask_verifier::oci::{self, Descriptor, Index};
use sha2::Digest;
use tar::EntryType;

use crate::layer_tar::{self, BLOCK};

pub(crate) struct Archive<'a> {
    file: AtomicFile,
    destination: &'a Path,
    blobs: BTreeSet<Sha256>,
}

/// Takes one blob's bytes.
pub(crate) struct BlobWriter<'a> {
    file: &'a mut AtomicFile,
    destination: &'a Path,
    sha256: sha2::Sha256,
    size: u64,
}

impl<'a> Archive<'a> {
    pub(crate) fn create(destination: &'a Path) -> Result<Self> {
        let file = AtomicFile::create(destination, Access::Shared)?;
        let mut archive = Self { file, destination, blobs: BTreeSet::new() };
        archive.add_file("oci-layout", oci::LAYOUT)?;
        for folder in ["blobs/", "blobs/sha256/"] {
            archive.append(&layer_tar::header(folder, EntryType::Directory, 0o755, 0, ""))?;
        }
        Ok(archive)
    }

    /// Adds the blob that `write` produces. Its header is filled in afterwards, so it is never held in memory.
    pub(crate) fn add_blob<T>(
        &mut self,
        media_type: &str,
        write: impl FnOnce(&mut BlobWriter<'_>) -> Result<T>,
    ) -> Result<(Descriptor, T)> {
        let destination = self.destination;
        let start = self.file.file().stream_position().cannot("write", destination)?;
        self.append(&[0; BLOCK])?;
        let mut blob = BlobWriter { file: &mut self.file, destination, sha256: sha2::Sha256::new(), size: 0 };
        let value = write(&mut blob)?;
        let (digest, size) = (Sha256(blob.sha256.finalize().into()), blob.size);
        if self.blobs.insert(digest) {
            self.append(layer_tar::padding(size))?;
            let header = file_header(&format!("blobs/sha256/{}", digest.hex()), size);
            self.file.file().write_all_at(&header, start).cannot("write", destination)?;
        } else {
            // Two empty layers are one blob.
            let file = self.file.file();
            file.set_len(start).and_then(|()| file.seek(io::SeekFrom::Start(start))).cannot("write", destination)?;
        }
        Ok((Descriptor::new(media_type, digest, size), value))
    }

    pub(crate) fn add_bytes(&mut self, media_type: &str, bytes: &[u8]) -> Result<Descriptor> {
        let destination = self.destination;
        Ok(self.add_blob(media_type, |blob| blob.write_all(bytes).cannot("write", destination))?.0)
    }

    pub(crate) fn finish(mut self, name: &Name, mut image: Descriptor, referrers: &[Sha256]) -> Result<()> {
        image.annotations.insert(oci::REF_NAME.to_owned(), name.to_string());
        let mut index = Index::new(vec![image]);
        if !referrers.is_empty() {
            let digests: Vec<String> = referrers.iter().map(ToString::to_string).collect();
            index.annotations.insert(oci::REFERRERS.to_owned(), digests.join(","));
        }
        self.add_file("index.json", &json::to_compact(&index)?)?;
        self.append(&[0; 2 * BLOCK])?;
        self.file.commit()
    }

    fn add_file(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let size = bytes.len() as u64;
        self.append(&[&file_header(name, size), bytes, layer_tar::padding(size)].concat())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).cannot("write", self.destination)
    }
}

fn file_header(name: &str, size: u64) -> [u8; BLOCK] {
    layer_tar::header(name, EntryType::Regular, 0o644, size, "")
}

impl Write for BlobWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes).cannot("write", self.destination).map_err(io::Error::other)?;
        self.sha256.update(bytes);
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
