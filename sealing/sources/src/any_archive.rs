//! Unpacking a download whose format only its first bytes tell.

use std::io::{self, BufReader, Read};

use sealcask_manifests::{Error, Result, TreePath, bounds};
use sealcask_tree::{Content, Member, Spool, Tree, unpack_tar, unpack_zip};

const TAR_MAGIC_OFFSET: usize = 257;
const SNIFFED_BYTES: u64 = 512;

pub(crate) enum Unpacked {
    Archive(Tree),
    /// One file, decompressed if it was compressed.
    File(Content),
}

/// An archive's members go below `folder`.
pub(crate) fn unpack(download: &Content, folder: &TreePath, spool: &Spool) -> Result<Unpacked> {
    let place = |member: Member<'_>| folder.join(member.name).map(Some);
    if download.head(4)? == b"PK\x03\x04" {
        return unpack_zip(download, spool, place).map(Unpacked::Archive);
    }
    let mut head = Vec::new();
    decompressed(download)?.take(SNIFFED_BYTES).read_to_end(&mut head).map_err(damaged)?;
    if head.get(TAR_MAGIC_OFFSET..).is_some_and(|rest| rest.starts_with(b"ustar")) {
        return unpack_tar(decompressed(download)?, spool, place).map(Unpacked::Archive);
    }
    if head == download.head(SNIFFED_BYTES)? {
        return Ok(Unpacked::File(download.clone()));
    }
    let size = io::copy(&mut decompressed(download)?.take(bounds::MAX_UNPACKED_BYTES + 1), &mut io::sink());
    spool.add(decompressed(download)?, size.map_err(damaged)?).map(Unpacked::File)
}

pub(crate) fn decompressed(download: &Content) -> Result<Box<dyn Read>> {
    let reader = BufReader::new(download.reader());
    Ok(match download.head(6)?.as_slice() {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        [0xfd, b'7', b'z', b'X', b'Z', 0] => Box::new(lzma_rust2::XzReader::new(reader, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(reader).map_err(damaged)?),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
        _ => Box::new(reader),
    })
}

pub(crate) fn damaged(cause: io::Error) -> Error {
    Error::malformed("the archive is damaged").with("cause", cause)
}
