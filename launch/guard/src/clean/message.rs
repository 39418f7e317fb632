//! Cleaning every string of a message, keys included, but for those that a client only hands back or decodes.

use std::borrow::Cow;

use super::{Cleaner, pem};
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
    pub(crate) fn message<'a>(&self, json: &'a str, signed: Option<&str>) -> Cow<'a, str> {
        if self.secrets.is_none() && !self.shows_hidden {
            return Cow::Borrowed(json);
        }
        // One entry for each open object or array: the last key seen in it.
        let mut path: Vec<Cow<'a, str>> = Vec::with_capacity(8);
        tokens::rewrite(json, |token, spelt| {
            match token {
                Token::Open => path.push(Cow::Borrowed("")),
                Token::Close => drop(path.pop()),
                Token::Key => *path.last_mut()? = tokens::decode(spelt).text,
                Token::String | Token::Scalar => {}
            }
            let is_signed =
                matches!(&path[..], [result, member, ..] if result == "result" && Some(&**member) == signed);
            let cleaned = match token {
                Token::Key | Token::String => self.string(spelt, is_signed),
                Token::Scalar if !is_signed => self.number(spelt),
                _ => None,
            };
            cleaned.and_then(|cleaned| match role(&path, spelt) {
                _ if token == Token::Key => Some(cleaned),
                Role::Text => Some(cleaned),
                Role::Handle => None,
                Role::Encoded => self.secrets.as_ref()?.redact_encoded(&tokens::decode(spelt).text),
            })
        })
    }

    /// `json` with the secrets in its strings redacted, and no other change.
    pub fn redact_json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        change_strings(json, |text| self.redact(text))
    }

    /// `json` with the hidden characters in its strings spelt out, and no other change.
    pub fn show_hidden_in_json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        change_strings(json, |text| self.show_hidden(text))
    }

    fn string(&self, spelt: &str, is_signed: bool) -> Option<String> {
        let decoded = tokens::decode(spelt);
        let cleaned = changed(if is_signed { self.show_hidden(&decoded.text) } else { self.text(&decoded.text) });
        // Halves of a hidden character in two strings would join up again in a client that concatenates them.
        cleaned.or_else(|| (decoded.is_lossy && self.shows_hidden).then(|| decoded.text.into_owned()))
    }

    /// A number that is a secret, such as a PIN. One that merely holds the same digits is left alone.
    fn number(&self, spelt: &str) -> Option<String> {
        let is_number = spelt.starts_with(|first: char| first.is_ascii_digit());
        let redacted = changed(self.secrets.as_ref().filter(|_| is_number)?.redact(spelt))?;
        (redacted.starts_with('[') && redacted.ends_with(']')).then_some(redacted)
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
    let is_base64 = || spelt.starts_with('"') && tokens::decode(spelt).text.bytes().all(|byte| pem::is_base64(&byte));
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
    use base64::prelude::{BASE64_STANDARD, Engine as _};

    use crate::clean::cleaner_of;

    #[test]
    fn escapes_and_secrets_are_found_in_any_json_spelling_and_in_keys() {
        let json = r#"{"id":1,"result":{"a\u001b":["\u0068unter2",1.50,"\udb40\udc41","\b","\ud83d"]}}"#;
        assert_eq!(
            cleaner_of("hunter2").message(json, None),
            r#"{"id":1,"result":{"a\\u{1b}":["[REDACTED:TOKEN]",1.50,"\\u{e0041}","\\u{8}","�"]}}"#
        );
    }

    #[test]
    fn opaque_fields_are_left_alone_only_in_their_own_place() {
        let cleaner = cleaner_of("QUJD");
        let opaque = r#"{"id":"QUJD","result":{"nextCursor":"\u0000QUJD","requestState":"\u001b",
            "content":[{"data":"QUJDQUJD"},{"resource":{"blob":"QUJD"}}]}}"#;
        assert_eq!(cleaner.message(opaque, None), opaque);
        for posing in [
            r#"{"result":{"structuredContent":{"id":"QUJD","requestState":"QUJD","content":[{"data":"QUJD"}]}}}"#,
            r#"{"result":{"content":[{"data":"the secret is QUJD"}],"nextCursor":["QUJD"]}}"#,
            r#"{"params":{"data":"QUJD"}}"#,
        ] {
            assert!(!cleaner.message(posing, None).contains("QUJD"), "{posing}");
        }
    }

    #[test]
    fn a_file_that_holds_a_secret_is_not_passed_on_as_a_blob() {
        let blob =
            |bytes: &str| format!(r#"{{"result":{{"contents":[{{"blob":"{}"}}]}}}}"#, BASE64_STANDARD.encode(bytes));
        for file in ["hunter2-hunter2\n", "K=hunter2-hunter2", "KEY=hunter2-hunter2 and more"] {
            assert_eq!(cleaner_of("hunter2-hunter2").message(&blob(file), None), blob("[REDACTED:TOKEN]"));
        }
    }

    #[test]
    fn a_secret_that_is_a_common_word_does_not_spoil_signed_definitions() {
        let json = r#"{"result":{"tools":[{"password":"a password"}],"_meta":"password"}}"#;
        assert_eq!(
            cleaner_of("password").message(json, Some("tools")),
            r#"{"result":{"tools":[{"password":"a password"}],"_meta":"[REDACTED:TOKEN]"}}"#
        );
    }

    #[test]
    fn a_secret_that_is_sent_as_a_number_is_redacted() {
        assert_eq!(
            cleaner_of("482910").message(r#"{"id":482910,"result":{"pin":482910,"n":14829105}}"#, None),
            r#"{"id":482910,"result":{"pin":"[REDACTED:TOKEN]","n":14829105}}"#
        );
    }
}
