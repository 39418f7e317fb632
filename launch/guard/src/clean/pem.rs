//! Finding private keys in PEM armour, and in base64 of that.

use std::ops::Range;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem::{self, Finder};

use super::secrets::base64_within;

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";
const MAX_LABEL_BYTES: usize = 64;
/// Less base64 than this holds no header with a line of a key.
pub(super) const MIN_ENCODED_BYTES: usize = 64;
/// The shortest line of a key that follows the header or another such line, and that follows any other text.
const MIN_LINE: usize = 16;
const MIN_LONE_LINE: usize = 40;
/// Letters between two lines of a key, such as PGP's fields or the file name in `grep`'s output.
const MAX_GAP: usize = 200;

/// A key goes whole, armour and all. Where words stand between its lines, they stay and each line goes by itself.
pub(super) fn find(text: &[u8]) -> Vec<Range<usize>> {
    if text.len() < BEGIN.len() + END.len() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for header in armour(text, BEGIN) {
        let rest = &text[header.end..];
        let body = &rest[..memmem::find(rest, DASHES.as_bytes()).unwrap_or(rest.len())];
        let footer = label_end(&rest[body.len()..], END);
        let mut spans = Vec::from([header.clone()]);
        let (mut gap, mut after_full_line) = (0, false);
        for run in runs(body) {
            let (digits, after) = (&body[run.clone()], &body[run.end..]);
            let is_only_line = || footer.is_some() && body[0].is_ascii_control() && body.trim_ascii() == digits;
            let is_full = is_key_line(digits, gap);
            let is_last = after_full_line && is_last_line(digits, after, gap);
            let is_checksum = gap == 0 && digits[0] == b'=';
            if !(is_full || is_last || is_checksum || (is_only_line() && is_mixed(digits))) {
                gap += digits.len();
                if gap > MAX_GAP {
                    break;
                }
                continue;
            }
            let start = spans.pop_if(|_| gap == 0).map_or(header.end + run.start, |span| span.start);
            spans.push(start..header.end + run.end);
            (gap, after_full_line) = (0, is_full);
        }
        spans.retain(|span| *span != header);
        if let Some((last, footer)) = spans.last_mut().zip(footer).filter(|_| gap == 0) {
            last.end = header.end + body.len() + footer;
        }
        found.extend(spans);
    }
    found
}

/// Where a key starts whose end is not in `stream`.
pub(super) fn unfinished(stream: &[u8]) -> Option<usize> {
    let header = armour(stream, BEGIN).last()?;
    let ends_its_line = stream.get(header.end).is_none_or(|next| matches!(next, b'\r' | b'\n' | b'\\'));
    (ends_its_line && armour(&stream[header.end..], END).next().is_none()).then_some(header.start)
}

/// A header's start in base64, at each of the three offsets that it can have.
pub(super) struct EncodedKeys([Finder<'static>; 3]);

impl Default for EncodedKeys {
    fn default() -> Self {
        Self([0, 1, 2].map(|offset| Finder::new(&base64_within(BEGIN.as_bytes(), offset)).into_owned()))
    }
}

impl EncodedKeys {
    /// The digits that encode a key. `text` has no line breaks.
    pub(super) fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for (offset, finder) in self.0.iter().enumerate() {
            // No digit is decoded twice in the same phase.
            let mut decoded_to = [0; 4];
            for start in finder.find_iter(text).filter_map(|hit| hit.checked_sub((offset * 8).div_ceil(6))) {
                if start < decoded_to[start % 4] {
                    continue;
                }
                let length = text[start..].iter().take_while(|byte| is_base64(byte) && **byte != b'=').count();
                decoded_to[start % 4] = start + length;
                let mut digits = text[start..start + length].to_vec();
                digits.resize(length.next_multiple_of(4), b'A');
                let keys = find(&STANDARD_NO_PAD.decode(digits).unwrap_or_default()).into_iter();
                found.extend(keys.map(|key| start + key.start * 4 / 3..start + (key.end * 4).div_ceil(3).min(length)));
            }
        }
        found
    }
}

/// Each header or footer whose label names a private key.
fn armour<'a>(text: &'a [u8], opening: &'static str) -> impl Iterator<Item = Range<usize>> + 'a {
    memmem::find_iter(text, opening).filter_map(move |start| Some(start..start + label_end(&text[start..], opening)?))
}

fn label_end(text: &[u8], opening: &str) -> Option<usize> {
    let rest = text.strip_prefix(opening.as_bytes())?;
    let label = &rest[..memmem::find(&rest[..rest.len().min(MAX_LABEL_BYTES)], DASHES.as_bytes())?];
    memmem::find(label, b"PRIVATE KEY").map(|_| opening.len() + label.len() + DASHES.len())
}

/// The runs of base64 digits, but for line numbers, signs and the letters of escaped line ends.
fn runs(body: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    let all = body.split(|byte| !is_base64(byte)).map(move |run| {
        let is_escape = body[..at].ends_with(b"\\") && matches!(run.first(), Some(b'n' | b'r'));
        let span = at + usize::from(is_escape)..at + run.len();
        at = span.end + 1;
        span
    });
    all.filter(|run| body[run.clone()].iter().any(u8::is_ascii_alphabetic))
}

fn is_key_line(digits: &[u8], gap: usize) -> bool {
    let is_path = || digits.iter().filter(|byte| **byte == b'/').count() * 6 > digits.len();
    match digits.len() {
        MIN_LONE_LINE.. if gap == 0 => true,
        MIN_LONE_LINE.. => is_mixed(digits) && digits.iter().any(u8::is_ascii_lowercase) && !is_path(),
        MIN_LINE.. => gap == 0 && is_mixed(digits),
        _ => false,
    }
}

fn is_last_line(digits: &[u8], after: &[u8], gap: usize) -> bool {
    let ends_line = after.trim_ascii_start().is_empty() || b"\r\n\\\"'".contains(&after[0]);
    ends_line && (gap == 0 || (digits.len().is_multiple_of(4) && is_mixed(digits)))
}

/// A word has no capital after its first letter.
fn is_mixed(digits: &[u8]) -> bool {
    digits[1..].iter().any(u8::is_ascii_uppercase)
}

pub(super) fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine as _};

    use crate::clean::cleaner_of;

    const BODY: &str = "bm90IGEga2V5IGF0IGFsbCwganVzdCBzb21lIHRleHQgZm9yIGEgdGVzdA";
    const HEADER: &str = "-----BEGIN PRIVATE KEY-----";
    const FOOTER: &str = "-----END PRIVATE KEY-----";

    fn redact(text: &str) -> String {
        cleaner_of("").text(text).replace("[REDACTED:PRIVATE KEY]", "#")
    }

    #[test]
    fn a_private_key_of_any_kind_is_redacted() {
        for label in ["PRIVATE KEY", "RSA PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"] {
            for line_end in ["\n", "\r\n", "\\n", " ", "\n  12 | ", "\\n\" +\n  \""] {
                let key = [&format!("-----BEGIN {label}-----"), BODY, "AQ==", &format!("-----END {label}-----")]
                    .join(line_end);
                assert_eq!(redact(&format!("a {key} b {key}")), "a # b #");
            }
        }
    }

    #[test]
    fn a_key_that_is_cut_short_is_redacted_and_what_follows_is_kept() {
        assert_eq!(redact(&format!("{HEADER}\n{BODY}\n{BODY}\nAQ\nthe output\nends")), "#\nthe output\nends");
    }

    #[test]
    fn the_words_between_the_lines_of_a_key_are_kept() {
        let found = [HEADER, BODY, BODY, "AQID", FOOTER].map(|line| format!("a.pem:{line}\n")).concat();
        assert_eq!(redact(&found), format!("a.pem:{HEADER}\na.pem:#\na.pem:#\na.pem:#\na.pem:{FOOTER}\n"));
        let manual = format!("It starts with {HEADER} as this one does:\n");
        assert_eq!(redact(&format!("{manual}{HEADER}\n{BODY}\n{FOOTER}")), format!("{manual}#"));
    }

    #[test]
    fn certificates_and_what_only_mentions_a_key_are_kept() {
        for text in [
            format!("{HEADER} is not\n-----BEGIN CERTIFICATE-----\n{BODY}\n-----END CERTIFICATE-----\n{FOOTER}"),
            format!(r#"pem.replace("{HEADER}", "").replace("{FOOTER}", "")"#),
            format!("Copy from {HEADER} to {FOOTER}"),
            format!("{HEADER}\nPaste your key here, and check that its hash is {}.\n{FOOTER}", "a1".repeat(32)),
            format!("{HEADER}\n...\n{FOOTER}"),
        ] {
            assert_eq!(redact(&text), text);
            let encoded = BASE64_STANDARD.encode(&text);
            assert_eq!(redact(&encoded), encoded);
        }
    }

    #[test]
    fn a_key_in_base64_is_redacted() {
        for before in ["", "a", "ab"] {
            let encoded = BASE64_STANDARD.encode(format!("{before}{HEADER}\n{BODY}\n{FOOTER}"));
            let redacted = redact(&format!("data: {}\n  {}\nnext", &encoded[..9], &encoded[9..]));
            assert!(
                redacted.starts_with("data: ") && redacted.ends_with("\nnext") && redacted.len() < 18,
                "{redacted}"
            );
        }
    }
}
