//! Which connections go to the secret broker.

use std::collections::BTreeSet;
use std::sync::Arc;

use sealcask_manifests::{HostPattern, Result};

use super::allowlist::Destination;
use super::tls_hello::{Opening, classify};
use crate::{BoundSecret, Broker, Plugs};

const PLAIN_HTTP_PORT: u16 = 80;

pub(crate) struct Brokerage {
    pub(crate) broker: Arc<dyn Broker>,
    secrets: Vec<BoundSecret>,
}

pub(super) enum Handling {
    Relayed,
    /// With the name in the TLS hello, if there is one.
    Tls(Option<String>),
    Http,
    /// It is relayed, and any stand-in in it stays one. With what to tell the user of each secret.
    Unfit(BTreeSet<String>),
}

impl Brokerage {
    pub(crate) fn start(secrets: &[BoundSecret], ca_roots: &str) -> Result<Option<Self>> {
        let start = || Ok(Self { broker: (Plugs::get()?.broker)(secrets, ca_roots)?, secrets: secrets.to_vec() });
        (!secrets.is_empty()).then(start).transpose()
    }

    pub(super) fn handling(&self, destination: &Destination, opening: &[u8]) -> Handling {
        let bound = || self.secrets.iter().filter(|secret| secret.may_go_to(&destination.as_rule()));
        let is_own_name = |name: &str| {
            let named = name.parse().map(|host: HostPattern| Destination { host, port: destination.port });
            named.is_ok_and(|named| named.as_rule().by_usual_name() == destination.as_rule().by_usual_name())
        };
        let cause = match classify(opening) {
            _ if bound().next().is_none() => return Handling::Relayed,
            Opening::Hello { server_name } if server_name.as_deref().is_none_or(is_own_name) => {
                return Handling::Tls(server_name);
            }
            Opening::Hello { .. } => "its TLS hello there names another host",
            _ if !is_http(opening) => "what it speaks there is not HTTP, as with a database",
            // Elsewhere a server could choose to have the secret cross the network in the clear.
            _ if destination.is_loopback() || destination.port == PLAIN_HTTP_PORT => return Handling::Http,
            _ => "it speaks HTTP there without TLS",
        };
        Handling::Unfit(bound().map(|secret| secret.advice(cause)).collect())
    }
}

fn is_http(opening: &[u8]) -> bool {
    let method = opening.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    method > 0 && [&b" /"[..], b" * HTTP/", b" http://"].iter().any(|target| opening[method..].starts_with(target))
}
