//! Cleaning a stream, such as stderr, in which a secret or a character may be split between two reads.

use super::{Cleaner, pem};

/// A longer line, or a longer key, is passed on before its end is seen.
const MAX_HELD_BYTES: usize = 64 << 10;
/// What is kept of such a line, so that a header or a character at its end can be completed.
const KEPT_TAIL_BYTES: usize = 128;

pub struct LogStream {
    cleaner: Cleaner,
    held: Vec<u8>,
}

impl LogStream {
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
        if self.held.last().is_some_and(|last| *last != b'\n') {
            self.held.push(b'\n');
        }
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
        if let Some(start) = pem::unfinished(&held[..cut]).filter(|start| cut - start <= MAX_HELD_BYTES) {
            cut = start;
        }
        // A secret that overlaps itself could otherwise hold a stream back for ever.
        let earliest = cut.saturating_sub(MAX_HELD_BYTES);
        while let Some(start) = secrets.split_by(held, cut).filter(|_| cut > earliest) {
            cut = start;
        }
        cut
    }

    fn release(&mut self, length: usize, log: &mut String) {
        let text = String::from_utf8_lossy(&self.held[..length]);
        let cleaned = self.cleaner.text(&text);
        if self.cleaner.shows_hidden && cleaned.contains('\r') {
            // A lone CR would let the server overwrite a line of ours on the terminal.
            let lines: Vec<String> = cleaned.split("\r\n").map(|line| line.replace('\r', "\\r")).collect();
            log.push_str(&lines.join("\r\n"));
        } else {
            log.push_str(&cleaned);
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
                "é [REDACTED:TOKEN]\r\n[REDACTED:PRIVATE KEY]\n\\u{202e}\\rtop\n",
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
        assert!(shown == "éé [REDACTED:TOKEN]".repeat(40_000) + "\n");
    }
}
