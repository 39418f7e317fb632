//! Reading a layer, which must hold exactly what the manifest lists, in the manifest's order.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;
use sealcask_manifests::{Blake3, Entry, EntryKind, Error, ErrorKind, IoContext, Result, Sha256, bounds, layout};
use sha2::Digest;

use crate::BlobSource;
use crate::oci::PackedLayer;
use crate::source::{BUFFER_BYTES, Blob, Hashed, check_hash};
use crate::tar_reader::{self, Member, MemberKind};

/// Takes each piece of each file, with its offset in the file. An empty file is one empty piece.
pub(crate) type Sink<'a> = dyn FnMut(&Entry, u64, &[u8]) -> Result<()> + 'a;

/// Streams a layer's files to `sink`. Nothing that it took counts unless this succeeds.
///
/// The manifest's sizes bound what is inflated, so a bomb is refused at its header.
pub(crate) fn read_entries<'a>(
    source: &dyn BlobSource,
    layer: &PackedLayer,
    entries: impl Iterator<Item = &'a Entry>,
    sink: &mut Sink<'_>,
) -> Result<()> {
    read_tar(source, layer, |mut tar| {
        for entry in entries {
            let member = tar_reader::next_member(&mut tar)?;
            check_header(entry, &member.ok_or_else(|| differs(entry.path.as_str(), "is missing from its layer"))?)?;
            read_content(tar, entry, sink)?;
        }
        check_no_more(tar)
    })
}

/// Reads `/cask/manifest.json` from the layer that it has to itself.
pub(crate) fn read_manifest(source: &dyn BlobSource, layer: &PackedLayer) -> Result<Vec<u8>> {
    read_tar(source, layer, |mut tar| {
        let member = tar_reader::next_member(&mut tar)?.filter(|member| member.path == layout::MANIFEST[1..]);
        let Some(member @ Member { kind: MemberKind::File { size }, mode: 0o644, .. }) = &member else {
            return Err(Error::malformed(format!("the last layer does not start with {}", layout::MANIFEST)));
        };
        check_plain(member)?;
        bounds::check_manifest_bytes(*size)?;
        let mut bytes = vec![0; *size as usize];
        tar_reader::read_exactly(&mut tar, &mut bytes)?;
        tar_reader::skip_padding(&mut tar, *size)?;
        check_no_more(tar).map(|()| bytes)
    })
}

fn read_tar<T>(
    source: &dyn BlobSource,
    layer: &PackedLayer,
    read: impl FnOnce(&mut dyn BufRead) -> Result<T>,
) -> Result<T> {
    let mut blob = Blob::open(source, &layer.blob)?;
    let mut compressed = BufReader::with_capacity(BUFFER_BYTES / 4, &mut blob);
    let mut tar = BufReader::with_capacity(BUFFER_BYTES, Hashed::new(Gunzip(GzDecoder::new(&mut compressed))));
    // A runtime reuses any layer that it has under the same diff ID, so a false one could swap the content.
    let outcome = read(&mut tar)
        .and_then(|value| check_hash("a layer's tar", layer.diff_id, tar.get_ref().digest()).map(|()| value));
    drop(tar);
    // Some readers go on to a second gzip member and some do not.
    let outcome = outcome.and_then(|value| match compressed.fill_buf().cannot("read", "the bundle")? {
        [] => Ok(value),
        _ => Err(Error::malformed("there is data after a layer's gzip stream")),
    });
    match outcome {
        Err(error) if error.kind() == ErrorKind::Other => Err(error),
        // Damage shows first as a broken stream. The blob's hash tells it from a layer that was made wrong.
        outcome => blob.finish().and(outcome),
    }
}

/// Reports a broken stream as a flaw of the bundle, and passes on the source's own failures.
struct Gunzip<R>(GzDecoder<R>);

impl<R: BufRead> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|cause| match cause.get_ref() {
            Some(inner) if inner.is::<Error>() => cause,
            _ => io::Error::other(Error::malformed("a layer is not valid gzip").with("cause", cause)),
        })
    }
}

fn check_no_more(mut tar: &mut dyn BufRead) -> Result<()> {
    match tar_reader::next_member(&mut tar)? {
        Some(extra) => Err(differs(&format!("/{}", extra.path), "is in a layer where the manifest lists no more")),
        None => Ok(()),
    }
}

fn check_plain(member: &Member) -> Result<()> {
    let flaw = match &member.attribute {
        Some(key) => format!("has the attribute `{key}`"),
        None if !member.owned_by_root => "is not owned by root".to_owned(),
        None => return Ok(()),
    };
    Err(Error::malformed(format!("`/{}` {flaw}, which a bundle does not allow", member.path)))
}

fn check_header(entry: &Entry, member: &Member) -> Result<()> {
    let path = entry.path.as_str();
    check_plain(member)?;
    if let MemberKind::File { size } = member.kind {
        bounds::check_unpacked_bytes(size)?;
    }
    if member.path != entry.path.relative() {
        return Err(differs(&format!("/{}", member.path), &format!("is in a layer where the manifest lists `{path}`")));
    }
    let listed = match &entry.kind {
        EntryKind::Folder { .. } => MemberKind::Folder,
        EntryKind::File { size, .. } => MemberKind::File { size: *size },
        EntryKind::Link { target } => MemberKind::Link { target: target.clone() },
    };
    if (&listed, u64::from(entry.kind.mode())) != (&member.kind, member.mode) {
        return Err(differs(path, "is not as the manifest lists it")
            .with("expected", format!("{listed}, mode {:o}", entry.kind.mode()))
            .with("found", format!("{}, mode {:o}", member.kind, member.mode)));
    }
    Ok(())
}

fn read_content(mut tar: &mut dyn BufRead, entry: &Entry, sink: &mut Sink<'_>) -> Result<()> {
    let EntryKind::File { size, sha256, blake3, .. } = entry.kind else { return Ok(()) };
    let (mut found_sha256, mut found_blake3) = (sha2::Sha256::new(), blake3::Hasher::new());
    let mut done = 0;
    if size == 0 {
        sink(entry, 0, &[])?;
    }
    while done < size {
        let buffered = tar.fill_buf().cannot("read", "the bundle")?;
        let length = (size - done).min(buffered.len() as u64) as usize;
        if length == 0 {
            return Err(tar_reader::cut_short());
        }
        let piece = &buffered[..length];
        found_sha256.update(piece);
        found_blake3.update(piece);
        sink(entry, done, piece)?;
        tar.consume(length);
        done += length as u64;
    }
    check_file_hash(entry, blake3, Blake3(found_blake3.finalize().into()))?;
    check_file_hash(entry, sha256, Sha256(found_sha256.finalize().into()))?;
    tar_reader::skip_padding(&mut tar, size)
}

pub(crate) fn check_file_hash<T: PartialEq + std::fmt::Display>(entry: &Entry, expected: T, found: T) -> Result<()> {
    check_hash("a file", expected, found).map_err(|error| error.in_file(entry.path.as_str().as_ref()))
}

fn differs(path: &str, how: &str) -> Error {
    Error::mismatch(format!("`{path}` {how}"))
}
