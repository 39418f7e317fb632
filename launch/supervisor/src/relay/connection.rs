//! One allowed connection, from its dialling to its end.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use rustix::net::sockopt;

use super::allowlist::Permit;
use super::dial::{DialError, dial};
use super::tls_hello::{Opening, classify};
use super::{Denial, Shared};

const BUFFER_BYTES: usize = 32 << 10;

pub(super) struct Connection {
    permit: Permit,
    inside: TcpStream,
    outside: OnceLock<TcpStream>,
}

impl Connection {
    pub(super) fn new(permit: Permit, inside: TcpStream) -> Self {
        Self { permit, inside, outside: OnceLock::new() }
    }

    pub(super) fn relay(&self, shared: &Shared) {
        // Dialled before the first byte is seen, because in some protocols the far end speaks first.
        match dial(&self.permit, shared.proxy.as_ref()) {
            Ok(outside) => self.copy_both_ways(self.outside.get_or_init(|| outside), shared),
            Err(failure) => {
                match failure {
                    DialError::Denied(denial) => shared.reports.denied(denial),
                    DialError::Unreachable(cause) => shared.reports.unreachable(&self.permit.destination, cause),
                }
                self.abort();
            }
        }
    }

    /// Resets both sides, so that neither takes a cut-off stream for a finished one.
    pub(super) fn abort(&self) {
        [Some(&self.inside), self.outside.get()].into_iter().flatten().for_each(reset);
    }

    fn copy_both_ways(&self, outside: &TcpStream, shared: &Shared) {
        // The two ends have already decided what to send together.
        let _ = self.inside.set_nodelay(true).and(outside.set_nodelay(true));
        thread::scope(|scope| {
            let inbound = thread::Builder::new()
                .spawn_scoped(scope, || copy(outside, &self.inside).unwrap_or_else(|_| self.abort()));
            let outbound = inbound
                .and_then(|_| self.checked_opening(shared))
                .and_then(|opening| copy(opening.chain(&self.inside), outside));
            outbound.unwrap_or_else(|_| self.abort());
        });
    }

    /// The first bytes from the server, once it is clear that they are not a TLS hello for another site.
    fn checked_opening(&self, shared: &Shared) -> io::Result<io::Cursor<Vec<u8>>> {
        let mut opening = Vec::new();
        let mut buffer = [0; 4096];
        let verdict = loop {
            let length = (&self.inside).read(&mut buffer)?;
            opening.extend(&buffer[..length]);
            match classify(&opening) {
                Opening::Incomplete if length > 0 => {}
                // A stream that ends before it is a whole hello names nobody.
                Opening::Incomplete | Opening::NotTls => break Ok(()),
                Opening::Hello { server_name } => {
                    break shared.allowlist.check_server_name(&self.permit, server_name.as_deref());
                }
                Opening::Malformed => break Err(Denial::new(&self.permit.destination, "its TLS hello is malformed")),
            }
        };
        verdict.map(|()| io::Cursor::new(opening)).map_err(|denial| {
            shared.reports.denied(denial);
            io::ErrorKind::PermissionDenied.into()
        })
    }
}

/// Copies to the end and passes the end on. Only a failure to read is an error: after a failure to write, the other
/// direction must still deliver what that side sent before it closed.
fn copy(mut from: impl Read, mut to: &TcpStream) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = match from.read(&mut buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            outcome => outcome?,
        };
        if length == 0 || to.write_all(&buffer[..length]).is_err() {
            let _ = to.shutdown(Shutdown::Write);
            return Ok(());
        }
    }
}

/// Makes the peer see a reset now, and wakes any thread that is blocked on the stream.
pub(super) fn reset(stream: &TcpStream) {
    if rustix::net::connect_unspec(stream).is_err() {
        let _ = sockopt::set_socket_linger(stream, Some(Duration::ZERO));
        let _ = stream.shutdown(Shutdown::Both);
    }
}
