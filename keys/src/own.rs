//! The key that seals at this user's word, and the record of the digests that it is trusted for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use sealcask_manifests::{PublicKey, Result, Sha256, json};
use sealcask_places::{Access, FileLock, Places, read_if_present, write_atomically};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::{Algorithm, KeyPairPaths, PrivateKey};

const FORMAT: u32 = 1;
const MAX_RECORD_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    format: u32,
    seals: BTreeMap<Sha256, PublicKey>,
}

/// The key has no password, so it is worth nothing by itself: only recorded digests are trusted under it.
#[derive(Clone, Debug)]
pub struct OwnKey {
    config: PathBuf,
}

impl OwnKey {
    pub fn new(places: &Places) -> Self {
        Self { config: places.config.clone() }
    }

    /// The key, which is made on first use.
    pub fn ensure(&self) -> Result<PrivateKey> {
        let paths = KeyPairPaths::new(&self.config.join("own"));
        let _turn = self.lock()?;
        if paths.private.exists() {
            return PrivateKey::read(&paths.private, std::iter::once(Ok(Zeroizing::default())))
                .map_err(|error| error.help("delete that file to have a new key made; what it sealed stays trusted"));
        }
        let key = PrivateKey::generate(Algorithm::Ed25519)?;
        write_atomically(&paths.public, key.public_key().to_pem().as_bytes(), Access::Shared)?;
        write_atomically(&paths.private, key.to_encrypted_pem(b"")?.as_bytes(), Access::Private).map(|()| key)
    }

    /// Each digest that this user sealed, with the key that did it.
    pub fn seals(&self) -> Result<BTreeMap<Sha256, PublicKey>> {
        let path = self.record_path();
        let Some(bytes) = read_if_present(&path, MAX_RECORD_BYTES)? else { return Ok(BTreeMap::new()) };
        let record =
            json::parse_format(&bytes, "the record of your own seals", FORMAT, |record: &Record| record.format);
        record.map(|record| record.seals).map_err(|error| error.in_file(&path).help("delete it, and seal them again"))
    }

    pub fn record_seal(&self, digest: Sha256, key: PublicKey) -> Result<()> {
        let _turn = self.lock()?;
        let mut seals = self.seals()?;
        seals.insert(digest, key);
        let text = json::to_pretty(&Record { format: FORMAT, seals })?;
        write_atomically(&self.record_path(), text.as_bytes(), Access::Private)
    }

    fn record_path(&self) -> PathBuf {
        self.config.join("own-seals.json")
    }

    fn lock(&self) -> Result<FileLock> {
        FileLock::exclusive(&self.config.join(".own.lock"))
    }
}
