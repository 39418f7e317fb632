//! One running server behind its guard, from its first message to its exit status.

mod denials;
mod grants;
mod openings;

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::pipe::PIPE_BUF;
use sealcask_activity::Presence;
use sealcask_guard::wire::write::{self, Code};
use sealcask_guard::wire::{Frame, Framer, Line, protocol};
use sealcask_guard::{Cleaner, Guard, LogStream, Outbound, Outcome, Settings};
use sealcask_manifests::bounds::MAX_MESSAGE_BYTES;
use sealcask_manifests::{Error, GuardSwitch, IoContext, NetRule, Result};

use self::denials::Denials;
pub(super) use self::grants::Private;
use self::grants::announce;
use self::openings::Openings;
use crate::launch::GrantChange;
use crate::mcp::pipes::{BACKLOG_BYTES, Ready, Room, Sink, Source, Wait};
use crate::mcp::{Guarded, Oversight, PATIENCE};
use crate::{AuditEvent, Plan, Server};

/// From the end of its input, a server has this long to exit by itself.
const TERM_AFTER: Duration = Duration::from_millis(2500);
const KILL_AFTER: Duration = Duration::from_secs(4);
const KILL_AFTER_SIGNAL: Duration = Duration::from_secs(3);
/// TERM goes by way of the jail's init. If the input ended at once, the exit status would depend on which came first.
const CLOSE_AFTER_SIGNAL: Duration = Duration::from_secs(1);
/// Calls that wait for a listing count as unread input from the size of a pipe on.
const PIPE_BYTES: usize = 64 << 10;

/// How a server is brought to its end, from the least urgent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ending {
    /// It answers what it owes, and then gets the end of its input, TERM and KILL.
    Drained,
    /// Nobody reads its replies any more, so they are not waited for.
    Abandoned,
    /// It gets TERM at once.
    Interrupted,
}

/// What has happened since the last report.
#[derive(Default)]
pub(crate) struct Report {
    /// How each call ended.
    pub(crate) outcomes: Vec<Outcome>,
    /// Cleaned text for stderr.
    pub(crate) log: String,
    pub(crate) had_denials: bool,
    /// The exit status, once the server and all its processes are gone.
    pub(crate) status: Option<u8>,
    /// Whether it is being ended only to be started again, with other paths.
    pub(crate) is_outdated: bool,
}

pub(crate) struct Running {
    server: Server,
    guarded: Arc<Guarded>,
    guard: Guard,
    cleaner: Cleaner,
    input: Sink,
    output: Source,
    framer: Framer,
    errors: Source,
    error_stream: LogStream,
    /// `None` while the server is only being observed.
    plan: Option<Plan>,
    oversight: Option<Oversight>,
    /// Why the policy has had it killed.
    refusal: Option<Error>,
    presence: Option<Presence>,
    denials: Denials,
    openings: Openings,
    /// The destinations that connections wait for.
    wanted: BTreeSet<NetRule>,
    limit_passed: Option<String>,
    has_advised: bool,
    /// Whether it has said anything to the client, so that its handshake is over.
    has_spoken: bool,
    is_outdated: bool,
    ending: Option<Ending>,
    /// From when a server that reads nothing counts as stuck: its last read, or the end of the time that a start has.
    stuck_from: Instant,
    open_until: Option<Instant>,
    term_at: Option<Instant>,
    kill_at: Option<Instant>,
    status: Option<u8>,
}

impl Running {
    pub(crate) fn new(mut server: Server, guarded: Arc<Guarded>, launch: Option<(Plan, Oversight)>) -> Result<Self> {
        let (plan, oversight) = launch.unzip();
        let pipes = server.take_pipes().ok_or_else(|| Error::other("the server's pipes are already in use"))?;
        let non_blocking =
            |fd: OwnedFd| rustix::io::ioctl_fionbio(&fd, true).map(|()| fd).cannot("set up", "the server's pipes");
        let secrets = || server.secrets().iter().map(|secret| (secret.name.as_str(), secret.value.as_slice()));
        let cleaner = Cleaner::new(guarded.log_settings(), secrets());
        let message_cleaner = Cleaner::new(guarded.settings(), secrets());
        let settings =
            Settings { paths: plan.iter().flat_map(Plan::shown_paths).collect(), ..guarded.settings().clone() };
        let mut guard = Guard::new(settings, guarded.pins(), message_cleaner, server.limits().call_timeout);
        if let Some(plan) = &plan {
            tell_of_secrets(&mut guard, plan, &guarded);
            guard.forbid_tools(plan.trusted.ceiling().denied_tools());
        }
        for warning in guarded.warnings().iter().chain(plan.iter().flat_map(Plan::left_out)) {
            guard.warn(warning);
        }
        for (name, _) in
            secrets().filter(|(_, it)| Cleaner::is_common(it) && guarded.settings().is_on(GuardSwitch::Redact))
        {
            guard.warn(format_args!("{name} is a short word, so it is redacted only where it stands as a credential"));
        }
        Ok(Self {
            input: Sink::own(non_blocking(pipes.stdin)?),
            output: Source::new(non_blocking(pipes.stdout)?),
            errors: Source::new(non_blocking(pipes.stderr)?),
            framer: Framer::default(),
            error_stream: LogStream::new(cleaner.clone()),
            presence: plan.as_ref().and_then(|plan| announce(&guarded, &server, plan)),
            plan,
            oversight,
            refusal: None,
            denials: Denials::default(),
            openings: Openings::default(),
            wanted: BTreeSet::new(),
            limit_passed: None,
            has_advised: false,
            has_spoken: false,
            is_outdated: false,
            ending: None,
            stuck_from: Instant::now() + PATIENCE,
            open_until: None,
            term_at: None,
            kill_at: None,
            status: None,
            server,
            guarded,
            guard,
            cleaner,
        })
    }

    pub(crate) fn cleaner(&self) -> &Cleaner {
        &self.cleaner
    }

    pub(super) fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    pub(super) fn takes_calls(&self) -> bool {
        !self.is_ending() && self.status.is_none()
    }

    /// Whether more of the client's messages can be taken. Held ones may wait on a reply that the client has yet to send.
    pub(super) fn has_room(&self) -> bool {
        self.input.backlog() < BACKLOG_BYTES && self.guard.held_bytes() < MAX_MESSAGE_BYTES
    }

    /// How much of the client's messages the server has not taken yet.
    pub(super) fn backlog(&self) -> usize {
        self.input.backlog() + self.guard.held_bytes()
    }

    pub(super) fn warn(&mut self, text: impl std::fmt::Display) {
        self.guard.warn(text);
    }

    pub(super) fn client_sent(&mut self, frame: Frame<'_>) {
        self.guard.client_sent(frame, Instant::now());
        self.feed_server();
        self.server.watch().wake();
    }

    /// To be called ahead of a message of the client's. Tells whether it was answered in the server's place.
    pub(super) fn refuses_for_grants(&mut self, line: &[u8]) -> bool {
        let Some(GrantChange::Gone(reason)) = self.check_grants() else { return false };
        let line = Line::new(line);
        let requests = line.requests();
        let needs_no_file = |method: &str| matches!(method, "ping" | protocol::INITIALIZE) || method.ends_with("/list");
        if requests.iter().all(|(_, method, _)| needs_no_file(method)) {
            return false;
        }
        for (id, ..) in requests {
            let reply = write::error(Some(&id), Code::Unavailable, self.cleaner.text(&reason));
            self.guard.effects().to_client.extend([&reply, "\n"]);
        }
        self.guard.warn(&reason);
        true
    }

    /// Fails the calls that may have used the old file, and ends a server whose successor would see the new one.
    fn check_grants(&mut self) -> Option<GrantChange> {
        let is_in_handshake = !self.has_spoken && self.guard.is_busy();
        let change = self.server.grant_change().filter(|_| !is_in_handshake && !self.is_outdated)?;
        let (GrantChange::Replaced(what) | GrantChange::Gone(what)) = &change;
        if self.guard.is_busy() {
            let reason = format!("{what}, so what this call read may be old, and what it wrote may be lost");
            self.guard.server_left(&reason, Instant::now());
        }
        if matches!(change, GrantChange::Replaced(_)) && self.ending.is_none() {
            self.guard.warn(format_args!("{what}, so the server is started again"));
            self.is_outdated = true;
            self.end(Ending::Interrupted);
        }
        Some(change)
    }

    pub(super) fn end(&mut self, ending: Ending) {
        if self.ending >= Some(ending) {
            return;
        }
        let now = Instant::now();
        self.ending = Some(ending);
        self.stuck_from = self.stuck_from.max(now);
        self.guard.client_left(now);
        self.feed_server();
        if ending == Ending::Interrupted {
            self.open_until = Some(now + CLOSE_AFTER_SIGNAL);
            (self.term_at, self.kill_at) = (Some(now), self.kill_at.into_iter().chain([now + KILL_AFTER_SIGNAL]).min());
        }
        self.wind_down(now);
    }

    pub(super) fn watch<'a>(&'a self, wait: &mut Wait<'a>, room: Room) {
        wait.for_input(self.server.exit_fd());
        wait.for_input(self.server.events().as_fd());
        // The guard answers some requests of the server itself, and logs the lines that are no messages.
        if room.messages && room.log && self.input.backlog() < 2 * MAX_MESSAGE_BYTES {
            self.output.watch(wait);
        }
        if room.log {
            self.errors.watch(wait);
        }
        if self.input.backlog() > 0 {
            self.input.watch(wait);
        }
        let next_kill = self.kill_at.filter(|at| *at > Instant::now());
        [
            self.oversight.as_ref().map(Oversight::next_look),
            self.call_deadline(),
            self.open_until,
            self.term_at,
            next_kill,
            self.give_up_at(),
        ]
        .into_iter()
        .for_each(|at| wait.until(at));
    }

    pub(super) fn advance(&mut self, ready: &Ready) -> Result<()> {
        let now = Instant::now();
        self.follow_policy();
        if ready.has(self.server.events()) {
            self.server.events().silence();
        }
        let backlog = self.input.backlog();
        self.input.advance(ready);
        if self.input.backlog() < backlog {
            self.stuck_from = now;
        }
        if self.output.is_ready(ready) {
            self.read_output(now);
        } else {
            self.take_server_events();
        }
        if self.errors.is_ready(ready) {
            self.read_errors();
        }
        if ready.has(self.server.exit_fd()) {
            return self.reap(now);
        }
        if self.call_deadline().is_some_and(|deadline| deadline <= now) {
            self.guard.expire(now);
        }
        self.feed_server();
        self.wind_down(now);
        Ok(())
    }

    pub(super) fn take_messages(&mut self) -> String {
        std::mem::take(&mut self.guard.effects().to_client)
    }

    pub(super) fn has_messages(&mut self) -> bool {
        !self.guard.effects().to_client.is_empty()
    }

    /// Records what the guard has reported.
    pub(super) fn settle(&mut self) -> Report {
        let mut outcomes = Vec::new();
        for event in std::mem::take(&mut self.guard.effects().events) {
            match &event {
                sealcask_guard::Event::Call { outcome, .. } => outcomes.push(*outcome),
                sealcask_guard::Event::Withheld { kind, definition, reason } => {
                    self.keep_denied(reason, None);
                    if let Err(error) = self.guarded.keep_for_review(*kind, definition) {
                        self.guard.warn(error.summary());
                    }
                    if !std::mem::replace(&mut self.has_advised, true) {
                        self.guard.warn(self.guarded.how_to_accept());
                    }
                }
                sealcask_guard::Event::Refusal { .. } | sealcask_guard::Event::Alteration { .. } => {}
            }
            self.guarded.record(&event.into());
        }
        self.record_gaps();
        let log = std::mem::take(&mut self.guard.effects().log);
        self.guarded.keep_log(&log);
        Report {
            outcomes,
            log,
            had_denials: self.denials.has_any(),
            status: self.status,
            is_outdated: self.is_outdated,
        }
    }

    /// No call times out while its server waits for the user.
    fn call_deadline(&self) -> Option<Instant> {
        self.guard.next_deadline().filter(|_| self.wanted.is_empty())
    }

    fn feed_server(&mut self) {
        self.input.send(std::mem::take(&mut self.guard.effects().to_server));
    }

    /// Each returns whether there may be more to read.
    fn read_output(&mut self, now: Instant) -> bool {
        self.check_grants();
        self.output.read();
        // After the read, so that every denial which has caused a failure in these bytes is known.
        self.take_server_events();
        let bytes = self.output.last_read();
        if self.refusal.is_none() {
            self.framer.push(bytes, |frame| self.guard.server_sent(frame, now));
        }
        if !self.has_spoken && !self.guard.effects().to_client.is_empty() {
            (self.has_spoken, self.stuck_from) = (true, now);
        }
        !bytes.is_empty()
    }

    fn read_errors(&mut self) -> bool {
        let bytes = self.errors.read();
        self.error_stream.push(bytes, &mut self.guard.effects().log);
        !bytes.is_empty()
    }

    /// When to stop waiting for the replies to requests that the server has not even read.
    fn give_up_at(&self) -> Option<Instant> {
        let is_waiting = || self.input.backlog() > 0 || (self.backlog() >= PIPE_BYTES && self.input.unread() > 0);
        (self.is_ending() && self.kill_at.is_none() && is_waiting()).then(|| self.stuck_from + TERM_AFTER)
    }

    /// SDKs drop the requests in hand when their input ends, so it stays open until every reply is in.
    fn wind_down(&mut self, now: Instant) {
        if self.give_up_at().is_some_and(|at| at <= now) {
            // A server that waits for our reader is not stuck.
            if self.output.unread().max(self.errors.unread()) >= PIPE_BUF {
                self.stuck_from = now;
            } else {
                self.guard.warn("the client has left, and the server does not read its input; it is stopped");
                (self.term_at, self.kill_at) = (Some(now), Some(now + KILL_AFTER - TERM_AFTER));
            }
        }
        let is_drained = self.ending.is_some_and(|ending| ending > Ending::Drained || !self.guard.is_busy());
        if self.kill_at.is_none() && (is_drained || !self.output.is_open()) {
            self.server.watch().check_now();
            (self.term_at, self.kill_at) = (Some(now + TERM_AFTER), Some(now + KILL_AFTER));
        }
        self.open_until.take_if(|until| *until <= now);
        if self.kill_at.is_some() && self.open_until.is_none() && self.input.backlog() == 0 {
            self.input.close();
        }
        if self.term_at.take_if(|at| *at <= now).is_some() {
            self.server.terminate();
        }
        if self.kill_at.is_some_and(|at| at <= now) {
            self.server.kill();
        }
    }

    fn reap(&mut self, now: Instant) -> Result<()> {
        while self.read_output(now) {}
        while self.read_errors() {}
        self.framer.finish(|frame| self.guard.server_sent(frame, now));
        self.error_stream.finish(&mut self.guard.effects().log);
        let status = self.server.wait()?;
        self.take_server_events();
        let cause = self.limit_passed.take().map(|limit| format!(": {limit}")).unwrap_or_default();
        let reason = self
            .refusal
            .as_ref()
            .map_or_else(|| format!("the server exited with status {status}{cause}"), Error::summary);
        self.guard.server_left(&reason, now);
        self.guarded.record(&AuditEvent::Exit { status });
        self.input.close();
        self.status = Some(status);
        Ok(())
    }
}

fn tell_of_secrets(guard: &mut Guard, plan: &Plan, guarded: &Guarded) {
    const UNSENT: &str = "this call sent no such request with it, as when it is used for signing, in a body, as a \
                          database's password or with another host";
    guard.set_network(&plan.jail.network);
    let program = &plan.jail.program;
    let given = program.env.values().chain(&program.command).map(|text| text.as_encoded_bytes());
    let own = plan.secrets.iter().map(|secret| secret.value.as_slice()).chain(given);
    let others = guarded.others_secrets().iter().map(|secret| (secret.name.as_str(), secret.value.as_slice()));
    guard.set_outbound(Outbound::new(own, others));
    plan.bindings.bound.iter().for_each(|secret| guard.has_stand_in(&secret.name, secret.advice(UNSENT)));
    plan.bindings.withheld.iter().for_each(|(name, advice)| guard.has_stand_in(name, advice.clone()));
}
