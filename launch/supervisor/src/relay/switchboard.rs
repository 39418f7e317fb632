//! The one thread that answers a jail's lookups, `connect` calls and incoming connections.

use std::collections::BTreeMap;
use std::io::{self, PipeReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use sealcask_jail::{Connect, JailNetwork};

use super::connection::{Connection, reset};
use super::names::Names;
use super::{Denial, Shared};

/// Each takes two descriptors and two threads of the supervisor.
const MAX_CONNECTIONS: usize = 256;
/// All that `public` can offer where `connect` calls cannot be watched.
const WEB_PORTS: [u16; 2] = [80, 443];

pub(super) struct Switchboard {
    shared: Arc<Shared>,
    network: JailNetwork,
    names: Names,
    listeners: BTreeMap<u16, TcpListener>,
    connections: Vec<Weak<Connection>>,
}

#[derive(Clone, Copy)]
enum Work {
    Stop,
    Query,
    Connect,
    Accept(u16),
}

impl Switchboard {
    pub(super) fn new(network: JailNetwork, shared: Arc<Shared>) -> io::Result<Self> {
        let mut ports: Vec<u16> = shared.allowlist.ports().collect();
        if shared.allowlist.allows_public() && network.connects().is_none() {
            shared.reports.failed(
                "this host does not let sealcask watch `connect` calls, so `public` covers ports 80 and 443 only"
                    .into(),
            );
            ports.extend(WEB_PORTS);
        }
        let mut switchboard =
            Self { shared, network, names: Names::default(), listeners: BTreeMap::new(), connections: Vec::new() };
        ports.into_iter().try_for_each(|port| switchboard.ensure_listening(port))?;
        Ok(switchboard)
    }

    pub(super) fn serve_until(mut self, stopped: &PipeReader) {
        'serving: while let Ok(ready) = self.wait(stopped) {
            for work in ready {
                match work {
                    Work::Stop => break 'serving,
                    Work::Query => self.answer_query(),
                    Work::Connect => self.answer_connect(),
                    Work::Accept(port) => self.accept(port),
                }
            }
        }
        // What the server sent before it ended still goes out.
        wait_for_drop(stopped);
        self.connections.iter().filter_map(Weak::upgrade).for_each(|connection| connection.abort());
    }

    fn wait(&self, stopped: &PipeReader) -> io::Result<Vec<Work>> {
        let sources: Vec<_> = [(Work::Stop, stopped.as_fd()), (Work::Query, self.network.name_server().as_fd())]
            .into_iter()
            .chain(self.network.connects().map(|connects| (Work::Connect, connects.as_fd())))
            .chain(self.listeners.iter().map(|(port, listener)| (Work::Accept(*port), listener.as_fd())))
            .collect();
        let mut watched: Vec<PollFd> = sources.iter().map(|(_, fd)| PollFd::new(fd, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
        let ready = sources.iter().zip(&watched).filter(|(_, fd)| !fd.revents().is_empty());
        // The watch hangs up when the jail's last process is gone.
        Ok(ready
            .map(|((work, _), fd)| if fd.revents().contains(PollFlags::HUP) { Work::Stop } else { *work })
            .collect())
    }

    fn answer_query(&mut self) {
        let mut query = [0; 1500];
        let Ok((length, asker)) = self.network.name_server().recv_from(&mut query) else { return };
        let Some((reply, denial)) = self.names.answer(&query[..length], &self.shared.allowlist) else { return };
        // Reported first, so that the denial is known by the time that the server's call fails.
        denial.into_iter().for_each(|denial| self.shared.reports.denied(denial));
        let _ = self.network.name_server().send_to(&reply, asker);
    }

    /// This only explains and prepares. A call that is let through has still nowhere to go but to [`Self::accept`].
    fn answer_connect(&mut self) {
        let Some(call) = self.network.connects().and_then(|connects| connects.next_call()) else { return };
        match call.tcp_address().map_or(Ok(()), |address| self.prepare_for(address, &call)) {
            Ok(()) => call.proceed(),
            Err(denial) => {
                self.shared.reports.denied(denial);
                call.refuse();
            }
        }
    }

    fn prepare_for(&mut self, address: SocketAddr, call: &Connect) -> Result<(), Denial> {
        let destination = self.names.destination(address);
        match self.shared.allowlist.check(&destination) {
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
        match self.listeners[&port].accept().and_then(|(inside, _)| Ok((inside.local_addr()?, inside))) {
            Ok((dialled, inside)) => self.connect(dialled, inside),
            // Out of descriptors, the listener stays ready, and this thread must not spin on it.
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    }

    fn connect(&mut self, dialled: SocketAddr, inside: TcpStream) {
        self.connections.retain(|connection| connection.strong_count() > 0);
        let destination = self.names.destination(dialled);
        let permit = match self.shared.allowlist.check(&destination) {
            Ok(_) if self.connections.len() >= MAX_CONNECTIONS => Err(Denial::new(
                &destination,
                format!("the server is past the limit of {MAX_CONNECTIONS} open connections"),
            )),
            verdict => verdict,
        };
        let connection = match permit {
            Ok(permit) => Arc::new(Connection::new(permit, inside)),
            Err(denial) => {
                self.shared.reports.denied(denial);
                return reset(&inside);
            }
        };
        self.connections.push(Arc::downgrade(&connection));
        let shared = Arc::clone(&self.shared);
        if let Err(cause) = thread::Builder::new().spawn(move || connection.relay(&shared)) {
            self.shared.reports.unreachable(&destination, cause);
        }
    }
}

fn wait_for_drop(mut stopped: &PipeReader) {
    let _ = io::copy(&mut stopped, &mut io::sink());
}
