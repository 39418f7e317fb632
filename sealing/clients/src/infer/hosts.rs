//! The network destinations that an entry spells out.

use sealcask_manifests::secret_host::KnownHost;
use sealcask_manifests::{HostPattern, NetRule};

use crate::credential::is_credential_name;

const DEFAULT_PORTS: [(&str, u16); 17] = [
    ("amqp", 5672),
    ("amqps", 5671),
    ("bolt", 7687),
    ("http", 80),
    ("https", 443),
    ("mariadb", 3306),
    ("mongodb", 27017),
    ("mssql", 1433),
    ("mysql", 3306),
    ("neo4j", 7687),
    ("postgres", 5432),
    ("postgresql", 5432),
    ("redis", 6379),
    ("rediss", 6379),
    ("sqlserver", 1433),
    ("ws", 80),
    ("wss", 443),
];

/// From URLs, `host:port`, and pairs such as `--host` and `--port` or `PGHOST` and `PGPORT`.
pub(super) fn destinations(settings: &[(&str, &str)]) -> Vec<KnownHost> {
    let mut known = Vec::new();
    for (name, value) in settings {
        let labelled = |rule| KnownHost { label: (*name).to_owned(), ..KnownHost::unlabelled(rule) };
        if let Some((scheme, rest)) = value.split_once("://") {
            let is_web = |host: &KnownHost| {
                matches!(scheme, "https" | "wss") || (matches!(scheme, "http" | "ws") && host.is_web)
            };
            known.extend(
                of_url(scheme, rest).into_iter().map(labelled).map(|it| KnownHost { is_web: is_web(&it), ..it }),
            );
        } else if !is_credential_name(name) {
            known.extend(value.split(',').filter_map(of_address).map(labelled));
            known.extend(port_beside(name, settings).and_then(|port| rule(&format!("{value}:{port}"))).map(labelled));
        }
    }
    known.sort_by(|one, other| one.rule.cmp(&other.rule));
    known
}

/// By hand, because a URL parser refuses what is common here: a placeholder for the password, or several hosts.
fn of_url(scheme: &str, rest: &str) -> Vec<NetRule> {
    let scheme = scheme.trim_start_matches("jdbc:").to_ascii_lowercase();
    // The hosts of `mongodb+srv` are known only to DNS.
    if scheme.ends_with("+srv") || !scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte)) {
        return Vec::new();
    }
    let default = DEFAULT_PORTS.iter().find(|(known, _)| scheme.split('+').next() == Some(known));
    let authority = rest.split(['/', '?', '#', ';']).next().unwrap_or_default();
    let hosts = authority.rsplit('@').next().unwrap_or_default().split(',');
    hosts.filter_map(|host| rule(host).or_else(|| rule(&format!("{host}:{}", default?.1)))).collect()
}

/// `model:7` and `user:1234` are not addresses, so a bare one needs a dot.
fn of_address(text: &str) -> Option<NetRule> {
    let (host, _) = text.rsplit_once(':')?;
    rule(text).filter(|_| host.contains(['.', '[']) || host == "localhost")
}

fn port_beside<'a>(host_setting: &str, settings: &[(&str, &'a str)]) -> Option<&'a str> {
    let name = host_setting.to_ascii_lowercase();
    let stem = name.strip_suffix("host").or_else(|| name.strip_suffix("hostname"))?;
    settings.iter().find(|(other, _)| other.eq_ignore_ascii_case(&format!("{stem}port"))).map(|(_, port)| *port)
}

fn rule(host_and_port: &str) -> Option<NetRule> {
    match host_and_port.parse().ok()? {
        NetRule::To { host: HostPattern::Address(address), port } if address.is_loopback() => {
            Some(NetRule::To { host: HostPattern::Name("localhost".into()), port })
        }
        // That is an address to listen on.
        NetRule::To { host: HostPattern::Address(address), .. } if address.is_unspecified() => None,
        NetRule::To { host: HostPattern::Below(_), .. } | NetRule::Public => None,
        one_host => Some(one_host),
    }
}
