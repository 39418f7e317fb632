//! Finding secrets and private keys, in the spellings that programs give them.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem::Finder;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sealcask_manifests::credential;

use super::pem;
use super::unwrapped::Unwrapped;
use crate::wire::tokens::{decode, quote};

pub(super) const PRIVATE_KEY: &str = "PRIVATE KEY";
/// Anything shorter would match all over ordinary text and the protocol's own words.
const MIN_BYTES: usize = 4;
/// A word no longer than this, such as `postgres`, has other meanings.
const MAX_WORD_BYTES: usize = 8;
/// A line of a longer secret is looked for by itself from this length on.
const MIN_LINE_BYTES: usize = 16;
/// Shorter base64 would turn up by chance.
pub(super) const MIN_BASE64_BYTES: usize = 8;
/// How far before a word its label is looked for.
const MAX_LABEL_BYTES: usize = 64;
/// Bounds the searches that one secret, such as a file of cookies, adds.
const MAX_PARTS: usize = 64;

/// A spelling, with the name of its secret.
type Needle = (Finder<'static>, String);

#[derive(Default)]
pub(super) struct Secrets {
    plain: Vec<Needle>,
    /// Those that count only where they stand as a credential.
    common: Vec<Needle>,
    /// Those that are looked for in [`Unwrapped`] text.
    unwrapped: Vec<Needle>,
    encoded_keys: pem::EncodedKeys,
}

impl Secrets {
    pub(super) fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        let mut all = Self::default();
        for (name, value) in secrets {
            let needle = |bytes: &[u8]| (Finder::new(bytes).into_owned(), name.to_owned());
            for part in parts(value.trim_ascii()) {
                if is_common(&part) {
                    all.common.push(needle(&part));
                } else {
                    all.plain.extend(spellings(&part).iter().map(|text| needle(text.as_bytes())));
                    all.unwrapped.extend(unwrapped_spellings(&part).iter().map(|bytes| needle(bytes)));
                }
            }
        }
        all
    }

    /// Where each secret lies, in order and apart, with its name. `key` is that of a JSON member whose value is `text`.
    pub(super) fn find(&self, text: &[u8], key: &str) -> Vec<(Range<usize>, &str)> {
        let mut found: Vec<_> = hits(&self.plain, text).collect();
        found.extend(hits(&self.common, text).filter(|(span, name)| stands_as_credential(text, span, name, key)));
        found.extend(pem::find(text).into_iter().map(|span| (span, PRIVATE_KEY)));
        if text.len() >= pem::MIN_ENCODED_BYTES || self.unwrapped.iter().any(|(it, _)| it.needle().len() <= text.len())
        {
            let unwrapped = Unwrapped::new(text);
            let keys = self.encoded_keys.find(&unwrapped.bytes).into_iter().map(|span| (span, PRIVATE_KEY));
            let hits = hits(&self.unwrapped, &unwrapped.bytes).chain(keys);
            found.extend(hits.map(|(span, name)| (unwrapped.origin(span), name)));
        }
        found.sort_by_key(|(span, _)| (span.start, usize::MAX - span.end));
        found.dedup_by(|(later, _), (earlier, _)| {
            let overlaps = later.start < earlier.end;
            earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
            overlaps
        });
        found
    }

    /// Where a secret starts that a cut at `cut` would split, or might once more of the stream has come.
    pub(super) fn split_by(&self, stream: &[u8], cut: usize) -> Option<usize> {
        let start_of = |needle: &[u8]| {
            let fits = |start: &usize| stream[*start..].starts_with(needle) || needle.starts_with(&stream[*start..]);
            (cut.saturating_sub(needle.len() - 1)..cut).find(fits)
        };
        self.plain.iter().filter_map(|(finder, _)| start_of(finder.needle())).min()
    }
}

fn hits<'a>(needles: &'a [Needle], text: &[u8]) -> impl Iterator<Item = (Range<usize>, &'a str)> {
    needles.iter().flat_map(move |(finder, name)| {
        finder.find_iter(text).map(move |start| (start..start + finder.needle().len(), name.as_str()))
    })
}

/// The value and each credential inside it, both as written and as a program would read it.
fn parts(value: &[u8]) -> BTreeSet<Vec<u8>> {
    let mut parts = BTreeSet::from([value.to_vec()]);
    // Those with a name come last, and matter most.
    for part in credential::within("", str::from_utf8(value).unwrap_or_default()).into_iter().rev().take(MAX_PARTS) {
        let unescaped = decode(&format!("\"{part}\"")).text.trim().into();
        let login = STANDARD_NO_PAD.decode(part.trim_end_matches('=')).ok().and_then(|it| String::from_utf8(it).ok());
        parts.extend(login.and_then(|login| Some(login.split_once(':')?.1.into())));
        parts.extend([part.into(), unescaped, percent_decode_str(part).collect()]);
    }
    parts.retain(|part| !part.is_empty());
    parts
}

pub(super) fn is_common(value: &[u8]) -> bool {
    str::from_utf8(value)
        .is_ok_and(|text| text.len() < MIN_BYTES || (text.len() <= MAX_WORD_BYTES && credential::is_word(text)))
}

/// Whether `span` is the password of an address, follows a label such as `password=`, or is a whole block of text.
fn stands_as_credential(text: &[u8], span: &Range<usize>, name: &str, key: &str) -> bool {
    let is_in_name = |character: char| character.is_alphanumeric() || matches!(character, '_' | '-');
    let before = String::from_utf8_lossy(&text[span.start.saturating_sub(MAX_LABEL_BYTES)..span.start]);
    let after = &text[span.end..];
    if before.ends_with(is_in_name) || after.first().is_some_and(|next| is_in_name(char::from(*next))) {
        return false;
    }
    let line = before.rsplit('\n').next().unwrap_or_default();
    let mut words = line.rsplit(|it| !is_in_name(it)).filter(|word| !matches!(*word, "" | "is"));
    let label = words.next().or((span.start == 0).then_some(key)).unwrap_or_default();
    (before.ends_with(':') && after.starts_with(b"@"))
        || (key == "text" && span.len() == text.trim_ascii().len())
        || label == name
        || credential::is_labelled(label, &String::from_utf8_lossy(&text[span.clone()]))
}

fn spellings(value: &[u8]) -> BTreeSet<String> {
    let plain = String::from_utf8_lossy(value).into_owned();
    let json = json_escaped(&plain);
    let mut spellings = BTreeSet::from([
        json_escaped(&json),
        json.replace('/', "\\/"),
        unicode_escaped(&json, |character| !character.is_ascii()),
        unicode_escaped(&json, |character| "<>&".contains(character)),
        json,
    ]);
    // A PEM header is no secret.
    let lines = plain.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES && !line.starts_with("-----"));
    spellings.extend(lines.map(str::to_owned));
    spellings.insert(plain);
    spellings
}

fn unwrapped_spellings(value: &[u8]) -> BTreeSet<Vec<u8>> {
    let mut texts: Vec<String> = (0..3).map(|offset| base64_within(value, offset)).collect();
    texts.retain(|text| text.len() >= MIN_BASE64_BYTES);
    let needs_escape = |byte: u8| !byte.is_ascii_alphanumeric() && !b"-._".contains(&byte);
    if let Some(plain) = str::from_utf8(value).ok().filter(|plain| plain.bytes().any(needs_escape)) {
        let escaped = percent_encode(value, const { &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_') });
        // An address that is the parameter of another is escaped twice.
        texts.extend([plain.to_owned(), escaped.to_string(), escaped.to_string().replace('%', "%25")]);
    }
    texts.iter().map(|text| Unwrapped::new(text.as_bytes()).bytes).filter(|bytes| bytes.len() >= MIN_BYTES).collect()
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
pub(super) fn base64_within(value: &[u8], offset: usize) -> String {
    let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], value].concat());
    encoded[(offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6].to_owned()
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

    use super::*;
    use crate::{Cleaner, Settings};

    fn redact(secrets: &[(&str, &str)], text: &str) -> String {
        let secrets = secrets.iter().map(|(name, value)| (*name, value.as_bytes()));
        Cleaner::new(&Settings::default(), secrets).text(text).into_owned()
    }

    fn wrapped(text: &str, width: usize, line_end: &str) -> String {
        text.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap()).collect::<Vec<_>>().join(line_end)
    }

    #[test]
    fn a_secret_is_found_however_a_program_spelt_it() {
        let secret = [("KEY", "p\"é/w<rd 1+2~\n")];
        for text in [
            "p\"é/w<rd 1+2~",
            r#"p\"é/w<rd 1+2~"#,
            r#"p\"\u00e9/w<rd 1+2~"#,
            "p%22%C3%A9%2Fw%3Crd%201%2B2~",
            "p%22%C3%A9%2Fw%3Crd+1%2B2%7E",
            "p%22%C3%A9/w%3Crd%201+2~",
            "p%22%c3%a9%2fw%3crd%201%2b2%7e",
            "p%2522%25C3%25A9%252Fw%253Crd%25201%252B2%257E",
        ] {
            assert_eq!(redact(&secret, &format!("é%20\n({text})\n")), "é%20\n([REDACTED:KEY])\n");
        }
    }

    #[test]
    fn base64_is_found_in_any_alphabet_at_any_offset_and_line_length() {
        let secret = "a >>>b???/c+d ~~~e";
        for user in ["a", "ab", "abc"] {
            let login = format!("{user}:{secret}");
            let standard = STANDARD.encode(&login);
            let escaped = percent_encode(standard.as_bytes(), NON_ALPHANUMERIC).to_string();
            let mut texts = vec![URL_SAFE_NO_PAD.encode(&login), escaped];
            for line_end in ["\n", "\r\n", "\\n", "\n    "] {
                texts.extend((1..20).map(|width| wrapped(&standard, width, line_end)));
            }
            for text in texts {
                let redacted = redact(&[("KEY", secret)], &text).replace(['\r', '\n', ' '], "").replace("\\n", "");
                assert!(redacted.contains("[REDACTED:KEY]") && redacted.len() <= 28, "{text}: {redacted}");
            }
        }
    }

    #[test]
    fn the_credential_inside_a_value_is_found_by_itself() {
        for (value, part) in [
            ("postgres://app:s3cret%2Fpw@db/x", "s3cret/pw"),
            ("https://a.test/?api_key=k3y-k3y&page=1", "k3y-k3y"),
            ("Authorization: Bearer t0k3n.t0k3n", "t0k3n.t0k3n"),
            ("Authorization: token t0k3n", "t0k3n"),
            ("X-Api-Key:t0k3n", "t0k3n"),
            ("Basic YXBwOnMzY3JldA==", "s3cret"),
            (r#"{"Authorization":"Bearer ntn_123","Version":"2022-06-28"}"#, "ntn_123"),
            (r#"{"db": {"password": "a \"b\" \u00e9", "token_uri": "https://a.test/t"}}"#, "a \"b\" é"),
            (r#"{"site":"https://b.test","url":"redis://:pw-pw@db","mail":"a@b.test"}"#, "pw-pw"),
            ("Server=db;Password=p4ss;Port=1", "p4ss"),
            ("user = app\npassword = p4ss\nport = 1", "p4ss"),
        ] {
            let rest = "app db page 2022-06-28 https://a.test/t Bearer";
            assert_eq!(redact(&[("A", value)], &format!("({part}) {rest}")), format!("([REDACTED:A]) {rest}"));
        }
    }

    #[test]
    fn a_common_word_is_redacted_only_where_it_stands_as_a_credential() {
        for value in ["postgres", "postgresql://app:postgres@other/x"] {
            assert_eq!(
                redact(&[("A", value)], "postgresql.conf postgres://app:postgres@db/x user postgres A=postgres"),
                "postgresql.conf postgres://app:[REDACTED:A]@db/x user postgres A=[REDACTED:A]"
            );
        }
        assert_eq!(
            redact(&[("A", ""), ("B", "2.0")], "jsonrpc 2.0, password 2.0"),
            "jsonrpc 2.0, password [REDACTED:B]"
        );
        let project = r#"{"key":"CORE"} CORE-12"#;
        assert_eq!(redact(&[("JIRA_PROJECT_KEY", "CORE")], project), project);
    }

    #[test]
    fn no_part_of_overlapping_secrets_is_left() {
        assert_eq!(redact(&[("A", "abc1ef"), ("B", "1efghi"), ("C", "abc1")], "<abc1efghi>"), "<[REDACTED:A]>");
    }
}
