//! Keys on disk. A key's file is never overwritten.

use std::io::Write;
use std::path::{Path, PathBuf};

use sealcask_manifests::{Error, IoContext, Result};
use sealcask_places::{Access, AtomicFile, read_bounded};
use zeroize::Zeroizing;

use crate::PrivateKey;

const MAX_KEY_BYTES: u64 = 64 << 10;

/// `PREFIX.key` and `PREFIX.pub`.
#[derive(Clone, Debug)]
pub struct KeyPairPaths {
    pub private: PathBuf,
    pub public: PathBuf,
}

impl KeyPairPaths {
    pub fn new(prefix: &Path) -> Self {
        Self { private: prefix.with_added_extension("key"), public: prefix.with_added_extension("pub") }
    }

    pub fn check_unused(&self) -> Result<()> {
        let taken = [&self.private, &self.public].into_iter().find(|path| path.symlink_metadata().is_ok());
        taken.map_or(Ok(()), |path| Err(already_exists(path)))
    }

    /// Writes both files, the private one for this user alone.
    pub fn create(&self, key: &PrivateKey, password: &[u8]) -> Result<()> {
        self.check_unused()?;
        let private = draft(&self.private, &key.to_encrypted_pem(password)?, Access::Private)?;
        let public = draft(&self.public, &key.public_key().to_pem(), Access::Shared)?;
        // A kill in between must not leave a private key whose public half is nowhere.
        for (file, path) in [(public, &self.public), (private, &self.private)] {
            if !file.commit_if_absent()? {
                return Err(already_exists(path));
            }
        }
        Ok(())
    }
}

impl PrivateKey {
    /// Reads the file at `path`, as [`Self::parse`] does its bytes.
    pub fn read(path: &Path, passwords: impl Iterator<Item = Result<Zeroizing<Vec<u8>>>>) -> Result<Self> {
        Self::parse(&Zeroizing::new(read_bounded(path, MAX_KEY_BYTES)?), passwords).map_err(|error| error.in_file(path))
    }
}

fn draft(path: &Path, text: &str, access: Access) -> Result<AtomicFile> {
    let mut file = AtomicFile::create(path, access)?;
    file.write_all(text.as_bytes()).cannot("write", path).map(|()| file)
}

fn already_exists(path: &Path) -> Error {
    Error::other(format!("{} already exists, and a key is never overwritten", path.display()))
        .help("choose another prefix, or move that file away")
}
