//! Certificate authorities that the host adds to the bundle's own.

use std::path::{Path, PathBuf};

use sealcask_manifests::{EntryKind, Error, Result, text};
use sealcask_places::read_bounded;
use sealcask_verifier::{BlobSource, TrustedManifest};

const BUNDLES_OWN: &str = "/etc/ssl/certs/ca-certificates.crt";
pub(super) const COMBINED: &str = "/cask/ca-roots.pem";

const MAX_FILE_BYTES: u64 = 8 << 20;
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// The certificates in a PEM file. Anything else in it, such as a private key, stays behind.
pub(super) fn read(path: &Path) -> Result<String> {
    let bytes = read_bounded(path, MAX_FILE_BYTES)?;
    let found = text::decode(&bytes).map(|decoded| certificates_in(&decoded.text)).unwrap_or_default();
    if found.is_empty() {
        return Err(Error::malformed("`--ca-file` names a file with no PEM certificate")
            .in_file(path)
            .help("convert a binary certificate with `openssl x509 -inform der -in FILE -out FILE.pem`"));
    }
    Ok(found)
}

fn certificates_in(pem: &str) -> String {
    let bodies = pem.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    let whole = bodies.filter(|body| !body.contains('-'));
    whole.map(|body| format!("{BEGIN}\n{}\n{END}\n", body.split_whitespace().collect::<Vec<_>>().join("\n"))).collect()
}

/// [`COMBINED`], and the same in the place of each list that Python's `certifi` brings, which no variable moves.
pub(crate) fn files(
    added: &str,
    trusted: &TrustedManifest,
    source: &dyn BlobSource,
) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let combined = [added.as_bytes(), &trusted.read_file(source, BUNDLES_OWN)?.unwrap_or_default()].concat();
    let lists = trusted.manifest().files.iter().filter(|it| matches!(it.kind, EntryKind::File { .. }));
    let lists = lists.map(|entry| entry.path.as_str()).filter(|path| path.ends_with("/certifi/cacert.pem"));
    Ok(lists.chain([COMBINED]).map(|path| (path.into(), combined.clone())).collect())
}
