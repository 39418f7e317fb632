//! Reading and writing pipes without ever blocking on one.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Instant;

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;
use sealcask_manifests::{IoContext, Result};

const READ_BYTES: usize = 64 << 10;
/// A queue this long makes its source wait.
pub(crate) const BACKLOG_BYTES: usize = 1 << 20;

/// What the next turn of a loop waits for.
#[derive(Default)]
pub(crate) struct Wait<'a> {
    fds: Vec<PollFd<'a>>,
    deadline: Option<Instant>,
}

/// The descriptors that something happened on.
pub(crate) struct Ready(Vec<(RawFd, PollFlags)>);

impl<'a> Wait<'a> {
    pub(crate) fn for_input(&mut self, fd: BorrowedFd<'a>) {
        self.fds.push(PollFd::from_borrowed_fd(fd, PollFlags::IN));
    }

    pub(crate) fn until(&mut self, deadline: Option<Instant>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    pub(crate) fn run(mut self) -> Result<Ready> {
        let timeout =
            self.deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        match poll(&mut self.fds, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(cause) => return Err(cause).cannot("wait for", "the server"),
        }
        let happened = self.fds.iter().filter(|fd| !fd.revents().is_empty());
        Ok(Ready(happened.map(|fd| (fd.as_fd().as_raw_fd(), fd.revents())).collect()))
    }
}

impl Ready {
    pub(crate) fn has(&self, fd: impl AsFd) -> bool {
        !self.flags(fd).is_empty()
    }

    fn flags(&self, fd: impl AsFd) -> PollFlags {
        let wanted = fd.as_fd().as_raw_fd();
        self.0.iter().find(|(fd, _)| *fd == wanted).map_or(PollFlags::empty(), |(_, flags)| *flags)
    }
}

/// The end of a pipe that we read.
pub(crate) struct Source {
    /// `None` after the end of the stream.
    fd: Option<OwnedFd>,
    buffer: Vec<u8>,
}

impl Source {
    pub(crate) fn new(fd: OwnedFd) -> Self {
        Self { fd: Some(fd), buffer: Vec::with_capacity(READ_BYTES) }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.fd.is_some()
    }

    pub(crate) fn watch<'a>(&'a self, wait: &mut Wait<'a>) {
        self.fd.iter().for_each(|fd| wait.for_input(fd.as_fd()));
    }

    pub(crate) fn is_ready(&self, ready: &Ready) -> bool {
        self.fd.as_ref().is_some_and(|fd| ready.has(fd))
    }

    /// The bytes that have come. There are none at the end, which [`Self::is_open`] tells.
    pub(crate) fn read(&mut self) -> &[u8] {
        self.buffer.clear();
        let outcome = self.fd.as_ref().map(|fd| rustix::io::read(fd, spare_capacity(&mut self.buffer)));
        if !matches!(outcome, Some(Ok(1..) | Err(Errno::AGAIN | Errno::INTR))) {
            self.fd = None;
        }
        &self.buffer
    }
}

/// The end of a pipe that we write, with what it has not taken yet.
pub(crate) struct Sink {
    /// `None` once either side has closed it.
    fd: Option<OwnedFd>,
    is_blocking: bool,
    queue: VecDeque<Vec<u8>>,
    /// How much of the first entry is written.
    written: usize,
    backlog: usize,
}

impl Sink {
    /// For a descriptor that is ours alone, and non-blocking.
    pub(crate) fn own(fd: OwnedFd) -> Self {
        Self { fd: Some(fd), is_blocking: false, queue: VecDeque::new(), written: 0, backlog: 0 }
    }

    /// For an inherited descriptor. Making it non-blocking would do the same to everyone who shares it.
    pub(crate) fn inherited(fd: OwnedFd) -> Self {
        Self { is_blocking: true, ..Self::own(fd) }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.fd.is_some()
    }

    pub(crate) fn backlog(&self) -> usize {
        self.backlog
    }

    pub(crate) fn close(&mut self) {
        self.fd = None;
        self.queue.clear();
        self.backlog = 0;
    }

    /// Queues `text`, and writes what can be written now.
    pub(crate) fn send(&mut self, text: String) {
        if self.is_open() && !text.is_empty() {
            self.backlog += text.len();
            self.queue.push_back(text.into_bytes());
            self.flush();
        }
    }

    /// With nothing to write, this still notices that the reader has gone.
    pub(crate) fn watch<'a>(&'a self, wait: &mut Wait<'a>) {
        let flags = if self.backlog > 0 { PollFlags::OUT } else { PollFlags::empty() };
        wait.fds.extend(self.fd.iter().map(|fd| PollFd::new(fd, flags)));
    }

    pub(crate) fn advance(&mut self, ready: &Ready) {
        match self.fd.as_ref().map_or(PollFlags::empty(), |fd| ready.flags(fd)) {
            PollFlags::OUT => self.flush(),
            flags if flags.is_empty() => {}
            _ => self.close(),
        }
    }

    fn flush(&mut self) {
        while let (Some(fd), Some(first)) = (&self.fd, self.queue.front()) {
            let rest = &first[self.written..];
            // A pipe that reports room takes this much without blocking.
            let length = if self.is_blocking { rest.len().min(PIPE_BUF) } else { rest.len() };
            if self.is_blocking && poll(&mut [PollFd::new(fd, PollFlags::OUT)], Some(&Timespec::default())) != Ok(1) {
                return;
            }
            match rustix::io::write(fd, &rest[..length]) {
                Ok(count) => {
                    self.backlog -= count;
                    self.written += count;
                    if self.written == first.len() {
                        self.queue.pop_front();
                        self.written = 0;
                    }
                }
                Err(Errno::AGAIN | Errno::INTR) => return,
                Err(_) => self.close(),
            }
        }
    }
}
