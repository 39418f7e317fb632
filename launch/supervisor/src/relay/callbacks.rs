//! `--listen`: connections from the host's loopback to the same port in the jail.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sealcask_jail::{Dialler, Jail};

use super::Shared;
use super::flow::{Flow, reset_on_close};

const MAX_CONNECTIONS: usize = 64;
/// Some clients start a server twice, and then end the first.
const RETRY: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };

pub(super) struct Callbacks {
    jail: Arc<Jail>,
    dialler: Dialler,
    shared: Arc<Shared>,
    listeners: Vec<TcpListener>,
    /// Those that another program has.
    taken: Vec<SocketAddr>,
}

impl Callbacks {
    pub(super) fn start(
        ports: &BTreeSet<u16>,
        jail: Arc<Jail>,
        dialler: Dialler,
        shared: Arc<Shared>,
    ) -> io::Result<()> {
        let both = |port: &u16| [(Ipv4Addr::LOCALHOST, *port).into(), (Ipv6Addr::LOCALHOST, *port).into()];
        let mut all =
            Self { jail, dialler, shared, listeners: Vec::new(), taken: ports.iter().flat_map(both).collect() };
        all.bind()?;
        for port in BTreeSet::from_iter(all.taken.iter().map(SocketAddr::port)) {
            let message =
                format!("another program listens on port {port}, so `--listen {port}` waits until it is free");
            all.shared.reports.failed(message);
        }
        thread::Builder::new().name("callbacks".into()).spawn(move || all.serve()).map(drop)
    }

    fn bind(&mut self) -> io::Result<()> {
        for address in std::mem::take(&mut self.taken) {
            // A browser tries IPv6 first, and must not find us there in another program's place.
            let is_contested = self.taken.iter().any(|other| other.port() == address.port());
            match if is_contested { Err(ErrorKind::AddrInUse.into()) } else { TcpListener::bind(address) } {
                Ok(listener) => listener.set_nonblocking(true).map(|()| self.listeners.push(listener))?,
                Err(cause) if cause.kind() == ErrorKind::AddrInUse => self.taken.push(address),
                // A host may be without IPv6.
                Err(_) if address.is_ipv6() => {}
                Err(cause) => return Err(io::Error::other(format!("cannot listen on {address}: {cause}"))),
            }
        }
        Ok(())
    }

    fn serve(mut self) -> io::Result<()> {
        let open = Arc::new(());
        loop {
            let mut watched = vec![PollFd::from_borrowed_fd(self.jail.exit_fd(), PollFlags::IN)];
            watched.extend(self.listeners.iter().map(|listener| PollFd::new(listener, PollFlags::IN)));
            rustix::io::retry_on_intr(|| poll(&mut watched, self.taken.first().map(|_| &RETRY)))?;
            if !watched[0].revents().is_empty() {
                return Ok(());
            }
            let accepted = self.listeners.iter().filter_map(|listener| listener.accept().ok());
            for (outside, _) in accepted.filter(|_| Arc::strong_count(&open) <= MAX_CONNECTIONS) {
                let held = (Arc::clone(&open), Arc::clone(&self.jail), self.dialler.clone(), Arc::clone(&self.shared));
                thread::Builder::new().spawn(move || {
                    let (_counted, jail, dialler, shared) = held;
                    carry(&outside, &jail, &dialler, &shared)
                })?;
            }
            self.bind()?;
        }
    }
}

fn carry(outside: &TcpStream, jail: &Jail, dialler: &Dialler, shared: &Shared) -> io::Result<()> {
    let port = reset_on_close(outside).and_then(|()| outside.local_addr())?.port();
    let inside = dialler.connect(port).inspect_err(|cause| {
        shared.reports.failed(format!("a connection came to port {port}, and the server did not take it: {cause}"));
    })?;
    reset_on_close(&inside)?;
    for stream in [&inside, outside] {
        stream.set_nonblocking(true).and(stream.set_nodelay(true))?;
    }
    let (mut asked, mut answered) = (Flow::new(outside, &inside), Flow::new(&inside, outside));
    while !(asked.has_ended() && answered.has_ended()) {
        let gone = answered.has_ended().then(|| PollFd::from_borrowed_fd(jail.exit_fd(), PollFlags::IN));
        let mut watched = Vec::from_iter(gone.into_iter().chain(asked.awaited()).chain(answered.awaited()));
        rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
        if answered.has_ended() && !watched[0].revents().is_empty() {
            break;
        }
        asked.advance(&answered)?;
        answered.advance(&asked)?;
    }
    Ok(())
}
