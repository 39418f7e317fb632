//! Finding private keys in PEM armour.

use std::borrow::Cow;

use memchr::memmem;

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";
const MAX_LABEL_BYTES: usize = 64;
/// How much of a body is looked at to tell a key from code that mentions one.
const SAMPLE_BYTES: usize = 400;
const KEY_LIKE_RUN: usize = 32;

pub(super) fn redact(text: &str) -> Cow<'_, str> {
    if !text.contains(BEGIN) {
        return Cow::Borrowed(text);
    }
    let bytes = text.as_bytes();
    let mut footers = armour(bytes, END).peekable();
    let (mut redacted, mut copied) = (String::new(), 0);
    for (start, body) in armour(bytes, BEGIN) {
        while footers.next_if(|(footer, _)| *footer < body).is_some() {}
        let end = match footers.peek() {
            _ if start < copied => continue,
            Some((footer, end)) if is_key(&bytes[body..*footer]) => *end,
            _ => body + cut_short_body(&bytes[body..]),
        };
        if end > body {
            redacted.extend([&text[copied..start], "[REDACTED:PRIVATE KEY]"]);
            copied = end;
        }
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(redacted + &text[copied..]) }
}

/// Where a key starts whose end is not in `stream`.
pub(super) fn unfinished(stream: &[u8]) -> Option<usize> {
    let (start, body) = armour(stream, BEGIN).last()?;
    let ends_its_line = stream.get(body).is_none_or(|next| matches!(next, b'\r' | b'\n' | b'\\'));
    (ends_its_line && armour(&stream[body..], END).next().is_none()).then_some(start)
}

/// The start and end of each header or footer whose label names a private key.
fn armour<'a>(text: &'a [u8], opening: &'static str) -> impl Iterator<Item = (usize, usize)> + 'a {
    memmem::find_iter(text, opening).filter_map(move |start| {
        let rest = &text[start + opening.len()..];
        let label = &rest[..memmem::find(&rest[..rest.len().min(MAX_LABEL_BYTES)], DASHES.as_bytes())?];
        memmem::find(label, b"PRIVATE KEY").map(|_| (start, start + opening.len() + label.len() + DASHES.len()))
    })
}

fn is_key(body: &[u8]) -> bool {
    let sample = &body[..body.len().min(SAMPLE_BYTES)];
    let longest_run = sample.split(|byte| !is_base64(byte)).map(<[u8]>::len).max().unwrap_or(0);
    let looks_like_code = sample.iter().any(|byte| b"\"'`(".contains(byte));
    longest_run >= KEY_LIKE_RUN || (longest_run > 1 && !looks_like_code)
}

/// The length of the base64 lines that follow a header, where the output stops before the footer.
fn cut_short_body(rest: &[u8]) -> usize {
    let (mut at, mut end) = (0, 0);
    loop {
        match &rest[at..] {
            [b'\\', b'n' | b'r', ..] => at += 2,
            [space, ..] if space.is_ascii_whitespace() => at += 1,
            line => {
                let run = line.iter().take_while(|byte| is_base64(byte)).count();
                if run < KEY_LIKE_RUN {
                    let is_last_line = end > 0 && line.get(run).is_none_or(|next| b"\r\n\\\"".contains(next));
                    return if is_last_line && run > 0 { at + run } else { end };
                }
                at += run;
                end = at;
            }
        }
    }
}

pub(super) fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &str = "bm90IGEga2V5IGF0IGFsbCwganVzdCBzb21lIHRleHQgZm9yIGEgdGVzdA";

    #[test]
    fn a_private_key_of_any_kind_is_redacted() {
        for label in ["PRIVATE KEY", "RSA PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"] {
            for line_end in ["\n", "\r\n", "\\n", "\n  12 | "] {
                let key = [&format!("-----BEGIN {label}-----"), BODY, "AQ==", &format!("-----END {label}-----")]
                    .join(line_end);
                assert_eq!(redact(&format!("a {key} b {key}")), "a [REDACTED:PRIVATE KEY] b [REDACTED:PRIVATE KEY]");
            }
        }
    }

    #[test]
    fn a_key_that_is_cut_short_is_redacted_and_what_follows_is_kept() {
        let text = format!("-----BEGIN PRIVATE KEY-----\n{BODY}\n{BODY}\nAQ\nthe output ends here");
        assert_eq!(redact(&text), "[REDACTED:PRIVATE KEY]\nthe output ends here");
    }

    #[test]
    fn certificates_and_code_that_mentions_a_key_are_kept() {
        let certificate = format!("-----BEGIN CERTIFICATE-----\n{BODY}\n-----END CERTIFICATE-----");
        let code = r#"pem.replace("-----BEGIN PRIVATE KEY-----", "").replace("-----END PRIVATE KEY-----", "")"#;
        for text in [&certificate, code] {
            assert!(matches!(redact(text), Cow::Borrowed(_)), "{text}");
        }
    }
}
