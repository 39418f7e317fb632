//! Making a server's text fit for a model or a terminal.

pub mod images;
mod log_stream;
pub(crate) mod marker;
mod message;
mod outbound;
mod pem;
mod secrets;
mod unwrapped;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use sealcask_manifests::{GuardSwitch, text};

pub use log_stream::LogStream;
pub use outbound::Outbound;
use secrets::Secrets;

use crate::Settings;

/// Redacts secrets and private keys, and spells out hidden characters.
#[derive(Clone)]
pub struct Cleaner {
    /// `None` if redaction is off.
    secrets: Option<Arc<Secrets>>,
    shows_hidden: bool,
    disarms_images: bool,
}

/// What cleaning has done to a message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// How many characters became markers.
    pub characters: u64,
    /// The names of the secrets that were redacted.
    pub secrets: BTreeSet<String>,
}

impl Cleaner {
    /// `secrets` are names with their values.
    pub fn new<'a>(settings: &Settings, secrets: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        Self {
            secrets: settings.is_on(GuardSwitch::Redact).then(|| Arc::new(Secrets::new(secrets))),
            shows_hidden: settings.is_on(GuardSwitch::Sanitize),
            disarms_images: settings.is_on(GuardSwitch::Markdown),
        }
    }

    /// Whether a secret is so short or so ordinary that it is redacted only where it stands as a credential.
    pub fn is_common(secret: &[u8]) -> bool {
        secrets::is_common(secret)
    }

    /// For a terminal or a log, from which nothing comes back.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let redacted = self.redact(text, "");
        match self.shows_hidden.then(|| text::visible(&redacted)) {
            Some(Cow::Owned(shown)) => Cow::Owned(shown),
            _ => redacted,
        }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.secrets.is_some() || self.shows_hidden || self.disarms_images
    }

    fn redact<'a>(&self, text: &'a str, key: &str) -> Cow<'a, str> {
        replace(text, self.find_secrets(text, key), Cow::Borrowed, |name| format!("[REDACTED:{name}]"))
    }

    fn find_secrets(&self, text: &str, key: &str) -> Vec<(Range<usize>, &str)> {
        self.secrets.as_ref().map(|secrets| secrets.find(text.as_bytes(), key)).unwrap_or_default()
    }
}

/// `text` with a stand-in for each of the secrets that were `found` in it, and with the rest `shown`.
fn replace<'a>(
    text: &'a str,
    found: Vec<(Range<usize>, &str)>,
    mut shown: impl FnMut(&'a str) -> Cow<'a, str>,
    mut stand_in: impl FnMut(&str) -> String,
) -> Cow<'a, str> {
    let (mut replaced, mut copied) = (String::new(), 0);
    for (span, name) in found {
        replaced
            .extend([shown(&text[copied..text.floor_char_boundary(span.start).max(copied)]), stand_in(name).into()]);
        copied = text.ceil_char_boundary(span.end);
    }
    if copied == 0 { shown(text) } else { Cow::Owned(replaced + &shown(&text[copied..])) }
}

#[cfg(test)]
pub(crate) fn cleaner_of(secret: &str) -> Cleaner {
    Cleaner::new(&Settings::default(), [("TOKEN", secret.as_bytes())])
}
