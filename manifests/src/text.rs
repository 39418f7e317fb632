//! Text from outside: decoding it as people save it, and showing it safely.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::{Error, Result, hidden};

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

/// Spells out the [hidden](hidden::find) characters, as in `\u{1b}`.
pub fn visible(text: &str) -> Cow<'_, str> {
    spell_hidden(text, |character| character.escape_default().to_string())
}

/// Like [`visible`], and line ends are spelt out too.
pub fn one_line(text: &str) -> Cow<'_, str> {
    ['\n', '\r', '\u{2028}', '\u{2029}'].into_iter().fold(visible(text), |text, end| {
        if text.contains(end) { text.replace(end, &end.escape_default().to_string()).into() } else { text }
    })
}

pub(crate) fn spell_hidden(text: &str, spell: impl Fn(char) -> String) -> Cow<'_, str> {
    let (mut shown, mut copied) = (String::new(), 0);
    for (at, character) in hidden::find(text) {
        shown.extend([&text[copied..at], &spell(character)]);
        copied = at + character.len_utf8();
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(shown + &text[copied..]) }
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

/// Whether `line` is one frame of a JavaScript stack trace.
pub fn is_stack_frame(line: &str) -> bool {
    line.trim_start().starts_with("at ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelt_out() {
        assert_eq!(visible("a\u{1b}[1m\u{202e}\u{e0041}\u{9b}\0"), "a\\u{1b}[1m\\u{202e}\\u{e0041}\\u{9b}\\u{0}");
        assert_eq!(one_line("a\r\nb"), "a\\r\\nb");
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
