//! The server's only way out. Its network namespace has no route; here it is given names and connections.
//!
//! Inside the jail every address is local. An allowed name resolves to a stand-in address, a listener of ours accepts
//! the connection, and the address that was dialled tells which name it is for.

mod allowlist;
mod connection;
mod denial;
mod dial;
mod names;
mod proxy;
mod reports;
mod switchboard;
mod tls_hello;

use std::collections::BTreeSet;
use std::io::PipeWriter;
use std::sync::Arc;
use std::thread;

use sealcask_jail::JailNetwork;
use sealcask_manifests::{Error, NetRule, Result};

use allowlist::Allowlist;
pub(crate) use denial::Denial;
use proxy::Proxy;
pub(crate) use reports::Report;
use reports::Reports;
use switchboard::Switchboard;

/// What the switchboard and all connections of one jail share.
struct Shared {
    allowlist: Allowlist,
    proxy: Option<Proxy>,
    reports: Reports,
}

/// Serves one jail until it is dropped, which also closes its connections.
#[derive(Debug)]
pub(crate) struct Relay {
    _running: PipeWriter,
}

impl Relay {
    pub(crate) fn start(
        network: JailNetwork,
        rules: &BTreeSet<NetRule>,
        report: impl Fn(Report) + Send + Sync + 'static,
    ) -> Result<Self> {
        let allowlist = Allowlist::new(rules.iter().cloned());
        let variable = |name: &str| std::env::var(name).ok();
        let proxy = if allowlist.leaves_this_host() { Proxy::from_variables(variable)? } else { None };
        let shared = Shared { allowlist, proxy, reports: Reports::new(report) };
        let start = || {
            let (stopped, running) = std::io::pipe()?;
            let switchboard = Switchboard::new(network, Arc::new(shared))?;
            thread::Builder::new().name("relay".into()).spawn(move || switchboard.serve_until(&stopped))?;
            Ok(Self { _running: running })
        };
        start().map_err(|cause: std::io::Error| Error::other("cannot start the network relay").with("cause", cause))
    }
}
