//! The key that seals at this user's word. It has no password, so the host trusts it only for digests that it records.

use sealcask_manifests::Result;
use sealcask_places::{Access, FileLock, Places, write_atomically};
use zeroize::Zeroizing;

use crate::{Algorithm, KeyPairPaths, PrivateKey};

/// The key is made on first use.
pub fn ensure_own_key(places: &Places) -> Result<PrivateKey> {
    let paths = KeyPairPaths::new(&places.config.join("own"));
    let _turn = FileLock::exclusive(&places.config.join(".own.lock"))?;
    if paths.private.exists() {
        return PrivateKey::read(&paths.private, std::iter::once(Ok(Zeroizing::default())))
            .map_err(|error| error.help("delete that file to have a new key made; what it sealed stays trusted"));
    }
    let key = PrivateKey::generate(Algorithm::Ed25519)?;
    write_atomically(&paths.public, key.public_key().to_pem().as_bytes(), Access::Shared)?;
    write_atomically(&paths.private, key.to_encrypted_pem(b"")?.as_bytes(), Access::Private).map(|()| key)
}
