//! The parts of an address: its file name, and the login that goes with it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

pub(crate) fn file_name(url: &Url) -> Option<String> {
    Some(decoded(url.path_segments()?.next_back()?)).filter(|name| !name.is_empty())
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// It has no `Debug`, so that it cannot end up in a message.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) password: String,
}

impl Login {
    /// Moves the login out of `url`.
    pub(crate) fn take_from(url: &mut Url) -> Option<Self> {
        let login = Self { user: decoded(url.username()), password: decoded(url.password().unwrap_or_default()) };
        url.set_password(None).and_then(|()| url.set_username("")).ok()?;
        (!login.user.is_empty() || !login.password.is_empty()).then_some(login)
    }

    pub(crate) fn put_in(&self, url: &Url) -> Url {
        // `Url` leaves a `%` as it is.
        let encoded = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let mut url = url.clone();
        url.set_username(&encoded(&self.user)).and_then(|()| url.set_password(Some(&encoded(&self.password)))).ok();
        url
    }

    /// The value of an `Authorization` header.
    pub(crate) fn authorization(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password)))
    }
}

/// `text` less the user and password of every address in it.
pub(crate) fn without_logins(text: &str) -> String {
    let pieces = text.split("://").enumerate().map(|(number, piece)| {
        let authority = piece.split(|next: char| next == '/' || next.is_whitespace()).next().unwrap_or_default();
        &piece[authority.rfind('@').filter(|_| number > 0).map_or(0, |at| at + 1)..]
    });
    pieces.collect::<Vec<_>>().join("://")
}
