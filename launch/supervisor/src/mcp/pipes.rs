//! Reading and writing pipes without ever blocking on one.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Instant;

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::io::{Errno, ReadWriteFlags};
use rustix::pipe::PIPE_BUF;
use sealcask_manifests::{IoContext, Result};

const READ_BYTES: usize = 64 << 10;
/// A queue this long makes its source wait.
pub(crate) const BACKLOG_BYTES: usize = 1 << 20;

/// Which of a server's streams there is room for.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub(crate) messages: bool,
    pub(crate) log: bool,
}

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

    /// Notices only that the writer has gone. What it has left is no more than a pipe holds.
    pub(crate) fn watch_for_end<'a>(&'a self, wait: &mut Wait<'a>) {
        wait.fds.extend(self.fd.iter().map(|fd| PollFd::new(fd, PollFlags::RDHUP)));
    }

    pub(crate) fn unread(&self) -> usize {
        unread(self.fd.as_ref())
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
        self.last_read()
    }

    pub(crate) fn last_read(&self) -> &[u8] {
        &self.buffer
    }
}

/// The end of a pipe that we write, with what it has not taken yet.
pub(crate) struct Sink {
    /// `None` once either side has closed it.
    fd: Option<OwnedFd>,
    mode: WriteMode,
    queue: VecDeque<Vec<u8>>,
    /// How much of the first entry is written.
    written: usize,
    backlog: usize,
}

impl Sink {
    /// For a descriptor that is ours alone, and non-blocking.
    pub(crate) fn own(fd: OwnedFd) -> Self {
        Self { fd: Some(fd), mode: WriteMode::Plain, queue: VecDeque::new(), written: 0, backlog: 0 }
    }

    /// For an inherited descriptor. Making it non-blocking would do the same to everyone who shares it.
    pub(crate) fn inherited(fd: OwnedFd) -> Self {
        let kind = rustix::fs::fstat(&fd).map(|stat| FileType::from_raw_mode(stat.st_mode));
        let is_stream = matches!(kind, Ok(FileType::Fifo | FileType::Socket));
        Self { mode: if is_stream { WriteMode::NoWait } else { WriteMode::AfterPoll }, ..Self::own(fd) }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.fd.is_some()
    }

    pub(crate) fn backlog(&self) -> usize {
        self.backlog
    }

    /// How much is written and not yet read.
    pub(crate) fn unread(&self) -> usize {
        unread(self.fd.as_ref())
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
            match self.mode.write(fd, &first[self.written..]) {
                Ok(count) => {
                    self.backlog -= count;
                    self.written += count;
                    if self.written == first.len() {
                        self.queue.pop_front();
                        self.written = 0;
                    }
                }
                Err(Errno::AGAIN | Errno::INTR) => return,
                Err(_) if self.mode == WriteMode::NoWait => self.mode = WriteMode::AfterPoll,
                Err(_) => self.close(),
            }
        }
    }
}

fn unread(pipe: Option<&OwnedFd>) -> usize {
    pipe.and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok()).unwrap_or(0) as usize
}

/// How a write is kept from blocking.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WriteMode {
    /// The descriptor is non-blocking.
    Plain,
    /// By a flag on each write, which not every kernel or pipe takes.
    NoWait,
    AfterPoll,
}

impl WriteMode {
    fn write(self, fd: &OwnedFd, bytes: &[u8]) -> Result<usize, Errno> {
        const AT_THE_END: u64 = u64::MAX;
        match self {
            Self::Plain => rustix::io::write(fd, bytes),
            Self::NoWait => rustix::io::pwritev2(fd, &[IoSlice::new(bytes)], AT_THE_END, ReadWriteFlags::NOWAIT),
            Self::AfterPoll => match poll(&mut [PollFd::new(fd, PollFlags::OUT)], Some(&Timespec::default())) {
                // A pipe that reports room takes this much without blocking.
                Ok(1) => rustix::io::write(fd, &bytes[..bytes.len().min(PIPE_BUF)]),
                _ => Err(Errno::AGAIN),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_blocking_pipe_that_is_full_holds_nothing_up_and_loses_nothing() {
        for mode in [WriteMode::NoWait, WriteMode::AfterPoll] {
            let (mut reader, writer) = std::io::pipe().unwrap();
            let (mut sink, text) = (Sink { mode, ..Sink::inherited(writer.into()) }, "0123456".repeat(300_000));
            sink.send(text.clone());
            assert!((1..text.len()).contains(&sink.backlog()));
            let (mut received, mut buffer) = (Vec::<u8>::new(), [0; 50_000]);
            while received.len() < text.len() {
                let count = reader.read(&mut buffer).unwrap();
                received.extend(&buffer[..count]);
                sink.flush();
            }
            assert!(received == text.as_bytes());
            drop(reader);
            sink.send(text);
            assert!(!sink.is_open());
        }
    }
}
