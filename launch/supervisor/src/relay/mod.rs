//! The server's only way out. Its network namespace has no route; here it is given names and connections.
//!
//! Inside the jail every address is local. An allowed name resolves to a stand-in address, a listener of ours accepts
//! the connection, and the address that was dialled tells which name it is for.

mod allowlist;
mod brokerage;
mod callbacks;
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
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use parking_lot::{Mutex, RwLock};
use rustix::event::{EventfdFlags, eventfd};
use sealcask_jail::{Jail, JailNetwork, JailPlan};
use sealcask_manifests::{Error, NetRule, Result};

use allowlist::Allowlist;
pub(crate) use brokerage::Brokerage;
use callbacks::Callbacks;
pub(crate) use denial::Denial;
use proxy::Proxy;
pub(crate) use reports::Report;
use reports::Reports;
use switchboard::Switchboard;

/// What the switchboard and all connections of one jail share.
struct Shared {
    allowlist: RwLock<Arc<Allowlist>>,
    /// A setting that cannot be used fails the first connection that needs it.
    proxy: Result<Option<Proxy>>,
    brokerage: Option<Brokerage>,
    reports: Reports,
    /// Whether a `connect` that no rule allows waits until it is settled.
    asks: bool,
    settled: Mutex<Vec<NetRule>>,
    /// Readable when the rules have changed, or something is settled.
    bell: OwnedFd,
}

impl Shared {
    fn allowlist(&self) -> Arc<Allowlist> {
        Arc::clone(&self.allowlist.read())
    }

    fn ring(&self) {
        // It fails only if it is readable already.
        let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
    }
}

/// Serves one jail, and after its end delivers what it had sent. Dropping it gives that delivery up.
pub(crate) struct Relay {
    shared: Arc<Shared>,
    /// The relay's thread holds the other end.
    thread: UnixStream,
}

impl Relay {
    pub(crate) fn start(
        jail: Arc<Jail>,
        network: JailNetwork,
        plan: &JailPlan,
        brokerage: Option<Brokerage>,
        report: impl Fn(Report) + Send + Sync + 'static,
    ) -> Result<Self> {
        let allowlist = Allowlist::new(plan.network.iter().cloned());
        let proxy = Proxy::from_variables(|name| std::env::var(name).ok());
        if let (true, Err(error)) = (allowlist.leaves_this_host(), &proxy) {
            return Err(error.clone());
        }
        let start = || {
            let shared = Arc::new(Shared {
                allowlist: RwLock::new(Arc::new(allowlist)),
                proxy,
                brokerage,
                reports: Reports::new(report),
                asks: plan.network_may_grow && network.connects().is_some(),
                settled: Mutex::default(),
                bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            });
            if !plan.listen.is_empty() {
                Callbacks::start(&plan.listen, Arc::clone(&jail), network.dialler(), Arc::clone(&shared))?;
            }
            let (ours, theirs) = UnixStream::pair()?;
            let switchboard = Switchboard::new(jail, network, Arc::clone(&shared))?;
            thread::Builder::new().name("relay".into()).spawn(move || switchboard.serve(&theirs))?;
            Ok(Self { shared, thread: ours })
        };
        start().map_err(|cause: std::io::Error| Error::other("cannot start the network relay").with("cause", cause))
    }

    /// The bound secrets that have gone into a request since the last call.
    pub(crate) fn take_sent_secrets(&self) -> Vec<&str> {
        self.shared.brokerage.as_ref().map(|it| it.broker.take_sent()).unwrap_or_default()
    }

    /// Replaces the rules for the connections to come.
    pub(crate) fn allow(&self, rules: &BTreeSet<NetRule>) {
        let allowlist = Arc::new(Allowlist::new(rules.iter().cloned()));
        *self.shared.allowlist.write() = allowlist;
        self.shared.ring();
    }

    /// Lets the calls that wait for `rule` go on, or fail, by the rules as they are now.
    pub(crate) fn settle(&self, rule: NetRule) {
        self.shared.settled.lock().push(rule);
        self.shared.ring();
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
