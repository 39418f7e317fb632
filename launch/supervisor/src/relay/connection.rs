//! One allowed connection, from its dialling to its end.

use std::io;
use std::net::{Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::net::sockopt;
use sealcask_manifests::HostPattern;

use super::allowlist::{Destination, Permit};
use super::brokerage::Handling;
use super::dial::{DialError, dial};
use super::flow::{Flow, reset_on_close};
use super::held_sockets::Ports;
use super::tls_hello::{Opening, classify};
use super::{Denial, Shared};
use crate::Passage;

/// A server's own keep-alive probes end at the relay, which cannot see them, so the relay always sends its own.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Dropping it resets each side that has not been given the other's whole stream.
pub(super) struct Connection {
    permit: Permit,
    inside: TcpStream,
    ports: Ports,
    cut: OwnedFd,
    brokered_to: OnceLock<TcpStream>,
    is_dialled: AtomicBool,
    has_sent_all: AtomicBool,
}

impl Connection {
    pub(super) fn new(permit: Permit, inside: TcpStream) -> io::Result<Self> {
        let ports = (inside.peer_addr()?.port(), inside.local_addr()?.port());
        let cut = eventfd(0, EventfdFlags::CLOEXEC)?;
        Ok(Self {
            permit,
            inside,
            ports,
            cut,
            brokered_to: OnceLock::new(),
            is_dialled: false.into(),
            has_sent_all: false.into(),
        })
    }

    pub(super) fn destination(&self) -> &Destination {
        &self.permit.destination
    }

    /// As the server's own socket has them.
    pub(super) fn ports(&self) -> Ports {
        self.ports
    }

    pub(super) fn is_dialled(&self) -> bool {
        self.is_dialled.load(Ordering::Relaxed)
    }

    /// For a connection that the server has closed: whether some of what it sent is not yet on its way.
    pub(super) fn has_unsent(&self) -> bool {
        !self.has_sent_all.load(Ordering::Relaxed)
            && (self.is_dialled() || rustix::io::ioctl_fionread(&self.inside).is_ok_and(|waiting| waiting > 0))
    }

    /// Makes [`Self::relay`] return.
    pub(super) fn cut(&self) {
        let _ = rustix::io::write(&self.cut, &1_u64.to_ne_bytes());
        for stream in self.brokered_to.get().into_iter().flat_map(|outside| [&self.inside, outside]) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub(super) fn relay(&self, shared: &Arc<Shared>) {
        let proxy = match &shared.proxy {
            Ok(proxy) => proxy.as_ref(),
            Err(_) if self.destination().is_loopback() => None,
            Err(error) => return shared.reports.unreachable(self.destination(), error.summary()),
        };
        // Dialled before the first byte is seen, because in some protocols the far end speaks first.
        match dial(&self.permit, proxy) {
            // Each side learns of a failure by its reset.
            Ok(outside) => drop(self.copy_both_ways(&outside, shared)),
            Err(DialError::Denied(denial)) => shared.reports.denied(denial),
            Err(DialError::Unreachable(cause)) => shared.reports.unreachable(self.destination(), cause),
        }
    }

    fn copy_both_ways(&self, outside: &TcpStream, shared: &Arc<Shared>) -> io::Result<()> {
        self.is_dialled.store(true, Ordering::Relaxed);
        reset_on_close(outside)?;
        sockopt::set_socket_keepalive(outside, true)?;
        sockopt::set_tcp_keepidle(outside, KEEP_ALIVE)?;
        sockopt::set_tcp_keepintvl(outside, KEEP_ALIVE)?;
        for stream in [&self.inside, outside] {
            stream.set_nonblocking(true)?;
            // The two ends have already decided what to send together.
            stream.set_nodelay(true)?;
        }
        let (mut outbound, mut inbound) =
            (Flow::new(&self.inside, outside).holding(), Flow::new(outside, &self.inside));
        while !(outbound.has_ended() && inbound.has_ended()) {
            let mut watched = vec![PollFd::new(&self.cut, PollFlags::IN)];
            watched.extend(outbound.awaited().into_iter().chain(inbound.awaited()));
            rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
            if !watched[0].revents().is_empty() {
                break;
            }
            outbound.advance(&inbound)?;
            match outbound.held().and_then(|opening| self.check_opening(opening, shared)) {
                Some(Ok(())) if self.was_brokered(outbound.held().unwrap_or_default(), outside, shared)? => break,
                Some(Ok(())) => outbound.release(),
                Some(Err(denial)) => {
                    shared.reports.denied(denial);
                    break;
                }
                None => {}
            }
            self.has_sent_all.store(outbound.has_ended(), Ordering::Relaxed);
            inbound.advance(&outbound)?;
        }
        Ok(())
    }

    /// Leaves the whole connection to the broker, if it is one for the broker.
    fn was_brokered(&self, opening: &[u8], outside: &TcpStream, shared: &Arc<Shared>) -> io::Result<bool> {
        let Some(brokerage) = &shared.brokerage else { return Ok(false) };
        let server_name = match brokerage.handling(self.destination(), opening) {
            Handling::Relayed => return Ok(false),
            Handling::Unfit(problems) => {
                problems.into_iter().for_each(|problem| shared.reports.brokered(problem));
                return Ok(false);
            }
            Handling::Http => None,
            Handling::Tls(Some(name)) => Some(name),
            // Only a client that dials an address may leave the name out.
            Handling::Tls(None) => Some(match &self.destination().host {
                HostPattern::Name(name) if !self.destination().is_loopback() => name.clone(),
                _ => self.inside.local_addr()?.ip().to_canonical().to_string(),
            }),
        };
        // HTTP itself shows where a message was cut off.
        for stream in [&self.inside, outside] {
            sockopt::set_socket_linger(stream, None)?;
        }
        let _ = self.brokered_to.set(outside.try_clone()?);
        let reporting = Arc::clone(shared);
        Arc::clone(&brokerage.broker).carry(Passage {
            inside: self.inside.try_clone()?,
            outside: outside.try_clone()?,
            opening: opening.to_vec(),
            destination: self.destination().as_rule().by_usual_name(),
            server_name,
            report: Box::new(move |problem| reporting.reports.brokered(problem)),
        });
        Ok(true)
    }

    /// Refuses first bytes that are a TLS hello for another site. `None` if more are needed to tell.
    fn check_opening(&self, opening: &[u8], shared: &Shared) -> Option<Result<(), Denial>> {
        Some(match classify(opening) {
            Opening::Incomplete => return None,
            Opening::NotTls => Ok(()),
            Opening::Hello { server_name } => {
                shared.allowlist().check_server_name(&self.permit, server_name.as_deref())
            }
            Opening::Malformed => Err(Denial::new(self.destination(), "its TLS hello is malformed")),
        })
    }
}
