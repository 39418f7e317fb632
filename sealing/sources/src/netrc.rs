//! The user's `.netrc`, or the file that `NETRC` names.

use sealcask_manifests::{Error, Result};
use url::Url;

use crate::address::Login;
use crate::host_settings::{expand_home, read_text, variable};

#[derive(Default)]
pub(crate) struct Netrc {
    /// For a resolver that reads it itself.
    pub(crate) text: String,
    entries: uv_netrc::Netrc,
}

impl Netrc {
    pub(crate) fn of_this_user() -> Result<Self> {
        let path = expand_home(variable("NETRC").as_deref().unwrap_or("~/.netrc"));
        let netrc = read_text(&path).and_then(|text| Self::parse(&text).map_err(|error| error.in_file(&path)));
        netrc.map_err(|error| error.context("no login is taken from your .netrc"))
    }

    fn parse(text: &str) -> Result<Self> {
        // The parser takes a comment that follows an empty line for keywords.
        let text: String = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#')).collect();
        // Its message may quote a password.
        let entries = text.parse().map_err(|_| {
            Error::malformed("it is malformed").help("write `machine HOST login USER password \"PASSWORD\"`")
        })?;
        Ok(Self { text, entries })
    }

    /// Only an entry that names the host counts: a `default` one would go to any server.
    pub(crate) fn login(&self, url: &Url) -> Option<Login> {
        let entry = self.entries.hosts.get(url.host_str().filter(|host| *host != "default")?)?;
        Some(Login { user: entry.login.clone(), password: entry.password.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_be_quoted() {
        let netrc = Netrc::parse("machine a.test login me password \"# a \\\" b\"").unwrap();
        assert_eq!(netrc.login(&"https://a.test".parse().unwrap()).unwrap().password, "# a \" b");
    }

    #[test]
    fn a_login_goes_to_its_own_host_only() {
        let text = "machine x.test login machine password b.test\n\n# machine b.test\n\
                    machine a.test\n  login me\n  password pw\ndefault login all password any\n";
        let netrc = Netrc::parse(text).unwrap();
        let login = |url: &str| netrc.login(&url.parse().unwrap()).map(|login| login.authorization());
        assert_eq!(login("https://a.test:8443/x").as_deref(), Some("Basic bWU6cHc="));
        assert_eq!((login("https://b.test/"), login("https://default/")), (None, None));
    }
}
