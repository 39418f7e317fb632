//! The launcher's own `HTTPS_PROXY` and `NO_PROXY`. The server never sees them.

use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpStream};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use sealcask_manifests::{Error, HostPattern, Result};
use url::Url;

use super::allowlist::Destination;

const MAX_REPLY_BYTES: usize = 16 << 10;

pub(super) struct Proxy {
    /// `host:port`.
    pub(super) address: String,
    authorization: Option<String>,
    exceptions: Vec<String>,
}

impl Proxy {
    pub(super) fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let either_case = |name: &str| {
            [name, &name.to_lowercase()]
                .into_iter()
                .find_map(|name| variable(name).filter(|value| !value.trim().is_empty()))
        };
        let Some(setting) = either_case("HTTPS_PROXY") else { return Ok(None) };
        let setting = if setting.contains("://") { setting } else { format!("http://{}", setting.trim()) };
        // The setting is not quoted, since it may hold a password.
        let url = Url::parse(&setting).ok().filter(|url| url.scheme() == "http").ok_or_else(|| {
            Error::other("HTTPS_PROXY is not the address of an HTTP proxy")
                .help("write it as `http://HOST:PORT` or `http://USER:PASSWORD@HOST:PORT`, or unset it")
        })?;
        let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let exceptions = either_case("NO_PROXY").unwrap_or_default().to_ascii_lowercase();
        Ok(Some(Self {
            address: format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(80)),
            authorization: (credentials != ":")
                .then(|| STANDARD.encode(percent_decode_str(&credentials).collect::<Vec<u8>>())),
            exceptions: exceptions.split([',', ' ']).filter(|entry| !entry.is_empty()).map(str::to_owned).collect(),
        }))
    }

    pub(super) fn applies_to(&self, destination: &Destination) -> bool {
        !destination.is_loopback() && !self.exceptions.iter().any(|exception| excepts(exception, destination))
    }

    /// Asks the proxy, on `stream`, for a tunnel to `target` (RFC 9110, section 9.3.6).
    pub(super) fn open_tunnel(&self, stream: &mut TcpStream, target: &str) -> io::Result<()> {
        let authorization = self.authorization.as_ref().map(|token| format!("Proxy-Authorization: Basic {token}\r\n"));
        let request =
            format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", authorization.unwrap_or_default());
        stream.write_all(request.as_bytes())?;
        let mut reply = Vec::new();
        // A byte at a time, because what follows the reply is the far end's.
        while !reply.ends_with(b"\r\n\r\n") && !reply.ends_with(b"\n\n") {
            let mut byte = [0];
            stream.read_exact(&mut byte)?;
            reply.extend(byte);
            if reply.len() > MAX_REPLY_BYTES {
                return Err(io::Error::other("the proxy's reply is too long"));
            }
        }
        match String::from_utf8_lossy(&reply).split_whitespace().nth(1).and_then(|status| status.parse::<u16>().ok()) {
            Some(200..300) => Ok(()),
            Some(status) => Err(io::Error::other(format!("the proxy answered with status {status}"))),
            None => Err(io::Error::other("the proxy's reply is not HTTP")),
        }
    }
}

/// An exception is `*`, a domain with all below it, an address or a CIDR range, and may end in a port.
fn excepts(exception: &str, destination: &Destination) -> bool {
    let with_port = exception.rsplit_once(':').filter(|(host, _)| !host.contains(':') || host.ends_with(']'));
    let (host, port) = with_port.map_or((exception, None), |(host, port)| (host, Some(port)));
    if port.is_some_and(|port| port.parse() != Ok(destination.port)) {
        return false;
    }
    match &destination.host {
        _ if host == "*" => true,
        HostPattern::Address(address) => is_in_range(*address, host.trim_matches(['[', ']'])).unwrap_or(false),
        named => {
            let domain = host.trim_start_matches('*').trim_matches('.').to_owned();
            HostPattern::Name(domain.clone()).covers(named) || HostPattern::Below(domain).covers(named)
        }
    }
}

fn is_in_range(address: IpAddr, range: &str) -> Option<bool> {
    let (network, bits) = range.split_once('/').unwrap_or((range, "128"));
    let same_bits = match (address, network.parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (u128::from(a.to_bits() ^ b.to_bits()) << 96).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return None,
    };
    Some(same_bits >= bits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(setting: &str, exceptions: &str) -> Result<Option<Proxy>> {
        Proxy::from_variables(|name| match name {
            "https_proxy" => Some(setting.into()),
            "NO_PROXY" => Some(exceptions.into()),
            _ => None,
        })
    }

    #[test]
    fn exceptions_follow_curl() {
        let proxy = proxy("p.test:3128", "A.test, .b.test,c.test:80,10.0.0.0/8,fd00::1").unwrap().unwrap();
        let applies = |host: &str| proxy.applies_to(&Destination { host: host.parse().unwrap(), port: 443 });
        for direct in ["a.test", "x.a.test", "b.test", "10.9.9.9", "[fd00::1]", "localhost", "127.0.0.1"] {
            assert!(!applies(direct), "{direct}");
        }
        for proxied in ["xa.test", "c.test", "192.168.0.1", "[fd00::2]"] {
            assert!(applies(proxied), "{proxied}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_an_error_that_hides_its_password() {
        let error = proxy("socks5://user:hunter2@p.test", "").err().unwrap().to_string();
        assert!(error.contains("HTTPS_PROXY") && !error.contains("hunter2"));
        assert_eq!(proxy("http://u:p%40@p.test", "").unwrap().unwrap().authorization.unwrap(), STANDARD.encode("u:p@"));
    }
}
