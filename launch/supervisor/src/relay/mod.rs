//! The server's only way out. Its network namespace has no route; here it is given names and connections.
//!
//! Inside the jail every address is local. An allowed name resolves to a stand-in address, a listener of ours accepts
//! the connection, and the address that was dialled tells which name it is for.

mod allowlist;
mod connection;
mod denial;
mod dial;
mod flow;
mod held_sockets;
mod names;
mod proxy;
mod reports;
mod switchboard;
mod tls_hello;

use std::collections::BTreeSet;
use std::io::Read;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use sealcask_jail::{Jail, JailNetwork};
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

/// Serves one jail, and after its end delivers what it had sent. Dropping it gives that delivery up.
#[derive(Debug)]
pub(crate) struct Relay {
    /// The relay's thread holds the other end.
    thread: UnixStream,
}

impl Relay {
    pub(crate) fn start(
        jail: Arc<Jail>,
        network: JailNetwork,
        rules: &BTreeSet<NetRule>,
        report: impl Fn(Report) + Send + Sync + 'static,
    ) -> Result<Self> {
        let allowlist = Allowlist::new(rules.iter().cloned());
        let variable = |name: &str| std::env::var(name).ok();
        let proxy = if allowlist.leaves_this_host() { Proxy::from_variables(variable)? } else { None };
        let shared = Shared { allowlist, proxy, reports: Reports::new(report) };
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            let switchboard = Switchboard::new(jail, network, Arc::new(shared))?;
            thread::Builder::new().name("relay".into()).spawn(move || switchboard.serve(&theirs))?;
            Ok(Self { thread: ours })
        };
        start().map_err(|cause: std::io::Error| Error::other("cannot start the network relay").with("cause", cause))
    }

    /// Becomes readable when the server is gone and nothing is left to deliver.
    pub(crate) fn end_fd(&self) -> BorrowedFd<'_> {
        self.thread.as_fd()
    }

    pub(crate) fn wait(&self) {
        let _ = (&self.thread).read_to_end(&mut Vec::new());
    }

    /// What is undelivered when the server is gone will not be waited for.
    pub(crate) fn give_up_delivery(&self) {
        let _ = self.thread.shutdown(Shutdown::Write);
    }
}
