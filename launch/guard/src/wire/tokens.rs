//! Walking JSON text whose syntax is known to be valid, without building a tree.
//!
//! A tree would respell numbers, and serde_json refuses to build one from the lone surrogates that an honest
//! JavaScript server writes when it cuts a string.

use std::borrow::Cow;
use std::ops::Range;

use sealcask_manifests::bounds::MAX_JSON_DEPTH;
use serde_json::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    /// The start of an object or an array.
    Open,
    Close,
    Key,
    String,
    /// A number, `true`, `false` or `null`.
    Scalar,
}

pub(crate) fn tokens(json: &str) -> impl Iterator<Item = (Token, Range<usize>)> {
    let bytes = json.as_bytes();
    let skip =
        move |from: usize, skipped: fn(&u8) -> bool| from + bytes[from..].iter().take_while(|b| skipped(b)).count();
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = skip(at, |byte| matches!(byte, b',' | b':' | b' ' | b'\t' | b'\r' | b'\n'));
        let (token, end) = match bytes.get(start)? {
            b'{' | b'[' => (Token::Open, start + 1),
            b'}' | b']' => (Token::Close, start + 1),
            b'"' => {
                let end = end_of_string(bytes, start + 1)?;
                let is_key = bytes.get(skip(end, u8::is_ascii_whitespace)) == Some(&b':');
                (if is_key { Token::Key } else { Token::String }, end)
            }
            _ => (Token::Scalar, skip(start + 1, |byte| !matches!(byte, b',' | b'}' | b']' | ..=b' '))),
        };
        at = end;
        Some((token, start..end))
    })
}

fn end_of_string(bytes: &[u8], from: usize) -> Option<usize> {
    let is_escaped = |quote: usize| bytes[from..quote].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    memchr::memchr_iter(b'"', &bytes[from..])
        .map(|offset| from + offset)
        .find(|quote| !is_escaped(*quote))
        .map(|quote| quote + 1)
}

/// The text of a string token.
pub(crate) struct Decoded<'a> {
    pub(crate) text: Cow<'a, str>,
    /// It had a lone surrogate, which `text` has as U+FFFD.
    pub(crate) is_lossy: bool,
}

pub(crate) fn decode(quoted: &str) -> Decoded<'_> {
    let inner = &quoted[1..quoted.len() - 1];
    if !inner.contains('\\') {
        return Decoded { text: Cow::Borrowed(inner), is_lossy: false };
    }
    match serde_json::from_str(quoted) {
        Ok(text) => Decoded { text: Cow::Owned(text), is_lossy: false },
        Err(_) => Decoded { text: Cow::Owned(decode_lossily(inner)), is_lossy: true },
    }
}

fn decode_lossily(inner: &str) -> String {
    let mut units: Vec<u16> = Vec::with_capacity(inner.len());
    let mut rest = inner;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let (escape, after) =
            escaped.split_at_checked(if escaped.starts_with('u') { 5 } else { 1 }).unwrap_or_default();
        units.push(match escape.as_bytes() {
            b"b" => 0x8,
            b"t" => 0x9,
            b"n" => 0xa,
            b"f" => 0xc,
            b"r" => 0xd,
            [itself] => u16::from(*itself),
            _ => escape.get(1..).and_then(|digits| u16::from_str_radix(digits, 16).ok()).unwrap_or(0xfffd),
        });
        rest = after;
    }
    units.extend(rest.encode_utf16());
    String::from_utf16_lossy(&units)
}

/// The value of a token that is a number. One that is too large for a float counts as the largest.
pub(crate) fn number(spelt: &str) -> Option<Number> {
    spelt.parse().ok().or_else(|| Number::from_f64(spelt.parse::<f64>().ok()?.clamp(f64::MIN, f64::MAX)))
}

pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Replaces the tokens for which `replace` gives a text with that text as a JSON string. All else keeps its bytes.
pub(crate) fn rewrite<'a>(json: &'a str, mut replace: impl FnMut(Token, &'a str) -> Option<String>) -> Cow<'a, str> {
    let (mut rewritten, mut copied) = (String::new(), 0);
    for (token, span) in tokens(json) {
        if let Some(text) = replace(token, &json[span.clone()]) {
            rewritten.push_str(&json[copied..span.start]);
            rewritten.push_str(&quote(&text));
            copied = span.end;
        }
    }
    if copied == 0 { Cow::Borrowed(json) } else { Cow::Owned(rewritten + &json[copied..]) }
}

/// Why two readers could take `json` differently, if they could.
pub(crate) fn ambiguity(json: &str) -> Option<String> {
    let mut keys: Vec<Cow<'_, str>> = Vec::with_capacity(16);
    let mut first_keys: Vec<usize> = Vec::with_capacity(8);
    for (token, span) in tokens(json) {
        match token {
            Token::Open if first_keys.len() + 1 >= MAX_JSON_DEPTH => {
                return Some(format!("it reaches the limit of JSON nested {MAX_JSON_DEPTH} deep"));
            }
            Token::Open => first_keys.push(keys.len()),
            Token::Key => keys.push(decode(&json[span]).text),
            Token::Close => {
                let first = first_keys.pop()?;
                keys[first..].sort_unstable();
                if keys[first..].windows(2).any(|pair| pair[0] == pair[1]) {
                    return Some("it has a duplicate key".to_owned());
                }
                keys.truncate(first);
            }
            Token::String | Token::Scalar => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_leaves_numbers_spacing_and_other_strings_as_they_were() {
        let json = r#"{ "a\\" : [1.10, 1e999, 123456789012345678901234567890,"x\"y"],"b":"\u00e9" }"#;
        let rewritten =
            rewrite(json, |token, text| (token == Token::String && text.contains('x')).then(|| "z\n".into()));
        assert_eq!(rewritten, json.replace(r#"x\"y"#, r"z\n"));
    }

    #[test]
    fn a_lone_surrogate_is_read_and_reported() {
        let decoded = decode(r#""\ud83d\ude00\n\"é\ud83d""#);
        assert_eq!((decoded.text.as_ref(), decoded.is_lossy), ("😀\n\"é\u{fffd}", true));
    }

    #[test]
    fn a_tree_is_built_of_what_serde_json_alone_refuses() {
        let tree = crate::wire::to_value(r#"{"a": [-1e999, 1, true, null], "b": "\ud83d"}"#);
        assert_eq!(tree, Some(serde_json::json!({"a": [f64::MIN, 1, true, null], "b": "\u{fffd}"})));
    }

    #[test]
    fn a_key_counts_as_twice_only_within_one_object() {
        assert_eq!(ambiguity(r#"{"a":{"a":1,"b":"a"},"b":[{"a":1},{"a":2}]}"#), None);
        assert!(ambiguity(r#"[{"x":{"a":1,"b":{},"\u0061":2}}]"#).unwrap().contains("duplicate key"));
        assert!(ambiguity(&("[".repeat(128) + &"]".repeat(128))).unwrap().contains("128 deep"));
    }
}
