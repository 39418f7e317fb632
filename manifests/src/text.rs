//! Text from outside: decoding it as people save it, and showing it safely.

use std::borrow::Cow;

use crate::{Error, Result};

/// How a text file was saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

/// A text file's content, and what is needed to save it the same way again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoded {
    pub text: String,
    pub encoding: Encoding,
    pub byte_order_mark: bool,
}

impl Decoded {
    /// `text` in the encoding that this file had.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let text = if self.byte_order_mark { format!("\u{feff}{text}") } else { text.to_owned() };
        match self.encoding {
            Encoding::Utf8 => text.into_bytes(),
            Encoding::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Encoding::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}

/// Reads UTF-8 or UTF-16, with or without a byte order mark. Other encodings are refused, not guessed.
pub fn decode(bytes: &[u8]) -> Result<Decoded> {
    let encoding = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => return Err(not_unicode("it is UTF-32")),
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Encoding::Utf16Le,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Encoding::Utf16Be,
        _ => Encoding::Utf8,
    };
    let text = match encoding {
        Encoding::Utf8 => String::from_utf8(bytes.to_vec()).map_err(|cause| {
            let (line, _) = line_and_column(bytes, cause.utf8_error().valid_up_to());
            not_unicode(&format!("line {line} has a byte of another encoding, such as Windows-1252"))
        })?,
        Encoding::Utf16Le => decode_utf16(bytes, u16::from_le_bytes)?,
        Encoding::Utf16Be => decode_utf16(bytes, u16::from_be_bytes)?,
    };
    Ok(match text.strip_prefix('\u{feff}') {
        Some(rest) => Decoded { text: rest.to_owned(), encoding, byte_order_mark: true },
        None => Decoded { text, encoding, byte_order_mark: false },
    })
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let text: Option<String> = char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect();
    text.filter(|_| rest.is_empty()).ok_or_else(|| not_unicode("it starts as UTF-16 but does not go on so"))
}

fn not_unicode(cause: &str) -> Error {
    Error::malformed("the text is neither UTF-8 nor UTF-16").with("cause", cause).help("save the file as UTF-8")
}

/// The line and column of a byte offset, both counted from one.
pub fn line_and_column(text: &[u8], offset: usize) -> (usize, usize) {
    let before = &text[..offset.min(text.len())];
    let line = before.iter().filter(|byte| **byte == b'\n').count() + 1;
    let last_line = before.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    (line, String::from_utf8_lossy(last_line).chars().count() + 1)
}

/// The flags of England, Scotland and Wales: the only emoji that are spelt with tag characters.
const TAGGED_EMOJI: [&str; 3] = [
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

pub(crate) fn is_hidden(character: char) -> bool {
    match character {
        '\t' | '\n' | '\r' => false,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}' => true,
        other => other.is_control(),
    }
}

/// Spells out control characters, bidirectional overrides and tag characters, as in `\u{1b}`.
/// Tabs, line ends, emoji and joiners stay.
pub fn visible(text: &str) -> Cow<'_, str> {
    escape(text, is_hidden)
}

/// Like [`visible`], and line ends are spelt out too.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, |character| is_hidden(character) || matches!(character, '\n' | '\r' | '\u{2028}' | '\u{2029}'))
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.chars().any(&needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 16);
    let mut rest = text;
    while let Some(character) = rest.chars().next() {
        let flag = TAGGED_EMOJI.iter().find(|flag| character == '\u{1f3f4}' && rest.starts_with(**flag));
        let (taken, after) = rest.split_at(flag.map_or(character.len_utf8(), |flag| flag.len()));
        if needs_escape(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push_str(taken);
        }
        rest = after;
    }
    if shown.len() == text.len() { Cow::Borrowed(text) } else { Cow::Owned(shown) }
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelt_out() {
        assert_eq!(visible("a\u{1b}[1m\u{202e}\u{e0041}\u{9b}\0"), "a\\u{1b}[1m\\u{202e}\\u{e0041}\\u{9b}\\u{0}");
        assert_eq!(one_line("a\r\nb"), "a\\r\\nb");
    }

    #[test]
    fn honest_text_is_borrowed_unchanged() {
        for text in ["a\tb\r\n", "👩‍👩‍👧", "می\u{200c}خواهم", TAGGED_EMOJI[1], "❤️"] {
            assert!(matches!(visible(text), Cow::Borrowed(same) if same == text), "{text}");
        }
    }

    #[test]
    fn a_flag_cannot_carry_a_hidden_message() {
        assert_eq!(visible("\u{1f3f4}\u{e0068}\u{e007f}"), "\u{1f3f4}\\u{e0068}\\u{e007f}");
    }

    #[test]
    fn every_encoding_round_trips() {
        for encoding in [Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be] {
            for byte_order_mark in [false, true] {
                let file = Decoded { text: "a = \"é😀\"\r\n".into(), encoding, byte_order_mark };
                assert_eq!(decode(&file.encode(&file.text)).unwrap(), file);
            }
        }
    }

    #[test]
    fn a_legacy_encoding_is_refused_with_its_line() {
        assert!(decode(b"a\ncaf\xe9").unwrap_err().to_string().contains("line 2"));
    }
}
