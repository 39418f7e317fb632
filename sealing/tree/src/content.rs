//! File contents, kept out of memory and hashed once.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use sealcask_manifests::{Blake3, Error, IoContext, Result, Sha256, bounds};
use sha2::Digest;

const BUFFER_BYTES: u64 = 256 << 10;

/// One nameless file that holds the contents of many. Threads may add to it at once.
#[derive(Debug)]
pub struct Spool {
    file: Arc<File>,
    end: AtomicU64,
    folder: PathBuf,
}

/// The bytes of one file. Cloning it copies none of them.
#[derive(Clone, Debug)]
pub struct Content {
    file: Arc<File>,
    offset: u64,
    size: u64,
    sha256: Sha256,
    blake3: Blake3,
}

impl Spool {
    /// Takes its space from the file system of `folder`, until the last [`Content`] is dropped.
    pub fn new_in(folder: &Path) -> Result<Self> {
        let file =
            fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).cannot("write in", folder)?;
        Ok(Self { file: Arc::new(file), end: AtomicU64::new(0), folder: folder.to_owned() })
    }

    /// Takes all of `reader`, which must hold exactly `size` bytes. The limit is checked before any is read.
    pub fn add(&self, mut reader: impl Read, size: u64) -> Result<Content> {
        bounds::check_unpacked_bytes(size)?;
        let offset = self.end.fetch_add(size, Ordering::Relaxed);
        bounds::check_unpacked_bytes(offset + size)?;
        let (mut sha256, mut blake3) = (sha2::Sha256::new(), blake3::Hasher::new());
        let mut buffer = vec![0; size.min(BUFFER_BYTES) as usize];
        let unreadable = |cause: io::Error| Error::malformed("a file is cut short or damaged").with("cause", cause);
        let mut done = 0;
        while done < size {
            let chunk = &mut buffer[..(size - done).min(BUFFER_BYTES) as usize];
            reader.read_exact(chunk).map_err(unreadable)?;
            sha256.update(&*chunk);
            blake3.update(chunk);
            self.file.write_all_at(chunk, offset + done).cannot("write in", &self.folder)?;
            done += chunk.len() as u64;
        }
        if reader.read(&mut [0]).map_err(unreadable)? != 0 {
            return Err(Error::malformed(format!("a file is longer than its stated {size} bytes")));
        }
        let (sha256, blake3) = (Sha256(sha256.finalize().into()), Blake3(blake3.finalize().into()));
        Ok(Content { file: Arc::clone(&self.file), offset, size, sha256, blake3 })
    }

    pub fn add_bytes(&self, bytes: &[u8]) -> Result<Content> {
        self.add(bytes, bytes.len() as u64)
    }
}

impl Content {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn sha256(&self) -> Sha256 {
        self.sha256
    }

    pub(crate) fn blake3(&self) -> Blake3 {
        self.blake3
    }

    pub fn reader(&self) -> impl Read + Seek + Send + use<> {
        self.reader_from(0)
    }

    /// Reads from `offset` to the end.
    pub fn reader_from(&self, offset: u64) -> impl Read + Seek + Send + use<> {
        Cursor { content: self.clone(), position: offset }
    }

    /// The first `limit` bytes, or all if there are fewer.
    pub fn head(&self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size.min(limit) as usize];
        self.file.read_exact_at(&mut bytes, self.offset).cannot("read", "a temporary file")?;
        Ok(bytes)
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        self.head(self.size)
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.sha256 == other.sha256
    }
}

impl Eq for Content {}

struct Cursor {
    content: Content,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Content { file, offset, size, .. } = &self.content;
        let start = self.position.min(*size);
        let wanted = (size - start).min(buffer.len() as u64) as usize;
        let count = file.read_at(&mut buffer[..wanted], offset + start)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.content.size.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
