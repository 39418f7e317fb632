//! The parts of an address: its file name, and the login that goes with it.

use std::env;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sealcask_manifests::Result;
use sealcask_places::read_if_present;
use url::Url;

const MAX_NETRC_BYTES: u64 = 1 << 20;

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

/// The user's `.netrc`, or the file that `NETRC` names.
#[derive(Default)]
pub(crate) struct Netrc {
    pub(crate) text: String,
}

impl Netrc {
    pub(crate) fn of_this_user() -> Result<Self> {
        let path = env::var_os("NETRC").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".netrc")));
        let bytes = path.map(|path| read_if_present(&path, MAX_NETRC_BYTES)).transpose()?.flatten();
        Ok(Self { text: String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned() })
    }

    /// Only an entry that names the host counts: a `default` one would go to any server.
    pub(crate) fn login(&self, url: &Url) -> Option<Login> {
        let lines = self.text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let mut words = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches('"'));
        let mut found: Option<Login> = None;
        while let Some(keyword) = words.next() {
            match (keyword, &mut found) {
                ("machine" | "default", Some(_)) => break,
                ("default", None) => {}
                ("login" | "user", Some(login)) => words.next()?.clone_into(&mut login.user),
                ("password", Some(login)) => words.next()?.clone_into(&mut login.password),
                (_, _) => {
                    if words.next() == url.host_str() && keyword == "machine" {
                        found = Some(Login { user: String::new(), password: String::new() });
                    }
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_netrc_login_goes_to_its_own_host_only() {
        let text = "# machine b.test\nmachine x.test login machine password b.test\n\
                    machine a.test\n  login me\n  password pw\ndefault login all password any\n";
        let login =
            |url: &str| Netrc { text: text.into() }.login(&url.parse().unwrap()).map(|login| login.authorization());
        assert_eq!(login("https://a.test:8443/x").as_deref(), Some("Basic bWU6cHc="));
        assert_eq!(login("https://b.test/"), None);
    }
}
