//! What a model is shown in place of a hidden character or a secret, and what becomes of it when it comes back.
//!
//! A model writes back what it has read. So text that itself starts like a marker has its bracket marked in turn, and
//! every marker that a client sees is the guard's own. No state is needed, so it holds across servers and sessions.

use std::borrow::Cow;

use memchr::memmem;
use sealcask_manifests::hidden;

use crate::wire::tokens::{self, Token};

const OPEN: char = '⟦';
const CHARACTER: &str = "⟦U+";
const SECRET: &str = "⟦REDACTED:";
/// [`SECRET`] in base64, with which an image or a blob that was redacted starts.
const ENCODED_SECRET: &str = "4p+mUkVEQUNURUQ6";
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Arguments hold the marker of a secret.
pub(crate) struct StandsForSecret;

pub(super) fn for_character(character: char) -> String {
    format!("{CHARACTER}{:04X}⟧", u32::from(character))
}

pub(super) fn for_secret(name: &str) -> String {
    format!("{SECRET}{name}⟧")
}

/// `text` with markers for its hidden characters, if `shows_hidden`, and for its own look-alikes. Adds to `count`.
pub(super) fn mark<'a>(text: &'a str, shows_hidden: bool, count: &mut u64) -> Cow<'a, str> {
    let is_look_alike = |at: &usize| [CHARACTER, SECRET].iter().any(|start| text[*at..].starts_with(start));
    let mut brackets = text.match_indices(OPEN).map(|(at, _)| at).filter(is_look_alike).peekable();
    let hidden = hidden::find(if shows_hidden { text } else { "" });
    let mut hidden = hidden.filter(|found| *found != (0, BYTE_ORDER_MARK)).peekable();
    let (mut marked, mut copied) = (String::new(), 0);
    while let Some((at, character)) = hidden
        .next_if(|(at, _)| brackets.peek().is_none_or(|bracket| at < bracket))
        .or_else(|| brackets.next().map(|at| (at, OPEN)))
    {
        marked.extend([&text[copied..at], &for_character(character)]);
        copied = at + character.len_utf8();
        *count += 1;
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(marked + &text[copied..]) }
}

/// `json` with each character in the place of its marker.
pub(crate) fn restore(json: &str) -> Result<Cow<'_, str>, StandsForSecret> {
    let spellings = ["⟦", "\\u", ENCODED_SECRET];
    if !spellings.iter().any(|spelling| memmem::find(json.as_bytes(), spelling.as_bytes()).is_some()) {
        return Ok(Cow::Borrowed(json));
    }
    let mut has_secret = false;
    let restored = tokens::rewrite(json, |token, spelt| {
        let text = matches!(token, Token::Key | Token::String).then(|| tokens::decode(spelt).text)?;
        has_secret |= text.contains(SECRET) || text.split("base64,").any(|data| data.starts_with(ENCODED_SECRET));
        restore_text(&text)
    });
    if has_secret { Err(StandsForSecret) } else { Ok(restored) }
}

fn restore_text(text: &str) -> Option<String> {
    let (mut restored, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(CHARACTER) {
        let rest = &text[at + CHARACTER.len()..];
        let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_hexdigit).count());
        let character = u32::from_str_radix(digits, 16).ok().and_then(char::from_u32);
        // With any other character, markers would hide a word from a user who is asked about the call.
        let character = character.filter(|it| matches!(*it, OPEN | '!' | '<') || hidden::is_invisible(*it));
        if let Some((character, after)) = character.zip(after.strip_prefix('⟧')) {
            restored.push_str(&text[copied..at]);
            restored.push(character);
            copied = text.len() - after.len();
        }
    }
    (copied > 0).then(|| restored + &text[copied..])
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine as _};

    use super::*;

    #[test]
    fn only_what_the_guard_would_mark_is_restored() {
        let restored = restore(r#"{"⟦U+200B⟧":["\u27e6U+001B\u27e7[1m ⟦U+0041⟧ ⟦U+1B ⟦x⟧",1.50]}"#).ok().unwrap();
        assert_eq!(restored, "{\"\u{200b}\":[\"\\u001b[1m ⟦U+0041⟧ ⟦U+1B ⟦x⟧\",1.50]}");
    }

    #[test]
    fn the_marker_of_a_secret_is_noticed_whole_cut_or_encoded() {
        for text in [for_secret("A"), "a ⟦REDACTED:PRIV".to_owned(), BASE64_STANDARD.encode(for_secret("A"))] {
            assert!(restore(&format!(r#"{{"a":["{text}"]}}"#)).is_err(), "{text}");
        }
    }
}
