//! One direction of a connection, between two sockets that do not block.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Range;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::net::sockopt;

/// More than the longest TLS hello, which is held back whole.
const BUFFER_BYTES: usize = 96 << 10;

pub(super) struct Flow<'a> {
    from: &'a TcpStream,
    to: &'a TcpStream,
    buffer: Vec<u8>,
    unsent: Range<usize>,
    is_holding: bool,
    end: Option<End>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Delivered,
    /// The receiver had finished its own stream, and then went away.
    ReceiverLeft,
    ReceiverFailed,
}

impl<'a> Flow<'a> {
    pub(super) fn new(from: &'a TcpStream, to: &'a TcpStream) -> Self {
        Self { from, to, buffer: vec![0; BUFFER_BYTES], unsent: 0..0, is_holding: false, end: None }
    }

    /// Passes nothing on until [`Self::release`].
    pub(super) fn holding(self) -> Self {
        Self { is_holding: true, ..self }
    }

    pub(super) fn held(&self) -> Option<&[u8]> {
        self.is_holding.then(|| &self.buffer[self.unsent.clone()])
    }

    pub(super) fn release(&mut self) {
        self.is_holding = false;
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    pub(super) fn awaited(&self) -> Option<PollFd<'a>> {
        let (stream, event) = if self.is_writing() { (self.to, PollFlags::OUT) } else { (self.from, PollFlags::IN) };
        self.end.is_none().then(|| PollFd::new(stream, event))
    }

    /// Moves what can be moved now. It fails if the sender's stream was cut off.
    pub(super) fn advance(&mut self, opposite: &Self) -> io::Result<()> {
        if !self.has_ended() && !self.is_writing() {
            self.read(opposite)?;
        }
        if !self.has_ended() && self.is_writing() {
            self.write();
        }
        Ok(())
    }

    fn is_writing(&self) -> bool {
        !self.is_holding && !self.unsent.is_empty()
    }

    fn read(&mut self, opposite: &Self) -> io::Result<()> {
        if self.unsent.is_empty() {
            self.unsent = 0..0;
        }
        match self.from.read(&mut self.buffer[self.unsent.end..]) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
            Err(cause) => return Err(cause),
            // The kernel reports a reset once. If a write was told, a read finds what looks like the end.
            Ok(0) if opposite.end == Some(End::ReceiverFailed) => return Err(ErrorKind::ConnectionReset.into()),
            // A stream that ends before it is a whole hello names nobody.
            Ok(0) if self.is_holding => self.release(),
            Ok(0) => {
                self.end = Some(End::Delivered);
                sockopt::set_socket_linger(self.to, None)?;
                // If the receiver is gone, the opposite flow finds out.
                let _ = self.to.shutdown(Shutdown::Write);
            }
            Ok(length) => self.unsent.end += length,
        }
        Ok(())
    }

    /// A failure ends only this flow: the opposite one must still deliver what the receiver had sent.
    fn write(&mut self) {
        match self.to.write(&self.buffer[self.unsent.clone()]).map_err(|cause| cause.kind()) {
            Ok(length) => self.unsent.start += length,
            Err(ErrorKind::WouldBlock) => {}
            Err(ErrorKind::BrokenPipe) => self.end = Some(End::ReceiverLeft),
            Err(_) => self.end = Some(End::ReceiverFailed),
        }
    }
}

/// Until a flow has delivered all to `stream`, closing it is a reset, even if this process is killed.
pub(super) fn reset_on_close(stream: &TcpStream) -> io::Result<()> {
    Ok(sockopt::set_socket_linger(stream, Some(Duration::ZERO))?)
}
