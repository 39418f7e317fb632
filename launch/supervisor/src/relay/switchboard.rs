//! The one thread that answers a jail's lookups, `connect` calls and incoming connections.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sealcask_jail::{Connect, Jail, JailNetwork};
use sealcask_manifests::NetRule;

use super::connection::Connection;
use super::flow::reset_on_close;
use super::held_sockets::held_sockets;
use super::names::Names;
use super::{Denial, Shared};

/// Each takes three descriptors and a thread of the supervisor.
const MAX_CONNECTIONS: usize = 256;
const MAX_HELD: usize = 64;
/// How long after the server's end a far end has to take what was sent.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(4);
const DELIVERY_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };
/// All that `public` can offer where `connect` calls cannot be watched.
const WEB_PORTS: [u16; 2] = [80, 443];

pub(super) struct Switchboard {
    shared: Arc<Shared>,
    jail: Arc<Jail>,
    network: JailNetwork,
    names: Names,
    listeners: BTreeMap<u16, TcpListener>,
    connections: Vec<Weak<Connection>>,
    /// The calls that wait for a rule to be settled.
    held: Vec<(NetRule, SocketAddr, Connect)>,
}

#[derive(Clone, Copy)]
enum Work {
    Stop,
    Query,
    Connect,
    Settle,
    Accept(u16),
}

impl Switchboard {
    pub(super) fn new(jail: Arc<Jail>, network: JailNetwork, shared: Arc<Shared>) -> io::Result<Self> {
        let mut ports: Vec<u16> = shared.allowlist().ports().collect();
        if shared.allowlist().allows_public() && network.connects().is_none() {
            shared.reports.failed(
                "this host does not let sealcask watch `connect` calls, so `public` covers ports 80 and 443 only"
                    .into(),
            );
            ports.extend(WEB_PORTS);
        }
        let mut switchboard = Self {
            names: Names::new(shared.asks),
            shared,
            jail,
            network,
            held: Vec::new(),
            listeners: BTreeMap::new(),
            connections: Vec::new(),
        };
        ports.into_iter().try_for_each(|port| switchboard.ensure_listening(port))?;
        Ok(switchboard)
    }

    /// Returns when the jail is gone and what it sent is on its way. A readable `stop` ends the wait for the latter.
    pub(super) fn serve(mut self, stop: &UnixStream) {
        let mut ended = None;
        while let Ok(ready) = self.wait() {
            for work in &ready {
                match work {
                    Work::Stop => ended = ended.or(Some(Instant::now())),
                    Work::Query => self.answer_query(),
                    Work::Connect => self.answer_connect(),
                    Work::Settle => self.settle(),
                    Work::Accept(port) => self.accept(*port),
                }
            }
            // Connections that the server made just before its end may still be waiting to be accepted.
            let is_accepting = ready.iter().any(|work| matches!(work, Work::Accept(_)));
            if ended.is_some_and(|ended| !is_accepting || ended.elapsed() > DELIVERY_PATIENCE) {
                break;
            }
        }
        let deadline = ended.unwrap_or_else(Instant::now) + DELIVERY_PATIENCE;
        while self.open().any(|connection| connection.has_unsent()) && Instant::now() < deadline {
            if poll(&mut [PollFd::new(stop, PollFlags::IN)], Some(&DELIVERY_CHECK)).is_ok_and(|ready| ready > 0) {
                break;
            }
        }
        self.open().for_each(|connection| self.cut(&connection));
    }

    fn wait(&self) -> io::Result<Vec<Work>> {
        let sources: Vec<_> = [(Work::Stop, self.jail.exit_fd()), (Work::Query, self.network.name_server().as_fd())]
            .into_iter()
            .chain([(Work::Settle, self.shared.bell.as_fd())])
            .chain(self.network.connects().map(|connects| (Work::Connect, connects.as_fd())))
            .chain(self.listeners.iter().map(|(port, listener)| (Work::Accept(*port), listener.as_fd())))
            .collect();
        let mut watched: Vec<PollFd> = sources.iter().map(|(_, fd)| PollFd::new(fd, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
        let ready = sources.iter().zip(&watched).filter(|(_, fd)| !fd.revents().is_empty());
        // The watch hangs up when the server's last process is gone.
        Ok(ready
            .map(|((work, _), fd)| if fd.revents().contains(PollFlags::HUP) { Work::Stop } else { *work })
            .collect())
    }

    fn answer_query(&mut self) {
        let mut query = [0; 1500];
        let Ok((length, asker)) = self.network.name_server().recv_from(&mut query) else { return };
        let Some((reply, denial)) = self.names.answer(&query[..length], &self.shared.allowlist()) else { return };
        // Reported first, so that the denial is known by the time that the server's call fails.
        denial.into_iter().for_each(|denial| self.shared.reports.denied(denial));
        let _ = self.network.name_server().send_to(&reply, asker);
    }

    /// This only explains and prepares. A call that is let through has still nowhere to go but to [`Self::accept`].
    fn answer_connect(&mut self) {
        let Some(call) = self.network.connects().and_then(|connects| connects.next_call()) else { return };
        match call.tcp_address() {
            Some(address) => self.decide(address, call, self.shared.asks && self.held.len() < MAX_HELD),
            None => call.proceed(),
        }
    }

    fn decide(&mut self, address: SocketAddr, call: Connect, may_wait: bool) {
        let Err(denial) = self.prepare_for(address, &call) else { return call.proceed() };
        if let Some(rule) = denial.rule().filter(|_| may_wait) {
            self.shared.reports.wanted(rule.clone());
            return self.held.push((rule.clone(), address, call));
        }
        self.shared.reports.denied(denial);
        call.refuse();
    }

    fn settle(&mut self) {
        let _ = rustix::io::read(&self.shared.bell, &mut [0; 8]);
        // Where `connect` is not watched, nothing else would listen on a new rule's port.
        for port in self.shared.allowlist().ports() {
            if let Err(cause) = self.ensure_listening(port) {
                self.shared.reports.failed(format!("cannot relay port {port}: {cause}"));
            }
        }
        let settled = std::mem::take(&mut *self.shared.settled.lock());
        for (_, address, call) in self.held.extract_if(.., |(rule, ..)| settled.contains(rule)).collect::<Vec<_>>() {
            self.decide(address, call, false);
        }
    }

    fn prepare_for(&mut self, address: SocketAddr, call: &Connect) -> Result<(), Denial> {
        let destination = self.names.destination(address);
        match self.shared.allowlist().check(&destination) {
            Ok(_) => self.ensure_listening(address.port()).map_err(|cause| Denial::new(&destination, cause)),
            // The server's own processes may talk to each other.
            Err(_) if destination.is_loopback() && call.has_listener_on(address.port()) => Ok(()),
            Err(denial) => Err(denial),
        }
    }

    fn ensure_listening(&mut self, port: u16) -> io::Result<()> {
        if !self.listeners.contains_key(&port) {
            self.listeners.insert(port, self.network.listen(port)?);
        }
        Ok(())
    }

    fn accept(&mut self, port: u16) {
        // Out of descriptors, the listener stays ready, and this thread must not spin on it.
        let Ok((inside, _)) = self.listeners[&port].accept() else { return thread::sleep(Duration::from_millis(10)) };
        let Ok(dialled) = reset_on_close(&inside).and_then(|()| inside.local_addr()) else { return };
        let destination = self.names.destination(dialled);
        let permit = match self.shared.allowlist().check(&destination) {
            Ok(permit) if self.make_room() => permit,
            Ok(_) => {
                let reason = format!("the server is past the limit of {MAX_CONNECTIONS} open connections");
                return self.shared.reports.denied(Denial::new(&destination, reason));
            }
            Err(denial) => return self.shared.reports.denied(denial),
        };
        let started = Connection::new(permit, inside).map(Arc::new).and_then(|connection| {
            self.connections.push(Arc::downgrade(&connection));
            let shared = Arc::clone(&self.shared);
            thread::Builder::new().spawn(move || connection.relay(&shared))
        });
        match started {
            Err(cause) if cause.kind() != io::ErrorKind::NotConnected => {
                self.shared.reports.unreachable(&destination, cause);
            }
            // The server may have reset it already.
            _ => {}
        }
    }

    /// A far end need never close its side, so at the limit the connections that the server has closed give way.
    fn make_room(&mut self) -> bool {
        self.connections.retain(|connection| connection.strong_count() > 0);
        if self.connections.len() < MAX_CONNECTIONS {
            return true;
        }
        let Some(held) = held_sockets(self.jail.gauges()) else { return false };
        let closed = self.open().filter(|connection| connection.is_dialled() && !held.contains(&connection.ports()));
        let (stuck, mut done): (Vec<_>, Vec<_>) = closed.partition(|connection| connection.has_unsent());
        if done.is_empty() {
            done.extend(stuck.into_iter().next());
        }
        for connection in &done {
            self.cut(connection);
            self.connections.retain(|other| other.as_ptr() != Arc::as_ptr(connection));
        }
        !done.is_empty()
    }

    /// Oldest first.
    fn open(&self) -> impl Iterator<Item = Arc<Connection>> {
        self.connections.iter().filter_map(Weak::upgrade)
    }

    fn cut(&self, connection: &Connection) {
        if connection.has_unsent() {
            let destination = connection.destination();
            self.shared.reports.failed(format!("reset a connection: {destination} did not take all that was sent"));
        }
        connection.cut();
    }
}
