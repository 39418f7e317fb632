//! Making an allowed connection from the host's own network.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use sealcask_manifests::{HostPattern, NetRule};

use super::Denial;
use super::allowlist::{Destination, Permit};
use super::proxy::Proxy;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// For an address that has others behind it, as when IPv6 is listed first and leads nowhere.
const NEXT_ADDRESS_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) enum DialError {
    Denied(Denial),
    Unreachable(io::Error),
}

impl From<io::Error> for DialError {
    fn from(cause: io::Error) -> Self {
        Self::Unreachable(cause)
    }
}

pub(super) fn dial(permit: &Permit, proxy: Option<&Proxy>) -> Result<TcpStream, DialError> {
    let Some(proxy) = proxy.filter(|proxy| proxy.applies_to(&permit.destination)) else {
        return Ok(first_of(&allowed_addresses(permit)?, connect)?);
    };
    let tunnel = |target: &str| {
        let mut stream = first_of(&proxy.address.to_socket_addrs()?.collect::<Vec<_>>(), connect)?;
        stream.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        proxy.open_tunnel(&mut stream, target)?;
        stream.set_read_timeout(None).map(|()| stream)
    };
    if permit.is_exact() {
        return Ok(tunnel(&permit.destination.to_string())?);
    }
    // Given a name, the proxy could resolve it to a private address. So it is given one that was checked here.
    let addresses = allowed_addresses(permit).map_err(|failure| match failure {
        DialError::Unreachable(_) => {
            denied(permit, "this host cannot resolve it, to check that the proxy would reach a public address")
        }
        denied => denied,
    })?;
    Ok(first_of(&addresses, |address, _| tunnel(&address.to_string()))?)
}

/// Resolves once. The addresses that are checked are the ones that are dialled.
fn allowed_addresses(permit: &Permit) -> Result<Vec<SocketAddr>, DialError> {
    let Destination { host, port } = &permit.destination;
    let addresses: Vec<IpAddr> = match host {
        HostPattern::Address(address) => vec![*address],
        _ if permit.destination.is_loopback() => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        name => (name.to_string(), *port).to_socket_addrs()?.map(|found| found.ip()).collect(),
    };
    let allowed: Vec<SocketAddr> = addresses
        .into_iter()
        .filter(|address| permit.may_dial(*address))
        .map(|address| (address, *port).into())
        .collect();
    if allowed.is_empty() {
        return Err(denied(
            permit,
            "it resolves to a loopback, private or link-local address, which needs a rule of its own",
        ));
    }
    Ok(allowed)
}

fn denied(permit: &Permit, reason: &str) -> DialError {
    let Destination { host, port } = permit.destination.clone();
    DialError::Denied(Denial::new(&permit.destination, reason).allowed_by(NetRule::To { host, port }))
}

fn connect(address: SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
    TcpStream::connect_timeout(&address, timeout)
}

fn first_of(
    addresses: &[SocketAddr],
    attempt: impl Fn(SocketAddr, Duration) -> io::Result<TcpStream>,
) -> io::Result<TcpStream> {
    let (last, earlier) = addresses.split_last().ok_or_else(|| io::Error::other("the name has no address"))?;
    let mut first_failure = None;
    for address in earlier {
        match attempt(*address, NEXT_ADDRESS_TIMEOUT) {
            Ok(stream) => return Ok(stream),
            Err(cause) => first_failure = first_failure.or(Some(cause)),
        }
    }
    attempt(*last, CONNECT_TIMEOUT).map_err(|cause| first_failure.unwrap_or(cause))
}
