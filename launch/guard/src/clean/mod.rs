//! Making a server's text fit for a model or a terminal.

mod log_stream;
mod message;
mod pem;
mod secrets;

use std::borrow::Cow;
use std::sync::Arc;

use sealcask_manifests::{GuardSwitch, text};

pub use log_stream::LogStream;
use secrets::Secrets;

use crate::Settings;

/// Redacts secrets and private keys, and spells out hidden characters.
#[derive(Clone)]
pub struct Cleaner {
    /// `None` if redaction is off.
    secrets: Option<Arc<Secrets>>,
    shows_hidden: bool,
}

impl Cleaner {
    /// A shorter secret is not redacted: it would match all over ordinary text and the protocol's own words.
    pub const MIN_SECRET_BYTES: usize = 4;

    /// `secrets` are names with their values.
    pub fn new<'a>(settings: &Settings, secrets: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        Self {
            secrets: settings.is_on(GuardSwitch::Redact).then(|| Arc::new(Secrets::new(secrets))),
            shows_hidden: settings.is_on(GuardSwitch::Sanitize),
        }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        and_then(self.redact(text), |text| self.show_hidden(text))
    }

    fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.secrets {
            Some(secrets) => and_then(secrets.redact(text), pem::redact),
            None => Cow::Borrowed(text),
        }
    }

    fn show_hidden<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.shows_hidden { text::visible(text) } else { Cow::Borrowed(text) }
    }
}

/// Applies a further change, and stays borrowed if neither changed anything.
fn and_then<'a>(text: Cow<'a, str>, change: impl Fn(&str) -> Cow<'_, str>) -> Cow<'a, str> {
    match change(&text) {
        Cow::Owned(changed) => Cow::Owned(changed),
        Cow::Borrowed(_) => text,
    }
}

#[cfg(test)]
pub(crate) fn cleaner_of(secret: &str) -> Cleaner {
    Cleaner::new(&Settings::default(), [("TOKEN", secret.as_bytes())])
}
