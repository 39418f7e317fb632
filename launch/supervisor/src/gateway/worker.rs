//! One running jail of a gateway's server.
//!
//! The gateway meets it as a client with no capabilities. Sampling, elicitation and roots would each be a way to the
//! model, the user or the host that no route governs.

use std::collections::BTreeMap;
use std::time::Instant;

use sealcask_guard::Outcome;
use sealcask_guard::wire::write::{self, Code};
use sealcask_guard::wire::{Body, Frame, Id, Line, Message, Object, protocol};
use sealcask_manifests::bounds::MAX_MESSAGE_BYTES;
use sealcask_manifests::{GuardSwitch, Name, Profile, Result, text};
use serde_json::json;

use super::calls::Call;
use super::front::Front;
use crate::Launcher;
use crate::mcp::pipes::{Ready, Wait};
use crate::mcp::session::{Appetite, Ending, Session};
use crate::mcp::{Era, PATIENCE, introduction};

pub(super) struct Worker {
    session: Session,
    era: Era,
    /// Set until the handshake is done.
    greeting: Option<Greeting>,
    /// By the client's own ids.
    calls: BTreeMap<Id, Open>,
    /// Without pins, a schema is the server's own word, and so is an error that quotes it.
    has_pins: bool,
    is_retiring: bool,
    has_spoken: bool,
    log: String,
}

struct Greeting {
    deadline: Instant,
    waiting: Vec<(Id, String)>,
}

struct Open {
    client_era: Era,
    progress_token: Option<Id>,
}

impl Worker {
    pub(super) fn start(launcher: &Launcher) -> Result<Self> {
        let (mut session, era) = (launcher.session()?, launcher.guarded().era());
        let greeting = (era == Era::Handshake).then(|| {
            let request = write::request(&Id::from(0), protocol::INITIALIZE, introduction(era, Profile::Bare));
            session.client_sent(Frame::Line(request.as_bytes()));
            Greeting { deadline: Instant::now() + PATIENCE, waiting: Vec::new() }
        });
        Ok(Self {
            session,
            era,
            greeting,
            calls: BTreeMap::new(),
            has_pins: launcher.guarded().settings().is_on(GuardSwitch::Pins),
            is_retiring: false,
            has_spoken: false,
            log: String::new(),
        })
    }

    pub(super) fn is_available(&self) -> bool {
        !self.is_retiring && !self.is_gone()
    }

    pub(super) fn is_gone(&self) -> bool {
        self.session.status().is_some()
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    pub(super) fn is_overloaded(&self) -> bool {
        let waiting = self.greeting.iter().flat_map(|greeting| &greeting.waiting).map(|(_, request)| request.len());
        waiting.sum::<usize>() + self.session.backlog() >= MAX_MESSAGE_BYTES
    }

    pub(super) fn call(&mut self, call: Call) {
        let theirs = Object::parse(&call.params).unwrap_or_default();
        let token = theirs.object("_meta").present("progressToken");
        let name = json!(call.tool).to_string();
        let introduced =
            if self.era == Era::Stateless { introduction(self.era, Profile::Bare) } else { json!({}) }.to_string();
        let meta = Object::parse(&introduced).unwrap_or_default().with_any("progressToken", token).to_string();
        let params = Object::default()
            .with("name", &name)
            .with_any("arguments", theirs.present("arguments"))
            .with_any("requestState", theirs.present("requestState"))
            .with_any("_meta", Some(meta.as_str()).filter(|meta| *meta != "{}"));
        let request = write::request(&call.id, protocol::CALL_TOOL, params);
        self.calls.insert(call.id.clone(), Open { client_era: call.era, progress_token: token.and_then(Id::parse) });
        match &mut self.greeting {
            Some(greeting) => greeting.waiting.push((call.id, request)),
            None => self.send(&request),
        }
    }

    pub(super) fn cancel(&mut self, id: &Id) {
        match (self.calls.remove(id), &mut self.greeting) {
            (None, _) => {}
            (Some(_), Some(greeting)) => greeting.waiting.retain(|(waiting, _)| waiting != id),
            (Some(_), None) => {
                self.send(&write::notification(protocol::CANCELLED, Object::default().with("requestId", id.as_json())))
            }
        }
    }

    /// It takes no more calls.
    pub(super) fn end(&mut self, ending: Ending) {
        self.is_retiring = true;
        // The session knows nothing of the calls that wait for the handshake, so draining is left to `pass_on`.
        if ending > Ending::Drained {
            self.session.end(ending);
        }
    }

    pub(super) fn watch<'a>(&'a self, wait: &mut Wait<'a>, appetite: Appetite) {
        self.session.watch(wait, appetite);
    }

    pub(super) fn advance(&mut self, ready: &Ready) -> Result<()> {
        self.session.advance(ready)
    }

    pub(super) fn pass_on(&mut self, server: &Name, front: &mut Front) {
        // Sending the calls that waited for the handshake can bring the guard's own replies.
        while let Some(lines) = Some(self.session.take_messages()).filter(|lines| !lines.is_empty()) {
            for text in lines.lines() {
                let line = Line::new(text.as_bytes());
                for message in line.parts().into_iter().flat_map(Message::parse) {
                    self.take(&message, server, front);
                }
            }
        }
        if self.greeting.as_ref().is_some_and(|greeting| greeting.deadline <= Instant::now()) {
            self.give_up(server, "it did not answer in time", front);
        }
        if self.is_retiring && !self.has_calls() {
            self.session.end(Ending::Drained);
        }
    }

    /// Adds to `log`, and returns whether anything that the server chose has gone to the client.
    pub(super) fn settle(&mut self, log: &mut String) -> bool {
        let outcomes = self.session.record_events();
        log.extend([self.session.take_log(), std::mem::take(&mut self.log)]);
        let is_servers_word = |outcome: &Outcome| match outcome {
            Outcome::Refused | Outcome::Cancelled => false,
            Outcome::InvalidArguments => !self.has_pins,
            // The guard's own error, unless it names destinations that the server picked.
            Outcome::TimedOut | Outcome::NoReply => self.session.had_denials(),
            _ => true,
        };
        outcomes.iter().any(is_servers_word) | std::mem::take(&mut self.has_spoken)
    }

    fn take(&mut self, message: &Message<'_>, server: &Name, front: &mut Front) {
        match &message.body {
            Body::Request { id, method, .. } if method == "ping" => self.send(&write::result(id, "{}")),
            Body::Request { id, .. } => {
                self.send(&write::error(Some(id), Code::MethodNotFound, "the gateway passes on no requests"))
            }
            Body::Notification { method, params } => self.notified(method, params, front),
            Body::Result { .. } if self.greeting.is_some() => {
                self.send(&write::notification(protocol::INITIALIZED, "{}"));
                self.greeting
                    .take()
                    .into_iter()
                    .flat_map(|greeting| greeting.waiting)
                    .for_each(|(_, request)| self.send(&request));
            }
            Body::Error { error, id } if id.is_none() || self.greeting.is_some() => {
                self.note(&error.string("message").unwrap_or_default());
                if id.is_some() {
                    self.give_up(server, "it failed to start; the gateway's stderr has the cause", front);
                }
            }
            Body::Result { id, result } => match self.calls.remove(id).map(|open| open.client_era) {
                Some(_) if result.object("inputRequests").members().next().is_some() => {
                    front.error(id, Code::Refused, "the tool asked for input, and the gateway passes on no requests");
                }
                Some(Era::Stateless) if result.get("resultType").is_none() => {
                    front.result(id, result.clone().with("resultType", "\"complete\""));
                }
                Some(_) => front.close(id, Some(message.text.to_owned())),
                None => {}
            },
            Body::Error { id, .. } => {
                if let Some(id) = id.as_ref().filter(|id| self.calls.remove(id).is_some()) {
                    front.close(id, Some(message.text.to_owned()));
                }
            }
        }
    }

    fn notified(&mut self, method: &str, params: &Object<'_>, front: &mut Front) {
        let token = params.get("progressToken").and_then(Id::parse);
        match method {
            "notifications/progress"
                if token.is_some() && self.calls.values().any(|open| open.progress_token == token) =>
            {
                // Made anew, so that words can be in no other place than `message`.
                let number = |key| params.get(key).filter(|json| json.parse::<f64>().is_ok());
                let message = params.present("message");
                self.has_spoken |= message.is_some();
                let params = Object::default()
                    .with_any("progressToken", params.get("progressToken"))
                    .with("progress", number("progress").unwrap_or("0"))
                    .with_any("total", number("total"))
                    .with_any("message", message);
                front.send(&write::notification(method, params));
            }
            "notifications/message" => self.note(params.get("data").unwrap_or_default()),
            _ => {}
        }
    }

    fn give_up(&mut self, server: &Name, why: &str, front: &mut Front) {
        self.greeting = None;
        for id in std::mem::take(&mut self.calls).into_keys() {
            front.error(&id, Code::Unavailable, format_args!("`{server}` is not running: {why}"));
        }
        self.end(Ending::Interrupted);
    }

    fn note(&mut self, text: &str) {
        self.log.extend([&text::one_line(text), "\n"]);
    }

    fn send(&mut self, message: &str) {
        self.session.client_sent(Frame::Line(message.as_bytes()));
    }
}
