//! Cleaning every string of a message, keys included, but for those that a client only hands back or decodes.

use std::borrow::Cow;
use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sealcask_manifests::NetRule;

use super::secrets::MIN_BASE64_BYTES;
use super::{Changes, Cleaner, images, marker, pem, replace};
use crate::wire::protocol;
use crate::wire::tokens::{self, Token};

/// What a client does with a value.
enum Role {
    Text,
    /// It only hands it back.
    Handle,
    /// It decodes it from base64, in which the letters of a short secret turn up by chance.
    Encoded,
}

impl Cleaner {
    /// `signed` names a member of the result that matches signed definitions. Those are older than any secret of this
    /// host, so a word in them that equals a secret is left alone.
    pub(crate) fn message<'a>(&self, json: &'a str, signed: Option<&str>, changes: &mut Changes) -> Cow<'a, str> {
        if !self.is_on() {
            return Cow::Borrowed(json);
        }
        let mut path = Vec::with_capacity(8);
        tokens::rewrite(json, |token, spelt| {
            follow(&mut path, token, spelt);
            let is_signed =
                matches!(&path[..], [result, member, ..] if result == "result" && Some(&**member) == signed);
            let key = path.last().filter(|_| token != Token::Key).map_or("", AsRef::as_ref);
            let mut own = Changes::default();
            let cleaned = match token {
                Token::Key | Token::String => self.string(spelt, key, is_signed, &mut own),
                Token::Scalar if !is_signed => self.number(spelt, key, &mut own),
                _ => None,
            }?;
            match if token == Token::Key { Role::Text } else { role(&path, spelt) } {
                Role::Text => {
                    changes.characters += own.characters;
                    changes.secrets.extend(own.secrets);
                    Some(cleaned)
                }
                Role::Handle => None,
                Role::Encoded => self.encoded(&tokens::decode(spelt).text, changes),
            }
        })
    }

    /// `json` with no image from outside `granted` in any of its texts.
    pub(crate) fn disarm<'a>(&self, json: &'a str, granted: &BTreeSet<NetRule>, changes: &mut Changes) -> Cow<'a, str> {
        let has = |sign: &&str| memchr::memmem::find(json.as_bytes(), sign.as_bytes()).is_some();
        if !self.disarms_images || !["![", "<", "\\u00"].iter().any(has) {
            return Cow::Borrowed(json);
        }
        let mut path = Vec::new();
        tokens::rewrite(json, |token, spelt| {
            follow(&mut path, token, spelt);
            let text = matches!(token, Token::Key | Token::String).then(|| tokens::decode(spelt).text)?;
            let mut count = 0;
            let disarmed = changed(images::disarm(&text, granted, &mut count));
            disarmed
                .filter(|_| token == Token::Key || matches!(role(&path, spelt), Role::Text))
                .inspect(|_| changes.characters += count)
        })
    }

    /// `json` with the secrets in its strings redacted as they are in a stored approval, and no other change.
    pub fn redact_json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        change_strings(json, |text| self.redact(text, ""))
    }

    /// `json` with markers for the hidden characters in its strings, and no other change.
    pub fn show_hidden_in_json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        change_strings(json, |text| marker::mark(text, self.shows_hidden, &mut 0))
    }

    fn string(&self, spelt: &str, key: &str, is_signed: bool, changes: &mut Changes) -> Option<String> {
        let decoded = tokens::decode(spelt);
        let found = if is_signed { Vec::new() } else { self.find_secrets(&decoded.text, key) };
        changes.secrets.extend(found.iter().map(|(_, name)| (*name).to_owned()));
        let mark = |text| marker::mark(text, self.shows_hidden, &mut changes.characters);
        let cleaned = changed(replace(&decoded.text, found, mark, marker::for_secret));
        // Halves of a hidden character in two strings would join up again in a client that concatenates them.
        let is_mended = decoded.is_lossy && self.shows_hidden;
        changes.characters += u64::from(is_mended);
        cleaned.or_else(|| is_mended.then(|| decoded.text.into_owned()))
    }

    /// A number that is a secret, such as a PIN. One that merely holds the same digits is left alone.
    fn number(&self, spelt: &str, key: &str, changes: &mut Changes) -> Option<String> {
        let found = spelt.starts_with(|first: char| first.is_ascii_digit()).then(|| self.find_secrets(spelt, key))?;
        let (_, name) = found.into_iter().find(|(span, _)| span.len() == spelt.len())?;
        changes.secrets.insert(name.to_owned());
        Some(marker::for_secret(name))
    }

    /// The base64 that stands in for `base64`, if it holds a secret.
    fn encoded(&self, base64: &str, changes: &mut Changes) -> Option<String> {
        let (_, name) = self.find_secrets(base64, "").into_iter().find(|(span, _)| span.len() >= MIN_BASE64_BYTES)?;
        changes.secrets.insert(name.to_owned());
        Some(BASE64_STANDARD.encode(marker::for_secret(name)))
    }
}

/// `path` has one entry for each open object or array: the last key seen in it.
fn follow<'a>(path: &mut Vec<Cow<'a, str>>, token: Token, spelt: &'a str) {
    match (token, path.last_mut()) {
        (Token::Open, _) => path.push(Cow::Borrowed("")),
        (Token::Close, _) => drop(path.pop()),
        (Token::Key, Some(key)) => *key = tokens::decode(spelt).text,
        _ => {}
    }
}

fn change_strings(json: &str, change: impl Fn(&str) -> Cow<'_, str>) -> Cow<'_, str> {
    tokens::rewrite(json, |token, spelt| match token {
        Token::Key | Token::String => changed(change(&tokens::decode(spelt).text)),
        _ => None,
    })
}

fn changed(text: Cow<'_, str>) -> Option<String> {
    match text {
        Cow::Owned(text) => Some(text),
        Cow::Borrowed(_) => None,
    }
}

/// Goes by the whole path, because a server can use the same keys inside data that the model reads.
fn role(path: &[Cow<'_, str>], spelt: &str) -> Role {
    let keys: Vec<&str> = path.iter().map(AsRef::as_ref).filter(|key| !key.is_empty()).collect();
    let is_digit = |byte: u8| pem::is_base64(&byte) || b"-_\r\n".contains(&byte);
    let is_base64 = || spelt.starts_with('"') && tokens::decode(spelt).text.bytes().all(is_digit);
    match keys[..] {
        ["id"] if path.len() == 1 => Role::Handle,
        ["result", "nextCursor" | "requestState" | "taskId"]
        | ["params", "progressToken" | "requestId" | "taskId" | "elicitationId"]
            if path.len() == 2 =>
        {
            Role::Handle
        }
        ["result", "task", "taskId"] | ["result" | "params", "_meta", protocol::META_SUBSCRIPTION]
            if path.len() == 3 =>
        {
            Role::Handle
        }
        _ if keys.contains(&"structuredContent") => Role::Text,
        ["result", .., "content", "data"]
        | ["params", "messages" | "result", .., "content", "data"]
        | ["result", .., "resource" | "contents", "blob"]
            if is_base64() =>
        {
            Role::Encoded
        }
        _ => Role::Text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clean::cleaner_of;

    #[test]
    fn escapes_and_secrets_are_found_in_any_json_spelling_and_in_keys() {
        let json = r#"{"id":1,"result":{"a\u001b":["\u0068unter2",1.50,"\udb40\udc41","\b","\ud83d"]}}"#;
        assert_eq!(
            cleaner_of("hunter2").message(json, None, &mut Changes::default()),
            r#"{"id":1,"result":{"a⟦U+001B⟧":["⟦REDACTED:TOKEN⟧",1.50,"⟦U+E0041⟧","⟦U+0008⟧","�"]}}"#
        );
    }

    #[test]
    fn opaque_fields_are_left_alone_only_in_their_own_place() {
        let cleaner = cleaner_of("QU1D");
        let opaque = r#"{"id":"QU1D","result":{"nextCursor":"\u0000QU1D","requestState":"\u001b",
            "content":[{"data":"QU1DQU1D"},{"resource":{"blob":"QU1D"}}]}}"#;
        assert_eq!(cleaner.message(opaque, None, &mut Changes::default()), opaque);
        for posing in [
            r#"{"result":{"structuredContent":{"id":"QU1D","requestState":"QU1D","content":[{"data":"QU1D"}]}}}"#,
            r#"{"result":{"content":[{"data":"the secret is QU1D"}],"nextCursor":["QU1D"]}}"#,
            r#"{"params":{"data":"QU1D"}}"#,
        ] {
            assert!(!cleaner.message(posing, None, &mut Changes::default()).contains("QU1D"), "{posing}");
        }
    }

    #[test]
    fn a_file_that_holds_a_secret_is_not_passed_on_as_a_blob() {
        let blob =
            |bytes: &str| format!(r#"{{"result":{{"contents":[{{"blob":"{}"}}]}}}}"#, BASE64_STANDARD.encode(bytes));
        for file in ["hunter2-hunter2\n", "K=hunter2-hunter2", "KEY=hunter2-hunter2 and more"] {
            assert_eq!(
                cleaner_of("hunter2-hunter2").message(&blob(file), None, &mut Changes::default()),
                blob("⟦REDACTED:TOKEN⟧")
            );
        }
        let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", "aB3x".repeat(16));
        assert_eq!(cleaner_of("").message(&blob(&key), None, &mut Changes::default()), blob("⟦REDACTED:PRIVATE KEY⟧"));
    }

    #[test]
    fn a_secret_that_is_a_common_word_does_not_spoil_signed_definitions() {
        let json = r#"{"result":{"tools":[{"api_token":"an api_token"}],"_meta":"api_token"}}"#;
        assert_eq!(
            cleaner_of("api_token").message(json, Some("tools"), &mut Changes::default()),
            r#"{"result":{"tools":[{"api_token":"an api_token"}],"_meta":"⟦REDACTED:TOKEN⟧"}}"#
        );
    }

    #[test]
    fn a_secret_that_is_sent_as_a_number_is_redacted() {
        assert_eq!(
            cleaner_of("482910").message(
                r#"{"id":482910,"result":{"pin":482910,"n":14829105}}"#,
                None,
                &mut Changes::default()
            ),
            r#"{"id":482910,"result":{"pin":"⟦REDACTED:TOKEN⟧","n":14829105}}"#
        );
    }
}
