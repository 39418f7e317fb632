//! One client's session with a sealed server. It outlives the server: the next one is given the same handshake.

mod running;
mod understudy;
mod usher;

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use sealcask_access::Right;
use sealcask_guard::wire::{Body, Frame, Id, Line, Message, protocol, write};
use sealcask_manifests::bounds::MAX_MESSAGE_BYTES;
use sealcask_manifests::{Error, ErrorKind, IoContext, Result};

use super::PATIENCE;
use super::pipes::{Ready, Room, Wait};
pub(crate) use running::{Ending, Report, Running};
pub(crate) use understudy::Understudy;
use usher::{Intercepted, Usher};

const REPLAY_ID: &str = "sealcask-handshake";

#[derive(Default)]
pub(crate) struct Session {
    /// The pipe closes when the thread is done.
    starting: Option<(PipeReader, JoinHandle<Result<Running>>)>,
    server: Option<Running>,
    /// The parameters of the client's `initialize`.
    handshake: Option<String>,
    /// Set until the server has answered the handshake that was replayed to it.
    replay_deadline: Option<Instant>,
    /// The client's lines that no server can take yet. `None` is one that was too long.
    waiting: Vec<Option<String>>,
    usher: Usher,
    understudy: Option<Understudy>,
    /// Lines that come from no server.
    to_client: String,
    has_had_server: bool,
    ending: Option<Ending>,
    failure: Option<Error>,
}

impl Session {
    /// For a client that greets no server itself. `handshake` is the parameters of `initialize`.
    pub(crate) fn with_handshake(handshake: Option<String>) -> Self {
        Self { handshake, ..Self::default() }
    }

    pub(crate) fn with_server(server: Running) -> Self {
        Self { server: Some(server), ..Self::default() }
    }

    /// It needs no server until the client asks for what `understudy` cannot give.
    pub(crate) fn lazy(understudy: Understudy) -> Self {
        // The first server must be told what the client has set, like any later one.
        Self { understudy: Some(understudy), has_had_server: true, ..Self::default() }
    }

    /// Whether it is stopped, with a request that waits for a server.
    pub(crate) fn needs_server(&self) -> bool {
        self.is_stopped() && !(self.waiting.is_empty() && self.usher.held_bytes() == 0)
    }

    /// Whether it has no server, and none is starting.
    pub(crate) fn is_stopped(&self) -> bool {
        self.starting.is_none() && self.server.is_none()
    }

    /// Gives a stopped session a server. A jail is tied to this process, not to the thread that starts it.
    pub(crate) fn start(&mut self, start: impl FnOnce(Vec<Right>) -> Result<Running> + Send + 'static) -> Result<()> {
        let (done, while_starting) = std::io::pipe().cannot("start", "the server")?;
        let passing = self.usher.passing();
        let thread = thread::Builder::new().name("start".into()).spawn(move || {
            let _while_starting = while_starting;
            start(passing)
        });
        self.starting = Some((done, thread.cannot("start", "the server")?));
        self.ending = None;
        Ok(())
    }

    /// Starts to end the server. It may be called again, with the same or a more urgent ending.
    pub(crate) fn stop(&mut self, ending: Ending) {
        self.ending = self.ending.max(Some(ending));
        // If the start ever ends, its server is dropped with the thread.
        if self.starting.take_if(|_| ending == Ending::Interrupted).is_some() {
            self.fail(Error::other("sealcask was told to stop"));
        }
        self.usher.give_up_asking();
        if ending == Ending::Drained {
            self.usher_in();
        }
        let is_through = self.waiting.is_empty() && self.usher.held_bytes() == 0;
        if let Some(server) = self.server.as_mut().filter(|_| ending > Ending::Drained || is_through) {
            server.end(ending);
        }
    }

    /// How much of the client's messages no server has taken yet.
    pub(crate) fn backlog(&self) -> usize {
        self.waiting.iter().flatten().map(String::len).sum::<usize>()
            + self.usher.held_bytes()
            + self.server.as_ref().map_or(0, Running::backlog)
    }

    /// Whether more of the client's messages can be taken.
    pub(crate) fn has_room(&self) -> bool {
        self.server.as_ref().map_or(self.backlog() == 0, Running::has_room) && self.backlog() < 2 * MAX_MESSAGE_BYTES
    }

    /// A request waits until a server is ready for it. One that comes after [`Self::stop`] waits for the next server.
    pub(crate) fn client_sent(&mut self, frame: Frame<'_>) {
        if let (Some(server), Frame::Line(line)) = (&mut self.server, &frame)
            && server.refuses_for_grants(line)
        {
            return;
        }
        match frame {
            Frame::Line(line) => match self.usher.intercept(&Line::new(line)) {
                Intercepted::Taken => {}
                Intercepted::Replaced(line) => self.deliver(Frame::Line(line.as_bytes())),
                Intercepted::Passed => self.deliver(frame),
            },
            Frame::TooLong => self.deliver(frame),
        }
        self.usher_in();
    }

    /// Lets the usher pass on the calls that it holds, if a server is ready for them.
    fn usher_in(&mut self) {
        let is_ready = self.replay_deadline.is_none() && self.waiting.is_empty();
        let Some(server) = self.server.as_mut().filter(|server| is_ready && server.takes_calls()) else { return };
        if let Err(error) = self.usher.advance(server) {
            self.fail(error);
        }
    }

    fn deliver(&mut self, frame: Frame<'_>) {
        let bytes = if let Frame::Line(bytes) = frame { Some(bytes) } else { None };
        let is_ready = self.replay_deadline.is_none();
        if let Some(server) = self.server.as_mut().filter(|server| is_ready && !server.is_ending()) {
            self.handshake = bytes.and_then(handshake_in).or(self.handshake.take());
            return server.client_sent(frame);
        }
        let line = bytes.map(|bytes| Line::new(bytes).text().to_owned());
        let body = line.as_deref().and_then(|line| Message::parse(line).ok()).map(|message| message.body);
        let is_asleep = self.is_stopped() && !self.needs_server();
        if let Some(understudy) = self.understudy.as_mut().filter(|_| is_asleep) {
            match &body {
                Some(Body::Request { id, method, params }) => {
                    if let Some(reply) = understudy.reply(id, method, params) {
                        self.handshake.clone_from(&understudy.handshake);
                        return self.to_client.extend([&reply, "\n"]);
                    }
                }
                // The server will have its handshake first, and no request is open that one of these could be about.
                Some(_) => return,
                None if line.as_ref().is_some_and(|line| line.trim().is_empty()) => return,
                None => {}
            }
        }
        if let Some(Body::Notification { method, params }) = &body
            && method == protocol::CANCELLED
            && let Some(id) = params.get("requestId").and_then(Id::parse)
            && let Some(index) =
                self.waiting.iter().position(|line| line.as_ref().is_some_and(|it| is_request(it, &id)))
        {
            return drop(self.waiting.remove(index));
        }
        match (&mut self.server, body) {
            // A server that is starting or ending may be waiting for one of these.
            (None, Some(Body::Notification { method, .. }))
                if method == protocol::INITIALIZED && self.handshake.is_some() => {}
            (Some(server), Some(Body::Notification { .. } | Body::Result { .. } | Body::Error { .. })) => {
                server.client_sent(frame);
            }
            _ => self.waiting.push(line),
        }
    }

    pub(crate) fn send(&mut self, message: &str) {
        self.client_sent(Frame::Line(message.as_bytes()));
    }

    pub(crate) fn watch<'a>(&'a self, wait: &mut Wait<'a>, room: Room) {
        self.starting.iter().for_each(|(done, _)| wait.for_input(done.as_fd()));
        self.server.iter().for_each(|server| server.watch(wait, room));
        wait.until(self.replay_deadline);
        wait.until(self.usher.deadline());
    }

    pub(crate) fn advance(&mut self, ready: &Ready) -> Result<()> {
        if let Some(server) = &mut self.server {
            server.advance(ready)?;
        }
        if let Some(refusal) = self.server.as_mut().and_then(Running::take_refusal) {
            self.fail(refusal);
        }
        if let Some((_, thread)) = self.starting.take_if(|(done, _)| ready.has(&*done)) {
            match thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Ok(server) => self.greet(server),
                Err(error) => self.fail(error),
            }
        }
        if self.replay_deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.fail(Error::other("it did not answer in time"));
        }
        // While a handshake is replayed, no call is open that a connection could be asked about.
        if let Some(server) = self.server.as_mut().filter(|server| self.replay_deadline.is_some() || server.is_ending())
        {
            server.wanted().iter().for_each(|rule| server.settle_wanted(rule));
        }
        Ok(())
    }

    /// Whole lines for the client.
    pub(crate) fn take_messages(&mut self) -> String {
        let mut all = String::new();
        // What is passed on may let a held call through, and that can bring the guard's own reply.
        loop {
            let mut lines = self.server.as_mut().map(Running::take_messages).unwrap_or_default();
            if self.replay_deadline.is_some() {
                lines = lines.split_inclusive('\n').filter(|line| !self.take_greeting(line)).collect();
                lines += &self.server.as_mut().map(Running::take_messages).unwrap_or_default();
            }
            let lines = self.usher.pass_on(lines, self.server.as_mut());
            all = if all.is_empty() { lines } else { all + &lines };
            self.usher_in();
            if !self.usher.has_messages() && !self.server.as_mut().is_some_and(Running::has_messages) {
                self.correct_understudy();
                return if self.to_client.is_empty() { all } else { std::mem::take(&mut self.to_client) + &all };
            }
        }
    }

    /// With other settings than it was sealed under, a server may lack some of its signed tools.
    fn correct_understudy(&mut self) {
        let Some(understudy) = self.understudy.as_mut().filter(|it| it.is_unchecked()) else { return };
        let offered = self.server.as_ref().and_then(|server| server.guard().offered_tools());
        if offered.is_some_and(|offered| understudy.was_wrong_about(&offered)) {
            self.to_client.extend([&write::notification(protocol::TOOLS_CHANGED, "{}"), "\n"]);
        }
    }

    /// For a session that has no server to do so.
    pub(crate) fn forbid_tools(&mut self, patterns: Vec<String>) {
        if self.understudy.as_mut().is_some_and(|understudy| understudy.forbid_tools(patterns)) {
            self.to_client.extend([&write::notification(protocol::TOOLS_CHANGED, "{}"), "\n"]);
        }
    }

    /// Records what has happened, and lets go of a server that is gone. It comes after the replies are sent.
    pub(crate) fn settle(&mut self) -> Report {
        let report = self.server.as_mut().map(Running::settle).unwrap_or_default();
        self.server.take_if(|_| report.status.is_some());
        report
    }

    /// Why the last start failed. The requests that waited for it have a reply only in a lazy session, or if it was refused.
    pub(crate) fn take_failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    fn greet(&mut self, server: Running) {
        let server = self.server.insert(server);
        let Some(params) = &self.handshake else { return self.release() };
        server.client_sent(Frame::Line(write::request(&Id::from(REPLAY_ID), protocol::INITIALIZE, params).as_bytes()));
        self.replay_deadline = Some(Instant::now() + PATIENCE);
        self.ending.into_iter().for_each(|ending| self.stop(ending));
    }

    /// Whether `line` answers the replayed handshake, which the client must not see.
    fn take_greeting(&mut self, line: &str) -> bool {
        match Message::parse(line.trim_end()).map(|message| message.body) {
            Ok(Body::Result { id, .. }) if id == Id::from(REPLAY_ID) => {
                self.deliver(Frame::Line(write::notification(protocol::INITIALIZED, "{}").as_bytes()));
                self.release();
            }
            Ok(Body::Error { id: Some(id), error }) if id == Id::from(REPLAY_ID) => {
                let message = error.string("message").unwrap_or_default();
                self.server.iter_mut().for_each(|server| server.warn(format_args!("the handshake failed: {message}")));
                self.fail(Error::other("its handshake failed; stderr has the cause"));
            }
            _ => return false,
        }
        true
    }

    fn release(&mut self) {
        self.replay_deadline = None;
        if let Some(server) = self.server.as_mut().filter(|_| std::mem::replace(&mut self.has_had_server, true)) {
            let is_waiting = |id: &Id| self.waiting.iter().flatten().any(|line| is_request(line, id));
            self.usher.follow_restart(server, is_waiting);
        }
        for line in std::mem::take(&mut self.waiting) {
            self.deliver(line.as_ref().map_or(Frame::TooLong, |line| Frame::Line(line.as_bytes())));
        }
        self.usher_in();
        self.ending.into_iter().for_each(|ending| self.stop(ending));
    }

    pub(crate) fn fail(&mut self, error: Error) {
        // This client has had its handshake, so it would not look at stderr.
        let is_greeted = self.understudy.is_some() || error.kind() == ErrorKind::Refused;
        for line in std::mem::take(&mut self.waiting).into_iter().flatten().chain(self.usher.take_held()) {
            for (id, ..) in Line::new(line.as_bytes()).requests().iter().filter(|_| is_greeted) {
                let reason = format!("the server cannot be started: {}", error.summary());
                self.to_client.extend([&write::error(Some(id), write::Code::Unavailable, reason), "\n"]);
            }
        }
        (self.failure, self.replay_deadline) = (Some(error), None);
        self.stop(Ending::Interrupted);
    }
}

/// The parameters of `initialize`, if that is what the line asks for. Hardly any other line is parsed.
fn handshake_in(line: &[u8]) -> Option<String> {
    memchr::memmem::find(line, b"\"initialize\"")?;
    match Message::parse(Line::new(line).text()).ok()?.body {
        Body::Request { method, params, .. } if method == protocol::INITIALIZE => Some(params.to_string()),
        _ => None,
    }
}

fn is_request(line: &str, wanted: &Id) -> bool {
    Message::parse(line).is_ok_and(|message| matches!(&message.body, Body::Request { id, .. } if id == wanted))
}
