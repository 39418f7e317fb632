//! The guard itself: a state machine between one client and one server.

mod denials;
mod effects;
mod from_client;
mod from_server;
mod listing;
mod questions;
mod results;
#[cfg(test)]
mod tests;
mod timeouts;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sealcask_manifests::text::one_line;
use sealcask_manifests::{NetRule, Span};

use denials::{Denials, Ending};
pub use effects::{Effects, Event, Outcome};
use listing::{Definition, Offer};
use results::Task;

use crate::wire::write::{self, Code};
use crate::wire::{Id, Object, protocol};
use crate::{Cleaner, Kind, LogStream, Outbound, Pins, Settings};

/// How long a client that has left is kept waiting for a reply that has no deadline of its own.
const PARTING_PATIENCE: Duration = Duration::from_secs(30);
/// Bounds each thing that a server can make the guard remember.
const MAX_REMEMBERED: usize = 1024;
/// A longer id or name of the server's choosing is not kept, since our memory is under no limit of the jail.
const MAX_REMEMBERED_BYTES: usize = 1024;
const MAX_WARNING_BYTES: usize = 2000;

pub struct Guard {
    settings: Settings,
    pins: Arc<Pins>,
    cleaner: Cleaner,
    outbound: Outbound,
    call_timeout: Span,
    /// The revision that `initialize` agreed on.
    revision: String,
    tools: Offer,
    prompts: Offer,
    /// The client's requests that have no answer yet, be they forwarded or held.
    pending: BTreeMap<Id, OpenRequest>,
    /// Lines of the client that wait for the guard's own listing.
    held: VecDeque<String>,
    /// The server's requests that have no answer yet.
    asked: BTreeSet<Id>,
    tasks: VecDeque<Task>,
    /// The requests whose replies nobody waits for, with the introduction of those that may yet start a task.
    abandoned: VecDeque<(Id, Option<Introduction>)>,
    denials: Denials,
    warned: BTreeSet<u64>,
    left_out: BTreeSet<u64>,
    /// Random, so that no client can pick an id of the guard's own.
    hasher: RandomState,
    own_requests: u64,
    has_client_left: bool,
    stray_output: LogStream,
    effects: Effects,
}

/// The `_meta` in which a request describes its client, in the revision without `initialize`.
type Introduction = Option<String>;

struct OpenRequest {
    purpose: Purpose,
    /// The tool's name, or else the method.
    subject: String,
    introduction: Introduction,
    progress_token: Option<Id>,
    /// Whether `call_timeout` applies.
    is_timed: bool,
    since: Instant,
    deadline: Option<Instant>,
    is_held: bool,
}

enum Purpose {
    Handshake,
    List {
        kind: Kind,
        is_first_page: bool,
        epoch: u64,
    },
    Call {
        request_bytes: usize,
        tool: Option<Arc<Definition>>,
    },
    /// Asks for the state or the result of a task.
    Task {
        /// As JSON.
        id: String,
        tool: Option<Arc<Definition>>,
        wants_payload: bool,
    },
    ReadResource {
        is_app: bool,
    },
    /// Stays open for as long as the client likes.
    Subscription,
    Other,
}

/// What becomes of one message.
enum Fate {
    Pass,
    Replace(String),
    Drop,
}

impl Guard {
    pub fn new(settings: Settings, pins: Arc<Pins>, cleaner: Cleaner, call_timeout: Span) -> Self {
        Self {
            settings,
            pins,
            outbound: Outbound::default(),
            call_timeout,
            revision: protocol::STATELESS_REVISION.to_owned(),
            tools: Offer::default(),
            prompts: Offer::default(),
            pending: BTreeMap::new(),
            held: VecDeque::new(),
            asked: BTreeSet::new(),
            tasks: VecDeque::new(),
            abandoned: VecDeque::new(),
            denials: Denials::default(),
            warned: BTreeSet::new(),
            left_out: BTreeSet::new(),
            hasher: RandomState::new(),
            own_requests: 0,
            has_client_left: false,
            stray_output: LogStream::new(cleaner.clone()),
            cleaner,
            effects: Effects::default(),
        }
    }

    pub fn set_network(&mut self, rules: &BTreeSet<NetRule>) {
        self.settings.network.clone_from(rules);
    }

    /// Tells whether that is a change.
    pub fn forbid_tools(&mut self, patterns: Vec<String>) -> bool {
        std::mem::replace(&mut self.settings.forbidden_tools, patterns) != self.settings.forbidden_tools
    }

    /// Tells a client that has had a handshake. Any other keeps no list for longer than it was told to.
    pub fn tools_have_changed(&mut self) {
        if self.revision != protocol::STATELESS_REVISION {
            self.effects.send_to_client(&write::notification(protocol::TOOLS_CHANGED, "{}"));
        }
    }

    pub fn set_outbound(&mut self, outbound: Outbound) {
        self.outbound = outbound;
    }

    /// What the guard has decided so far. The caller takes out what it has acted on.
    pub fn effects(&mut self) -> &mut Effects {
        &mut self.effects
    }

    /// Whether the client is owed a reply. An open subscription does not count.
    pub fn is_busy(&self) -> bool {
        self.pending.values().any(|pending| !matches!(pending.purpose, Purpose::Subscription))
    }

    /// The size of the client's messages that the guard is holding back.
    pub fn held_bytes(&self) -> usize {
        self.held.iter().map(String::len).sum()
    }

    pub fn is_pending(&self, id: &Id) -> bool {
        self.pending.contains_key(id)
    }

    /// Whether a task was started whose end the client has not seen.
    pub fn has_tasks(&self) -> bool {
        self.tasks.iter().any(|task| !task.is_over)
    }

    /// The client will send no more. Its requests are still answered.
    pub fn client_left(&mut self, now: Instant) {
        self.has_client_left = true;
        for id in std::mem::take(&mut self.asked) {
            self.effects.send_to_server(&write::error(Some(&id), Code::Unavailable, "the client has left"));
        }
        for pending in self.pending.values_mut().filter(|pending| !matches!(pending.purpose, Purpose::Subscription)) {
            pending.deadline.get_or_insert(now + PARTING_PATIENCE);
        }
    }

    /// The server will send no more. Each open request gets an error with `reason`.
    pub fn server_left(&mut self, reason: &str, now: Instant) {
        self.stray_output.finish(&mut self.effects.log);
        for id in std::mem::take(&mut self.asked) {
            let params = Object::default().with("requestId", id.as_json());
            self.effects.send_to_client(&write::notification(protocol::CANCELLED, params));
        }
        self.pending.retain(|_, pending| !matches!(pending.purpose, Purpose::Subscription));
        self.fail_all(Code::Unavailable, reason, now);
    }

    /// Writes one line to the log, once however often it is asked for. Returns whether this was the first time.
    pub fn warn(&mut self, text: impl Display) -> bool {
        let text = text.to_string();
        let is_new = self.warned.len() < MAX_REMEMBERED && self.warned.insert(self.hasher.hash_one(&text));
        if is_new {
            let text = self.cleaner.text(&text);
            self.effects.log.extend([
                "sealcask: ",
                &one_line(&text[..text.floor_char_boundary(MAX_WARNING_BYTES)]),
                "\n",
            ]);
        }
        is_new
    }

    /// Like [`Self::warn`], for what is an event too. One that comes past the limit is counted.
    fn warn_of_event(&mut self, reason: &str) -> bool {
        let (is_new, hash) = (self.warn(reason), self.hasher.hash_one(reason));
        if !self.warned.contains(&hash) && !self.left_out.contains(&hash) {
            self.effects.events_left_out += 1;
            self.left_out.extend((self.left_out.len() < 64 * MAX_REMEMBERED).then_some(hash));
        }
        is_new
    }

    pub fn own_id(&mut self) -> Id {
        self.own_requests += 1;
        Id::from(format!("sealcask-{:016x}", self.hasher.hash_one(self.own_requests)).as_str())
    }

    fn fail_all(&mut self, code: Code, reason: &str, now: Instant) {
        self.held.clear();
        self.abandon_listings();
        let is_open = |_: &Id, pending: &mut OpenRequest| !matches!(pending.purpose, Purpose::Subscription);
        for (id, pending) in self.pending.extract_if(.., is_open).collect::<Vec<_>>() {
            self.fail(&id, pending, code, reason, now);
        }
    }

    /// Answers a request in the server's place.
    fn fail(&mut self, id: &Id, pending: OpenRequest, code: Code, reason: &str, now: Instant) {
        let reason = self
            .take_denials(Ending::NoReply)
            .map_or_else(|| reason.to_owned(), |denials| format!("{reason}; {denials}"));
        let effect = match pending.purpose {
            Purpose::Call { .. } if pending.is_held => "; the call never reached the server",
            Purpose::Call { .. } | Purpose::Task { wants_payload: true, .. } => {
                "; its outcome is unknown, so check whether it took effect before you repeat it"
            }
            _ => "",
        };
        let reply = write::error(Some(id), code, self.cleaner.text(&(reason + effect)));
        self.effects.send_to_client(&reply);
        let outcome = if code == Code::TimedOut { Outcome::TimedOut } else { Outcome::NoReply };
        self.record_call(pending, outcome, reply.len(), now);
    }

    fn has_calls(&self) -> bool {
        self.pending.values().any(|pending| matches!(pending.purpose, Purpose::Call { .. }))
    }

    fn record_call(&mut self, pending: OpenRequest, outcome: Outcome, reply_bytes: usize, now: Instant) {
        if let Purpose::Call { request_bytes, .. } = pending.purpose {
            let (tool, duration) =
                (self.cleaner.text(&pending.subject).into_owned(), now.duration_since(pending.since));
            self.effects.events.push(Event::Call { tool, request_bytes, reply_bytes, duration, outcome });
        }
    }

    fn record_refusal(&mut self, reason: impl Display) {
        self.effects.events.push(Event::Refusal { reason: self.cleaner.text(&reason.to_string()).into_owned() });
    }
}

fn introduction(params: &Object<'_>) -> Introduction {
    let theirs = params.object("_meta");
    theirs.get(protocol::META_REVISION)?;
    let keys = [protocol::META_REVISION, protocol::META_CAPABILITIES, protocol::META_CLIENT];
    Some(keys.into_iter().fold(Object::default(), |meta, key| meta.with_any(key, theirs.get(key))).to_string())
}

/// Adds to a queue that forgets its oldest.
fn remember<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() == MAX_REMEMBERED {
        queue.pop_front();
    }
    queue.push_back(item);
}

/// The batch that is left once each message has met its fate: `None` if nothing is.
fn reassemble(line: &str, batch: &[&str], fates: &[Fate]) -> Option<String> {
    if fates.iter().all(|fate| matches!(fate, Fate::Pass)) {
        return Some(line.to_owned());
    }
    let kept: Vec<&str> = batch.iter().zip(fates).filter_map(|(text, fate)| fate.apply(text)).collect();
    (!kept.is_empty()).then(|| write::array(&kept))
}

impl Fate {
    fn apply<'a>(&'a self, text: &'a str) -> Option<&'a str> {
        match self {
            Self::Pass => Some(text),
            Self::Replace(replacement) => Some(replacement),
            Self::Drop => None,
        }
    }
}
