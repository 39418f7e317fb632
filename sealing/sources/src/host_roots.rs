//! This machine's CA roots, for a resolver in the jail. They never reach a bundle.

use std::path::{Path, PathBuf};

use sealcask_manifests::Result;
use sealcask_places::read_bounded;

const MAX_PEM_BYTES: u64 = 16 << 20;

/// Where distributions keep their roots as one file.
const SYSTEM_FILES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The system's roots as PEM, or nothing if it has none.
pub(crate) fn pem() -> Result<Vec<u8>> {
    let named = std::env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    let file = named.into_iter().chain(SYSTEM_FILES.map(PathBuf::from)).find(|file| file.is_file());
    file.map_or(Ok(Vec::new()), |file| read_pem(&file))
}

/// Reads a PEM file so that another can be appended to it.
pub(crate) fn read_pem(file: &Path) -> Result<Vec<u8>> {
    let mut pem = read_bounded(file, MAX_PEM_BYTES)?;
    pem.push(b'\n');
    Ok(pem)
}
