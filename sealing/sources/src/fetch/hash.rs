//! Checking an archive against its pin.

use std::io::{self, Read};

use sealcask_manifests::{Error, Integrity, IoContext, Result};
use sealcask_tree::Content;
use sha2::Digest;

/// Refuses an archive that is not the one that `expected` pins.
pub(crate) fn check_hash(label: &str, archive: &Content, expected: Integrity) -> Result<()> {
    let found = match expected {
        Integrity::Sha256(_) => Integrity::Sha256(archive.sha256()),
        Integrity::Sha512(_) => sha512(archive).cannot("read", "a temporary file")?,
    };
    if found == expected {
        return Ok(());
    }
    Err(Error::mismatch(format!("{label} does not match its hash"))
        .with("expected", expected)
        .with("found", found)
        .help("it has changed since it was pinned; find out why before you run `sealcask lock --update`"))
}

pub(crate) fn sha512(archive: &Content) -> io::Result<Integrity> {
    let (mut reader, mut hasher, mut chunk) = (archive.reader(), sha2::Sha512::new(), vec![0; 128 << 10]);
    loop {
        match reader.read(&mut chunk)? {
            0 => return Ok(Integrity::Sha512(hasher.finalize().into())),
            count => hasher.update(&chunk[..count]),
        }
    }
}
