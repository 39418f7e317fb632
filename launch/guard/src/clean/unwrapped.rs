//! Text without what transport does to it, so that one search finds every URL escape, base64 alphabet and line length.

use std::ops::Range;

/// Percent escapes are decoded, line breaks and the indentation after them are gone, and look-alikes are [folded](fold).
pub(super) struct Unwrapped<'a> {
    text: &'a [u8],
    pub(super) bytes: Vec<u8>,
    /// The offset in `bytes` and in `text` after each escape. A message is far shorter than 4 GiB.
    shifts: Vec<(u32, u32)>,
}

impl<'a> Unwrapped<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        let (mut bytes, mut shifts, mut copied) = (Vec::with_capacity(text.len()), Vec::new(), 0);
        for at in memchr::memchr3_iter(b'%', b'\\', b'\n', text) {
            let Some((length, byte)) = escape(&text[at..]).filter(|_| at >= copied) else { continue };
            let plain = &text[copied..at];
            bytes.extend(plain.strip_suffix(b"\r").filter(|_| byte.is_none()).unwrap_or(plain));
            bytes.extend(byte);
            copied = at + length;
            shifts.pop_if(|(earlier, _)| *earlier as usize == bytes.len());
            shifts.push((bytes.len() as u32, copied as u32));
        }
        bytes.extend(&text[copied..]);
        bytes.iter_mut().for_each(|byte| *byte = fold(*byte));
        Self { text, bytes, shifts }
    }

    /// Where `span` of the bytes, which is not empty, lies in the text.
    pub(super) fn origin(&self, span: Range<usize>) -> Range<usize> {
        let last = self.offset(span.end - 1);
        self.offset(span.start)..last + escape(&self.text[last..]).map_or(1, |(length, _)| length)
    }

    fn offset(&self, at: usize) -> usize {
        let earlier = &self.shifts[..self.shifts.partition_point(|(shifted, _)| *shifted as usize <= at)];
        earlier.last().map_or(at, |(shifted, original)| *original as usize + at - *shifted as usize)
    }
}

/// The length of the escape or line break that `text` starts with, and the byte that it stands for.
fn escape(text: &[u8]) -> Option<(usize, Option<u8>)> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let indented = |from: usize| from + text[from..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    match text {
        [b'%', high, low, ..] => Some((3, Some((digit(high)? * 16 + digit(low)?) as u8))),
        [b'\\', b'/', ..] => Some((2, Some(b'/'))),
        [b'\\', b'n' | b'r', ..] => Some((indented(2), None)),
        [b'\n', ..] => Some((indented(1), None)),
        _ => None,
    }
}

/// A form writes a space as `+`, and base64 for URLs has `-` and `_` for `+` and `/`.
fn fold(byte: u8) -> u8 {
    match byte {
        b' ' | b'-' => b'+',
        b'_' => b'/',
        other => other,
    }
}
