//! A TCP destination that a server may reach.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use derive_more::Display;

use crate::{Error, Result, serde_as_string};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HostPattern {
    /// One name, in lower case. `localhost` is the host's own loopback.
    Name(String),
    /// Every name below a domain, and not the domain itself.
    Below(String),
    Address(IpAddr),
}

#[derive(Display, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NetRule {
    /// Every port of every public address.
    #[display("public")]
    Public,
    #[display("{host}:{port}")]
    To { host: HostPattern, port: u16 },
}

impl HostPattern {
    /// Whether everything that `other` stands for is also matched by this pattern.
    pub fn covers(&self, other: &Self) -> bool {
        let is_below = |name: &str, domain: &str| name.strip_suffix(domain).is_some_and(|head| head.ends_with('.'));
        match (self, other) {
            (Self::Below(domain), Self::Name(name) | Self::Below(name)) if is_below(name, domain) => true,
            _ => self == other,
        }
    }
}

impl FromStr for HostPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) =
            bracketed.map_or_else(|| text.parse().map(IpAddr::V4), |inner| inner.parse().map(IpAddr::V6))
        {
            return Ok(Self::Address(address));
        }
        let lower = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let name = lower.strip_prefix("*.").unwrap_or(&lower);
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // Resolvers read `127.1` and `0x7f000001` as addresses.
        let last_label = name.rsplit('.').next().unwrap_or_default();
        let is_numeric = last_label.starts_with("0x") || last_label.bytes().all(|byte| byte.is_ascii_digit());
        if name.len() > 253 || !name.split('.').all(is_label) || is_numeric {
            return Err(Error::malformed(format!("`{text}` is not a host")));
        }
        Ok(if name.len() == lower.len() { Self::Name(lower) } else { Self::Below(name.to_owned()) })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => out.write_str(name),
            Self::Below(domain) => write!(out, "*.{domain}"),
            Self::Address(IpAddr::V4(address)) => write!(out, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(out, "[{address}]"),
        }
    }
}

impl NetRule {
    /// With `localhost` for its two addresses.
    #[must_use]
    pub fn by_usual_name(self) -> Self {
        match self {
            Self::To { host: HostPattern::Address(address), port }
                if address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST =>
            {
                Self::To { host: HostPattern::Name("localhost".into()), port }
            }
            other => other,
        }
    }

    /// Whether `other` allows nothing that this rule does not, going by how both are written.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Public, Self::Public) => true,
            (Self::Public, Self::To { host, .. }) => match host {
                HostPattern::Name(name) | HostPattern::Below(name) => name.rsplit('.').next() != Some("localhost"),
                HostPattern::Address(address) => crate::address::is_public(*address),
            },
            (Self::To { .. }, Self::Public) => false,
            (Self::To { host, port }, Self::To { host: other_host, port: other_port }) => {
                port == other_port && host.covers(other_host)
            }
        }
    }
}

impl FromStr for NetRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "public" {
            return Ok(Self::Public);
        }
        let parsed = text.rsplit_once(':').and_then(|(host, port)| {
            let port = Some(port).filter(|port| !port.starts_with('+'))?.parse().ok().filter(|port| *port != 0)?;
            Some(Self::To { host: host.parse().ok()?, port })
        });
        parsed.ok_or_else(|| {
            // A pasted address may carry a password before its `@`.
            let shown = text.rsplit_once('@').map_or(text.to_owned(), |(_, rest)| format!("…@{rest}"));
            Error::malformed(format!("`{shown}` is not a network rule"))
                .help("write `host:port`, `*.domain:port`, `localhost:port` or `public`, as in `api.example.com:443`")
        })
    }
}

serde_as_string!(NetRule);

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(wide: &str, narrow: &str) -> bool {
        wide.parse::<NetRule>().unwrap().covers(&narrow.parse().unwrap())
    }

    #[test]
    fn a_misspelt_rule_is_an_error() {
        for bad in [
            "",
            "a.test",
            "a.test:",
            "a.test:0",
            "a.test:70000",
            "https://a.test:443",
            "*:443",
            "a.*.test:1",
            "::1:80",
            "127.1:80",
            "Public",
        ] {
            assert!(bad.parse::<NetRule>().is_err(), "{bad}");
        }
        assert_eq!("API.a.test.:443".parse::<NetRule>().unwrap().to_string(), "api.a.test:443");
    }

    #[test]
    fn a_wildcard_covers_only_names_below_it_on_its_port() {
        assert!(covers("*.a.test:443", "x.y.a.test:443") && covers("*.a.test:443", "*.y.a.test:443"));
        for outside in ["a.test:443", "xa.test:443", "x.a.test:80", "*.test:443", "public"] {
            assert!(!covers("*.a.test:443", outside), "{outside}");
        }
        assert!(covers("public", "a.test:1") && !covers("public", "localhost:1") && !covers("public", "[::1]:1"));
    }
}
