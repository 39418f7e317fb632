//! Text from outside: decoding it as people save it, and showing it safely.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::{Error, Result};

/// A text file's content, and what is needed to save it the same way again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoded {
    pub text: String,
    /// What the file's byte order mark said, if it had one.
    marked_as: Option<&'static Encoding>,
}

impl Decoded {
    /// `text` in the encoding that this file had.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let marked = format!("\u{feff}{text}");
        // `encoding_rs` reads UTF-16 but does not write it.
        match self.marked_as {
            None => text.into(),
            Some(encoding) if encoding == UTF_16LE => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Some(_) => marked.into(),
        }
    }
}

/// Reads UTF-8, or the UTF-16 that a byte order mark announces. No text holds a zero byte.
pub fn decode(bytes: &[u8]) -> Result<Decoded> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    match text.find(|character| character == '\0' || (is_malformed && character == char::REPLACEMENT_CHARACTER)) {
        None => {
            Ok(Decoded { text: text.into_owned(), marked_as: Encoding::for_bom(bytes).map(|(encoding, _)| encoding) })
        }
        Some(offset) => Err(Error::malformed("the text is neither UTF-8 nor UTF-16 with a byte order mark")
            .with("at", format!("line {}", line_and_column(text.as_bytes(), offset).0))
            .help("save the file as UTF-8")),
    }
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

    const TEXT: &str = "a = \"é😀\u{fffd}\"\r\n";

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn every_encoding_round_trips() {
        let marked = format!("\u{feff}{TEXT}");
        for bytes in [TEXT.into(), utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes), marked.into()] {
            let file = decode(&bytes).unwrap();
            assert_eq!((file.text.as_str(), file.encode(TEXT)), (TEXT, bytes));
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        for (bytes, line) in [
            (b"a\ncaf\xe9".to_vec(), "line 2"),
            (utf16("a = 1", u16::to_le_bytes), "line 1"),
            (utf16("a = 1", u16::to_be_bytes), "line 1"),
            (b"\xff\xfe\0\0a\0\0\0".to_vec(), "line 1"),
            (b"\xff\xfea\0\n\0b".to_vec(), "line 2"),
        ] {
            let error = decode(&bytes).unwrap_err().to_string();
            assert!(error.contains(line) && error.contains("save the file as UTF-8"), "{error}");
        }
    }
}
