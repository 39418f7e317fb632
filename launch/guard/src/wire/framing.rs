//! Cutting a stream of bytes into lines of bounded length.

use sealcask_manifests::bounds::MAX_MESSAGE_BYTES;

/// A buffer that grew past this for one long line is given back.
const KEPT_CAPACITY: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// A line, without its line feed.
    Line(&'a [u8]),
    /// A line passed the limit on a message. The rest of it is skipped.
    TooLong,
}

#[derive(Debug)]
pub struct Framer {
    partial: Vec<u8>,
    is_skipping: bool,
    limit: usize,
}

impl Default for Framer {
    fn default() -> Self {
        Self { partial: Vec::new(), is_skipping: false, limit: MAX_MESSAGE_BYTES }
    }
}

impl Framer {
    /// Takes the next bytes of the stream. A line that lies wholly inside them is not copied.
    pub fn push(&mut self, mut bytes: &[u8], mut each: impl FnMut(Frame<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if self.partial.is_empty() && !self.is_skipping && end <= self.limit {
                each(Frame::Line(&bytes[..end]));
            } else {
                self.keep(&bytes[..end], &mut each);
                self.finish(&mut each);
            }
            bytes = &bytes[end + 1..];
        }
        self.keep(bytes, &mut each);
    }

    /// Ends the line in hand, as the end of the stream does.
    pub fn finish(&mut self, mut each: impl FnMut(Frame<'_>)) {
        if !self.partial.is_empty() {
            each(Frame::Line(&self.partial));
        }
        self.partial.clear();
        self.partial.shrink_to(KEPT_CAPACITY);
        self.is_skipping = false;
    }

    fn keep(&mut self, bytes: &[u8], each: &mut impl FnMut(Frame<'_>)) {
        if self.is_skipping {
            return;
        }
        if self.partial.len() + bytes.len() > self.limit {
            self.partial = Vec::new();
            self.is_skipping = true;
            each(Frame::TooLong);
        } else {
            self.partial.extend_from_slice(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_do_not_depend_on_how_the_stream_is_cut() {
        let stream = b"one\n\nfar too long\n12345\r\nlast";
        for size in 1..=stream.len() {
            let (mut framer, mut seen) = (Framer { limit: 6, ..Framer::default() }, Vec::new());
            let mut note = |frame: Frame<'_>| match frame {
                Frame::Line(line) => seen.push(String::from_utf8_lossy(line).into_owned()),
                Frame::TooLong => seen.push("!".to_owned()),
            };
            stream.chunks(size).for_each(|chunk| framer.push(chunk, &mut note));
            framer.finish(&mut note);
            assert_eq!(seen, ["one", "", "!", "12345\r", "last"], "in chunks of {size}");
        }
    }
}
