//! Finding the values of secrets, in the spellings that programs give them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::Cleaner;
use crate::wire::tokens::quote;

/// A line of a longer secret is looked for by itself from this length on.
const MIN_LINE_BYTES: usize = 16;
/// Shorter base64 would turn up by chance.
const MIN_BASE64_BYTES: usize = 12;
const RESERVED: AsciiSet = NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const COMPONENT: AsciiSet = RESERVED.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');

pub(super) struct Secrets {
    /// Each spelling, with the name of its secret.
    spellings: Vec<(Finder<'static>, String)>,
    /// Those of them that are base64.
    encodings: Vec<(Finder<'static>, String)>,
}

impl Secrets {
    pub(super) fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        let mut all = Self { spellings: Vec::new(), encodings: Vec::new() };
        for (name, value) in secrets {
            let finder = |text: String| (Finder::new(&text).into_owned(), name.to_owned());
            all.spellings.extend(spellings(value.trim_ascii()).into_iter().map(finder));
            all.encodings.extend(encodings(value.trim_ascii()).map(finder));
        }
        all
    }

    /// The base64 that stands in for `base64`, if the bytes that it encodes hold a secret.
    pub(super) fn redact_encoded(&self, base64: &str) -> Option<String> {
        let (_, name) = self.encodings.iter().find(|(finder, _)| finder.find(base64.as_bytes()).is_some())?;
        Some(STANDARD.encode(format!("[REDACTED:{name}]")))
    }

    pub(super) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found: Vec<(Range<usize>, &str)> = Vec::new();
        for (finder, name) in &self.spellings {
            let spans = finder.find_iter(text.as_bytes()).map(|start| start..start + finder.needle().len());
            found.extend(spans.map(|span| (span, name.as_str())));
        }
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        found.sort_by_key(|(span, _)| (span.start, usize::MAX - span.end));
        let (mut redacted, mut copied) = (String::new(), 0);
        for (span, name) in found {
            if span.start >= copied {
                redacted.extend([&text[copied..span.start], "[REDACTED:", name, "]"]);
            }
            copied = copied.max(span.end);
        }
        Cow::Owned(redacted + &text[copied..])
    }

    /// Where a secret starts that a cut at `cut` would split, or might once more of the stream has come.
    pub(super) fn split_by(&self, stream: &[u8], cut: usize) -> Option<usize> {
        let start_of = |needle: &[u8]| {
            let fits = |start: &usize| stream[*start..].starts_with(needle) || needle.starts_with(&stream[*start..]);
            (cut.saturating_sub(needle.len() - 1)..cut).find(fits)
        };
        self.spellings.iter().filter_map(|(finder, _)| start_of(finder.needle())).min()
    }
}

fn spellings(value: &[u8]) -> BTreeSet<String> {
    if value.len() < Cleaner::MIN_SECRET_BYTES {
        return BTreeSet::new();
    }
    let plain = String::from_utf8_lossy(value).into_owned();
    let json = json_escaped(&plain);
    let mut spellings = BTreeSet::from([
        json_escaped(&json),
        json.replace('/', "\\/"),
        unicode_escaped(&json, |character| !character.is_ascii()),
        unicode_escaped(&json, |character| "<>&".contains(character)),
        percent_encode(value, &RESERVED).to_string(),
        percent_encode(value, const { &RESERVED.remove(b'/') }).to_string(),
        percent_encode(value, &COMPONENT).to_string(),
        percent_encode(value, &RESERVED).to_string().replace("%20", "+"),
        json,
    ]);
    spellings.extend(encodings(value));
    // A PEM header is no secret, and the rule for private keys needs to see it.
    let lines = plain.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES && !line.starts_with("-----"));
    spellings.extend(lines.map(str::to_owned));
    spellings.insert(plain);
    spellings
}

fn encodings(value: &[u8]) -> impl Iterator<Item = String> {
    let offsets = if value.len() < Cleaner::MIN_SECRET_BYTES { 0..0 } else { 0..3 };
    offsets.map(|offset| base64_within(value, offset)).filter(|text| text.len() >= MIN_BASE64_BYTES)
}

fn json_escaped(text: &str) -> String {
    let quoted = quote(text);
    quoted[1..quoted.len() - 1].to_owned()
}

/// As Python writes what is not ASCII, and Go what is special in HTML.
fn unicode_escaped(text: &str, needs_escape: fn(char) -> bool) -> String {
    let spell = |character: char| {
        if needs_escape(character) {
            character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        } else {
            character.to_string()
        }
    };
    text.chars().map(spell).collect()
}

/// The base64 digits that depend on `value` alone when `offset` bytes come before it, as in a Basic credential.
fn base64_within(value: &[u8], offset: usize) -> String {
    let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], value].concat());
    encoded[(offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(secrets: &[(&str, &str)], text: &str) -> String {
        Secrets::new(secrets.iter().map(|(name, value)| (*name, value.as_bytes()))).redact(text).into_owned()
    }

    #[test]
    fn a_secret_is_found_however_a_program_spelt_it() {
        let secret = [("KEY", "p\"é/w<rd 123\n")];
        for text in ["p\"é/w<rd 123", r#"p\"é/w<rd 123"#, r#"p\"\u00e9/w<rd 123"#, "p%22%C3%A9%2Fw%3Crd%20123"] {
            assert_eq!(redact(&secret, &format!("({text})")), "([REDACTED:KEY])");
        }
        for user in ["a", "ab", "abc"] {
            let header = STANDARD_NO_PAD.encode(format!("{user}:p\"é/w<rd 123"));
            assert!(redact(&secret, &header).contains("[REDACTED:KEY]"), "{user}");
        }
    }

    #[test]
    fn no_part_of_overlapping_secrets_is_left() {
        assert_eq!(redact(&[("A", "abcdef"), ("B", "defghi"), ("C", "abcd")], "<abcdefghi>"), "<[REDACTED:A]>");
    }

    #[test]
    fn an_empty_or_tiny_secret_matches_nothing() {
        assert_eq!(redact(&[("A", ""), ("B", "2.0")], "jsonrpc 2.0"), "jsonrpc 2.0");
    }
}
