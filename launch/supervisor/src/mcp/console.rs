//! The side that faces the client: our own standard streams and signals, or a socket.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use sealcask_guard::wire::{Frame, Framer};
use sealcask_manifests::bounds::MAX_MESSAGE_BYTES;
use sealcask_manifests::{IoContext, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::pipes::{BACKLOG_BYTES, Ready, Room, Sink, Source, Wait};
use super::session::Ending;
use crate::Caller;

/// Some clients never read stderr. After this long without progress, the log is dropped rather than waited for.
const LOG_PATIENCE: Duration = Duration::from_secs(1);
/// How long after a signal the last replies are still offered to the client.
const LAST_REPLIES_PATIENCE: Duration = Duration::from_secs(4);

pub struct Console {
    caller: Caller,
    input: Source,
    framer: Framer,
    output: Sink,
    log: Sink,
    /// When the log was last empty or written to.
    log_moved: Instant,
    is_dropping_log: bool,
    signals: Option<UnixStream>,
    interrupted: Option<Instant>,
}

impl Console {
    pub fn standard() -> Result<Self> {
        let signals = catch_signals().cannot("catch", "signals")?;
        Self::new(io::stdin().as_fd(), io::stdout().as_fd(), Some(signals), Caller::default())
    }

    /// For one of many clients of this process. It leaves by closing the socket's other end.
    pub fn over(socket: UnixStream, caller: Caller) -> Result<Self> {
        Self::new(socket.as_fd(), socket.as_fd(), None, caller)
    }

    fn new(input: BorrowedFd<'_>, output: BorrowedFd<'_>, signals: Option<UnixStream>, caller: Caller) -> Result<Self> {
        let copy = |fd: BorrowedFd<'_>| fd.try_clone_to_owned().cannot("use", "the client's streams");
        Ok(Self {
            caller,
            input: Source::new(copy(input)?),
            framer: Framer::default(),
            output: Sink::inherited(copy(output)?),
            log: Sink::inherited(copy(io::stderr().as_fd())?),
            log_moved: Instant::now(),
            is_dropping_log: false,
            signals,
            interrupted: None,
        })
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.caller
    }

    /// `None` while the client is there.
    pub(crate) fn ending(&self) -> Option<Ending> {
        match self.interrupted {
            Some(_) => Some(Ending::Interrupted),
            None if !self.output.is_open() => Some(Ending::Abandoned),
            None => (!self.input.is_open()).then_some(Ending::Drained),
        }
    }

    /// What there is room for from the servers.
    pub(crate) fn room(&self) -> Room {
        Room {
            messages: self.output.backlog() < BACKLOG_BYTES,
            log: self.log.backlog() < BACKLOG_BYTES || self.is_log_stuck(),
        }
    }

    /// `has_room` says whether the servers can take more from the client.
    pub(crate) fn watch<'a>(&'a self, wait: &mut Wait<'a>, has_room: bool) {
        // A client may write several long requests before it reads, so only a far longer backlog stops it.
        if has_room && self.ending().is_none() && self.output.backlog() < 2 * MAX_MESSAGE_BYTES {
            self.input.watch(wait);
        } else if self.ending().is_none() {
            self.input.watch_for_end(wait);
        }
        if let Some(signals) = self.signals.as_ref().filter(|_| self.interrupted.is_none()) {
            wait.for_input(signals.as_fd());
        }
        self.output.watch(wait);
        if self.log.backlog() > 0 {
            self.log.watch(wait);
            wait.until((!self.is_log_stuck()).then(|| self.log_moved + LOG_PATIENCE));
        }
    }

    pub(crate) fn advance(&mut self, ready: &Ready, mut each: impl FnMut(Frame<'_>)) {
        if self.signals.as_ref().is_some_and(|signals| ready.has(signals)) {
            self.interrupted = Some(Instant::now());
        }
        self.output.advance(ready);
        let backlog = self.log.backlog();
        self.log.advance(ready);
        if self.log.backlog() < backlog {
            self.log_moved = Instant::now();
        }
        if self.input.is_ready(ready) {
            let mut each = |frame: Frame<'_>| {
                if let Frame::Line(line) = frame {
                    self.caller.sent(line);
                }
                each(frame);
            };
            self.framer.push(self.input.read(), &mut each);
            if !self.input.is_open() {
                self.framer.finish(each);
            }
        }
    }

    /// `lines` each end in a line feed.
    pub(crate) fn send(&mut self, lines: String) {
        self.output.send(lines);
    }

    pub(crate) fn log(&mut self, text: String) {
        if text.is_empty() {
            return;
        }
        if self.log.backlog() == 0 {
            self.log_moved = Instant::now();
        }
        let is_full = self.log.backlog() >= if self.is_log_stuck() { BACKLOG_BYTES } else { 8 * BACKLOG_BYTES };
        match (is_full, std::mem::replace(&mut self.is_dropping_log, is_full)) {
            (false, _) => self.log.send(text),
            (true, false) => {
                self.log.send("\nsealcask: stderr is not being read, so some of it is dropped\n".to_owned())
            }
            (true, true) => {}
        }
    }

    /// Writes out what is still queued, for as long as someone reads it.
    pub(crate) fn finish(mut self) -> Result<()> {
        loop {
            let deadline = self.interrupted.map(|at| at + LAST_REPLIES_PATIENCE);
            let is_done = self.output.backlog() == 0 && (self.log.backlog() == 0 || self.is_log_stuck());
            if is_done || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(());
            }
            let mut wait = Wait::default();
            self.watch(&mut wait, false);
            wait.until(deadline);
            let ready = wait.run()?;
            self.advance(&ready, |_| {});
        }
    }

    fn is_log_stuck(&self) -> bool {
        self.log.backlog() > 0 && self.log_moved.elapsed() >= LOG_PATIENCE
    }
}

/// A socket that becomes readable on TERM, INT or HUP.
fn catch_signals() -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}
