//! Which destinations a server may reach. These are pure functions of the rules.

use std::net::IpAddr;

use derive_more::Display;
use sealcask_manifests::{HostPattern, NetRule, address};

use super::Denial;

const LOCALHOST: &str = "localhost";

/// What a server asked for: the name that it looked up, or else the address that it dialled.
#[derive(Display, Clone, Debug, PartialEq, Eq)]
#[display("{host}:{port}")]
pub(super) struct Destination {
    pub(super) host: HostPattern,
    pub(super) port: u16,
}

impl Destination {
    pub(super) fn is_loopback(&self) -> bool {
        match &self.host {
            HostPattern::Address(address) => address.is_loopback(),
            HostPattern::Name(name) | HostPattern::Below(name) => name == LOCALHOST,
        }
    }

    /// The jail's /etc/hosts gives `localhost` these two addresses, and Linux reads 0.0.0.0 as the first.
    fn as_localhost(&self) -> Option<Self> {
        let NetRule::To { host, port } = self.as_rule().by_usual_name() else { return None };
        (host != self.host).then_some(Self { host, port })
    }

    pub(super) fn as_rule(&self) -> NetRule {
        NetRule::To { host: self.host.clone(), port: self.port }
    }
}

/// An allowed destination, and the rule that allows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Permit {
    pub(super) destination: Destination,
    rule: NetRule,
}

impl Permit {
    /// Whether the rule names this very host. Only such a rule may lead to an address that is not public.
    pub(super) fn is_exact(&self) -> bool {
        self.rule == self.destination.as_rule()
    }

    pub(super) fn may_dial(&self, address: IpAddr) -> bool {
        self.is_exact() || address::is_public(address)
    }
}

#[derive(Debug)]
pub(super) struct Allowlist {
    rules: Vec<NetRule>,
}

impl Allowlist {
    pub(super) fn new(rules: impl IntoIterator<Item = NetRule>) -> Self {
        Self { rules: rules.into_iter().collect() }
    }

    /// The ports that rules name.
    pub(super) fn ports(&self) -> impl Iterator<Item = u16> {
        self.rules.iter().filter_map(|rule| if let NetRule::To { port, .. } = rule { Some(*port) } else { None })
    }

    /// Whether any rule leads further than loopback.
    pub(super) fn leaves_this_host(&self) -> bool {
        self.rules.iter().any(|rule| match rule {
            NetRule::To { host: HostPattern::Below(_), .. } | NetRule::Public => true,
            NetRule::To { host, port } => !Destination { host: host.clone(), port: *port }.is_loopback(),
        })
    }

    pub(super) fn allows_public(&self) -> bool {
        self.rules.contains(&NetRule::Public)
    }

    /// Whether `name` may resolve, which it does if some port of it is allowed.
    pub(super) fn check_name(&self, name: &HostPattern) -> Result<(), Denial> {
        let on = |port| Destination { host: name.clone(), port };
        if self.ports().chain([443]).any(|port| self.check(&on(port)).is_ok()) {
            return Ok(());
        }
        // A lookup has no port, so the advice names the likeliest.
        let rule = self.wildcard_over(name).unwrap_or_else(|| on(443).as_rule());
        Err(Denial::new(name, self.why_not(name)).allowed_by(rule))
    }

    pub(super) fn check(&self, asked: &Destination) -> Result<Permit, Denial> {
        let spellings = || [Some(asked.clone()), asked.as_localhost()].into_iter().flatten();
        let exact = spellings()
            .map(|destination| (destination.as_rule(), destination))
            .find(|(rule, _)| self.rules.contains(rule));
        let wider = || {
            let covering = self.rules.iter().filter(|rule| rule.covers(&asked.as_rule()));
            // `public` sorts first, and is the rule that asks least of a TLS hello.
            covering.min().map(|rule| (rule.clone(), asked.clone()))
        };
        exact.or_else(wider).map(|(rule, destination)| Permit { destination, rule }).ok_or_else(|| {
            let named = asked.as_localhost().unwrap_or_else(|| asked.clone());
            Denial::new(&named, self.why_not(&named.host)).allowed_by(named.as_rule())
        })
    }

    /// Checks the server name in a TLS hello, so that an allowed address cannot front for another site.
    pub(super) fn check_server_name(&self, permit: &Permit, server_name: Option<&str>) -> Result<(), Denial> {
        let Permit { destination, rule } = permit;
        let claimed =
            server_name.and_then(|name| name.parse().ok()).filter(|host| !matches!(host, HostPattern::Below(_)));
        let claimed = claimed.map(|host| Destination { host, port: destination.port });
        // A client that dials an address has no name to send, or sends that of the host behind a tunnel.
        let by_address = destination.is_loopback() || matches!(destination.host, HostPattern::Address(_));
        let allowed = match &claimed {
            Some(claimed) if by_address || self.allows_public() => self.check(claimed).is_ok(),
            Some(claimed) => rule.covers(&claimed.as_rule()),
            None => server_name.is_none() && (by_address || self.allows_public()),
        };
        if allowed {
            return Ok(());
        }
        Err(match (server_name, claimed) {
            (_, Some(claimed)) if self.check(&claimed).is_err() => {
                Denial::new(destination, format!("its TLS hello names {}", claimed.host)).allowed_by(claimed.as_rule())
            }
            (Some(name), _) => Denial::new(destination, format!("its TLS hello names {name}")),
            (None, _) => Denial::new(destination, "its TLS hello names no server"),
        })
    }

    /// The exact rule that someone who allowed `*.host` probably meant to have too.
    fn wildcard_over(&self, host: &HostPattern) -> Option<NetRule> {
        self.rules.iter().find_map(|rule| match (rule, host) {
            (NetRule::To { host: HostPattern::Below(domain), port }, HostPattern::Name(name)) if domain == name => {
                Some(NetRule::To { host: host.clone(), port: *port })
            }
            _ => None,
        })
    }

    fn why_not(&self, host: &HostPattern) -> String {
        let on_another_port =
            |rule: &NetRule| matches!(rule, NetRule::To { host: allowed, .. } if allowed.covers(host));
        if self.rules.iter().any(on_another_port) {
            "that host is allowed only on another port".into()
        } else if self.wildcard_over(host).is_some() {
            format!("`*.{host}` covers the names below {host}, not that name itself")
        } else if self.allows_public() {
            "`public` does not cover loopback, private or link-local addresses".into()
        } else {
            "it is not on the allowlist".into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(rules: &str) -> Allowlist {
        Allowlist::new(rules.split_whitespace().map(|rule| rule.parse().unwrap()))
    }

    fn to(destination: &str) -> Destination {
        let Ok(NetRule::To { host, port }) = destination.parse() else { panic!("{destination}") };
        Destination { host, port }
    }

    #[test]
    fn only_an_exact_rule_leads_to_an_address_that_is_not_public() {
        for address in ["127.0.0.1", "10.1.2.3", "192.168.0.1", "169.254.0.1", "::1", "fe80::1", "::ffff:10.0.0.1"] {
            let may_dial = |rules| list(rules).check(&to("x.a.test:443")).unwrap().may_dial(address.parse().unwrap());
            assert!(!may_dial("*.a.test:443") && !may_dial("public"), "{address}");
            assert!(may_dial("public x.a.test:443"), "{address}");
        }
        assert!(list("public").check(&to("x.a.test:1")).unwrap().may_dial([172, 32, 0, 1].into()));
        for local in ["127.0.0.1:80", "10.0.0.1:80", "[::1]:80", "localhost:80"] {
            assert!(list("public").check(&to(local)).is_err(), "{local}");
        }
    }

    #[test]
    fn localhost_is_both_loopback_addresses_and_no_other() {
        let rules = list("localhost:5432");
        assert_eq!(rules.check(&to("[::1]:5432")).unwrap().destination, to("localhost:5432"));
        assert!(rules.check(&to("127.0.0.2:5432")).is_err());
        assert!(rules.check(&to("127.0.0.1:22")).unwrap_err().to_string().contains("--net localhost:22"));
    }

    #[test]
    fn a_denial_says_why_and_what_would_allow_it() {
        let denial = |rules, name: &str| list(rules).check_name(&name.parse().unwrap()).unwrap_err().to_string();
        assert_eq!(
            denial("", "a.test"),
            "denied a connection to a.test: it is not on the allowlist; allow it with `--net a.test:443`"
        );
        assert!(denial("*.a.test:8443", "a.test").ends_with("not that name itself; allow it with `--net a.test:8443`"));
        assert!(list("a.test:443").check(&to("a.test:80")).unwrap_err().to_string().contains("another port"));
    }

    #[test]
    fn a_tls_hello_must_name_the_host_that_was_allowed() {
        let passes = |rules, dialled, name| {
            let rules = list(rules);
            rules.check_server_name(&rules.check(&to(dialled)).unwrap(), name).is_ok()
        };
        assert!(passes("a.test:443", "a.test:443", Some("A.test")));
        assert!(!passes("a.test:443 b.test:443", "a.test:443", Some("b.test")));
        assert!(!passes("a.test:443", "a.test:443", None));
        assert!(!passes("*.a.test:443", "x.a.test:443", Some("*.a.test")));
        assert!(
            passes("localhost:443", "127.0.0.1:443", None)
                && passes("localhost:443", "127.0.0.1:443", Some("localhost"))
        );
        assert!(!passes("localhost:443", "127.0.0.1:443", Some("b.test")));
        assert!(passes("public", "a.test:443", Some("b.test")) && passes("public", "a.test:443", None));
    }
}
