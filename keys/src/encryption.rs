//! cosign's encryption of a private key: scrypt and NaCl's secretbox, described in JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use crypto_secretbox::aead::Aead;
use crypto_secretbox::{KeyInit, XSalsa20Poly1305};
use sealcask_manifests::{Error, Result, json};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::random;

const KDF: &str = "scrypt";
const CIPHER: &str = "nacl/secretbox";
/// What cosign writes. It reads only this, and half or twice the `N`.
const COST: Cost = Cost { n: 1 << 16, r: 8, p: 1 };
/// Bounds `N × r × p`, and with it the time and the memory (128 MiB), at cosign's costliest setting.
const MAX_WORK: u64 = (1 << 17) * 8;

#[derive(Serialize, Deserialize)]
struct Encrypted {
    kdf: Kdf,
    cipher: Cipher,
    ciphertext: String,
}

#[derive(Serialize, Deserialize)]
struct Kdf {
    name: String,
    params: Cost,
    salt: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cost {
    #[serde(rename = "N")]
    n: u64,
    r: u32,
    p: u32,
}

#[derive(Serialize, Deserialize)]
struct Cipher {
    name: String,
    nonce: String,
}

pub(crate) fn encrypt(secret: &[u8], password: &[u8]) -> Result<Vec<u8>> {
    let (salt, nonce) = (*random::<32>()?, *random::<24>()?);
    let sealed = secretbox(password, &salt, COST)?.encrypt(&nonce.into(), secret);
    json::to_compact(&Encrypted {
        kdf: Kdf { name: KDF.to_owned(), params: COST, salt: BASE64_STANDARD.encode(salt) },
        cipher: Cipher { name: CIPHER.to_owned(), nonce: BASE64_STANDARD.encode(nonce) },
        ciphertext: BASE64_STANDARD.encode(sealed.map_err(|_| Error::other("cannot encrypt the key"))?),
    })
}

/// `None` if the password is wrong.
pub(crate) fn decrypt(encrypted: &[u8], password: &[u8]) -> Result<Option<Zeroizing<Vec<u8>>>> {
    let damaged = || Error::malformed("the encrypted key is damaged, or not in cosign's format");
    let Encrypted { kdf, cipher, ciphertext } = json::parse(encrypted, "the key").map_err(|_| damaged())?;
    if kdf.name != KDF || cipher.name != CIPHER {
        return Err(damaged());
    }
    let decode = |text: &str| BASE64_STANDARD.decode(text).map_err(|_| damaged());
    let nonce: [u8; 24] = decode(&cipher.nonce)?.try_into().map_err(|_| damaged())?;
    let sealed = decode(&ciphertext)?;
    let opened = secretbox(password, &decode(&kdf.salt)?, kdf.params)?.decrypt(&nonce.into(), sealed.as_slice());
    Ok(opened.ok().map(Zeroizing::new))
}

fn secretbox(password: &[u8], salt: &[u8], Cost { n, r, p }: Cost) -> Result<XSalsa20Poly1305> {
    let too_costly = || Error::malformed(format!("the key's scrypt cost (N={n}, r={r}, p={p}) is past the limit"));
    let work = n.saturating_mul(r.into()).saturating_mul(p.into());
    if n < 1024 || !n.is_power_of_two() || work > MAX_WORK {
        return Err(too_costly());
    }
    let params = scrypt::Params::new(n.ilog2() as u8, r, p).map_err(|_| too_costly())?;
    let mut key = Zeroizing::new([0; 32]);
    scrypt::scrypt(password, salt, &params, &mut *key).map_err(|_| too_costly())?;
    Ok(XSalsa20Poly1305::new((&*key).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_cannot_ask_for_unbounded_work() {
        for (n, r, p) in [(1 << 40, 8, 1), (1 << 16, u32::MAX, 1), (1 << 16, 8, u32::MAX), (0, 8, 1), (1 << 16, 0, 1)] {
            assert!(secretbox(b"", b"", Cost { n, r, p }).is_err(), "{n} {r} {p}");
        }
    }
}
