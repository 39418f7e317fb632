//! The remote servers that a policy allows.

use std::str::FromStr;

use derive_more::Display;
use url::Url;
use wildmatch::WildMatchPattern;

use crate::{Error, Result, serde_as_string};

/// An address with `*` for any text in its host or its path. With no path, it stands for all of that host.
#[derive(Display, Clone, Debug, PartialEq, Eq)]
pub struct AddressPattern(Url);

impl AddressPattern {
    /// The parts are matched one by one, so that no path or login can pass for a host.
    pub fn matches(&self, address: &str) -> bool {
        let fits = |pattern: &str, text: &str| WildMatchPattern::<'*', '\0'>::new(pattern).matches(text);
        // Clients expand variables, and differ on what a backslash is.
        let is_literal = !address.split('?').next().unwrap_or_default().contains(['$', '{', '\\']);
        Url::parse(address).is_ok_and(|url| {
            is_literal
                && (url.scheme(), url.port_or_known_default()) == (self.0.scheme(), self.0.port_or_known_default())
                && self.0.host_str().zip(url.host_str()).is_some_and(|(pattern, host)| fits(pattern, host))
                && (self.0.path() == "/" || fits(self.0.path(), url.path()))
        })
    }
}

impl FromStr for AddressPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let url =
            Url::parse(text).ok().filter(|url| url.has_host() && url.query().is_none() && url.username().is_empty());
        url.map(Self).ok_or_else(|| {
            Error::malformed("this is not a pattern of addresses")
                .help("write it as `https://mcp.example.com/*` or `https://*.example.com`, with no login or query")
        })
    }
}

serde_as_string!(AddressPattern);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_counts_as_the_host() {
        let pattern: AddressPattern = "https://*.example.com/mcp/*".parse().unwrap();
        assert!(pattern.matches("https://A.example.com:443/mcp/x?key=${KEY}"));
        for other in [
            "https://evil.test/.example.com/mcp/x",
            "https://a.example.com@evil.test/mcp/x",
            "https://a.example.com.evil.test/mcp/x",
            "https://a.example.com\\@evil.test/mcp/x",
            "https://a.example.com/mcp/../admin",
            "https://a.example.com:8443/mcp/x",
            "http://a.example.com/mcp/x",
            "https://${HOST}.example.com/mcp/x",
        ] {
            assert!(!pattern.matches(other), "{other}");
        }
    }
}
