//! Cleaning a stream, such as stderr, in which a secret or a character may be split between two reads.
//!
//! Each line comes out whole and behind a label, so that no server's words can pass for sealcask's own.

use sealcask_manifests::text::one_line;

use super::{Cleaner, pem};

/// A longer line is broken, and a longer key is passed on before its end is seen.
const MAX_HELD_BYTES: usize = 64 << 10;
/// What is kept of such a line, so that a secret or a character at its end can be completed.
const KEPT_TAIL_BYTES: usize = 8 << 10;

pub struct LogStream {
    cleaner: Cleaner,
    held: Vec<u8>,
}

impl LogStream {
    /// What each line starts with.
    pub const LABEL: &str = "[server] ";

    pub fn new(cleaner: Cleaner) -> Self {
        Self { cleaner, held: Vec::new() }
    }

    /// Takes the next bytes, and adds to `log` what can now be shown.
    pub fn push(&mut self, bytes: &[u8], log: &mut String) {
        for chunk in bytes.chunks(MAX_HELD_BYTES) {
            self.held.extend_from_slice(chunk);
            self.release(self.safe_cut(), log);
        }
    }

    /// Ends the stream, and its last line.
    pub fn finish(&mut self, log: &mut String) {
        self.release(self.held.len(), log);
    }

    fn safe_cut(&self) -> usize {
        let held = &self.held;
        let mut cut = memchr::memrchr(b'\n', held).map_or(0, |end| end + 1);
        if held.len() - cut > MAX_HELD_BYTES {
            cut = held.len() - KEPT_TAIL_BYTES;
            cut -= held[..=cut].iter().rev().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
        }
        let Some(secrets) = &self.cleaner.secrets else { return cut };
        let line_start = |at: usize| memchr::memrchr(b'\n', &held[..at]).map_or(0, |end| end + 1);
        if cut != line_start(cut) {
            cut = secrets.find(held, "").iter().find(|(span, _)| span.contains(&cut)).map_or(cut, |(it, _)| it.start);
        }
        // A secret that overlaps itself could otherwise hold a stream back for ever.
        let earliest = held.len().saturating_sub(MAX_HELD_BYTES);
        let unfinished = |cut| pem::unfinished(&held[..cut]).or_else(|| secrets.split_by(held, cut));
        while let Some(start) = unfinished(cut).filter(|start| *start >= earliest) {
            cut = Some(line_start(start)).filter(|line| *line >= earliest).unwrap_or(start);
        }
        if cut == 0 && held.len() > 2 * MAX_HELD_BYTES { earliest } else { cut }
    }

    fn release(&mut self, length: usize, log: &mut String) {
        let text = String::from_utf8_lossy(&self.held[..length]);
        for line in self.cleaner.text(&text).lines() {
            // A lone CR would let the server overwrite its label.
            let is_spelt = self.cleaner.shows_hidden && line.contains(['\r', '\u{2028}', '\u{2029}']);
            log.extend([Self::LABEL, &if is_spelt { one_line(line) } else { line.into() }, "\n"]);
        }
        self.held.drain(..length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clean::cleaner_of;

    fn shown(secret: &str, stream: &str, size: usize) -> String {
        let (mut log, mut shown) = (LogStream::new(cleaner_of(secret)), String::new());
        stream.as_bytes().chunks(size).for_each(|chunk| log.push(chunk, &mut shown));
        log.finish(&mut shown);
        shown
    }

    #[test]
    fn what_is_shown_does_not_depend_on_where_the_reads_fall() {
        let stream = "é top\nsecret\r\n-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n\u{202e}\rtop";
        for size in 1..=stream.len() {
            assert_eq!(
                shown("top\nsecret", stream, size),
                "[server] é [REDACTED:TOKEN]\n[server] [REDACTED:PRIVATE KEY]\n[server] \\u{202e}\\rtop\n",
                "in reads of {size}"
            );
        }
    }

    #[test]
    fn an_endless_line_is_passed_on_without_splitting_a_secret_or_a_character() {
        let (mut log, mut shown) = (LogStream::new(cleaner_of("hunter2")), String::new());
        for chunk in "éé hunter2".repeat(40_000).as_bytes().chunks(4099) {
            log.push(chunk, &mut shown);
            assert!(log.held.len() <= 2 * MAX_HELD_BYTES);
        }
        log.finish(&mut shown);
        let joined: String = shown.lines().map(|line| line.strip_prefix(LogStream::LABEL).unwrap()).collect();
        assert!(joined == "éé [REDACTED:TOKEN]".repeat(40_000));
    }
}
