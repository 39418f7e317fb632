//! Gzip on all cores, with bytes that depend on the input alone.
//!
//! The input is cut into chunks of one size. Each is deflated from a fresh state and ends on a byte boundary, so
//! in a row they are one ordinary gzip member, whichever thread took which.
//!
//! zlib-rs is called directly and pinned, since its output is part of a bundle's digest. It picks code by CPU only
//! to compare, slide and checksum, where all variants give one result; its match finder has one portable hash.

use std::io::{self, Read, Write};

use rayon::prelude::*;
use sealcask_manifests::Sha256;
use sha2::Digest;
use zlib_rs::{Deflate, DeflateFlush};

const CHUNK_BYTES: usize = 1 << 20;
/// On a Node runtime, level 1 comes out a quarter larger, and level 6 takes 70% longer to save 8%.
const LEVEL: i32 = 2;
const WINDOW_BITS: u8 = 15;
/// Bounds the memory in use, however many cores there are.
const MAX_BATCH: usize = 32;

/// Deflate, with no flags and no time, from an unknown system (RFC 1952 section 2.3).
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
const EMPTY_FINAL_BLOCK: [u8; 2] = [3, 0];

/// Compresses all of `input`, and gives the SHA-256 that it had.
pub(crate) fn compress(input: impl Read + Send, output: &mut (impl Write + Send)) -> io::Result<Sha256> {
    let mut input = Input { reader: input, sha256: sha2::Sha256::new(), crc: 0, length: 0 };
    let (mut plain, mut deflated) = (input.next_batch()?, vec![HEADER.to_vec()]);
    while !plain.is_empty() {
        // One batch is deflated while the one before it is written and the one after it is read.
        let (next, done) = rayon::join(
            || output.write_all(&deflated.concat()).and_then(|()| input.next_batch()),
            || plain.par_iter().map(|chunk| deflate(chunk)).collect::<io::Result<_>>(),
        );
        (plain, deflated) = (next?, done?);
    }
    deflated.push([&EMPTY_FINAL_BLOCK[..], &input.crc.to_le_bytes(), &input.length.to_le_bytes()].concat());
    output.write_all(&deflated.concat())?;
    Ok(Sha256(input.sha256.finalize().into()))
}

struct Input<R> {
    reader: R,
    sha256: sha2::Sha256,
    crc: u32,
    /// Modulo 2³², as gzip keeps it.
    length: u32,
}

impl<R: Read> Input<R> {
    fn next_batch(&mut self) -> io::Result<Vec<Vec<u8>>> {
        let mut batch = Vec::new();
        while batch.len() < (4 * rayon::current_num_threads()).min(MAX_BATCH) {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            if self.reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? == 0 {
                break;
            }
            self.sha256.update(&chunk);
            self.crc = zlib_rs::crc32::crc32(self.crc, &chunk);
            self.length = self.length.wrapping_add(chunk.len() as u32);
            batch.push(chunk);
        }
        Ok(batch)
    }
}

fn deflate(chunk: &[u8]) -> io::Result<Vec<u8>> {
    // With room to spare it takes one call, so no buffer's size can show in where blocks end.
    let mut output = vec![0; zlib_rs::compress_bound(chunk.len()) + 1024];
    let mut deflate = Deflate::new(LEVEL, false, WINDOW_BITS);
    deflate.compress(chunk, &mut output, DeflateFlush::SyncFlush).map_err(|cause| io::Error::other(cause.as_str()))?;
    let length = deflate.total_out() as usize;
    if deflate.total_in() != chunk.len() as u64 || length == output.len() {
        return Err(io::Error::other("a chunk did not compress within its bound"));
    }
    output.truncate(length);
    Ok(output)
}
