//! One session of the gateway with a member's server.
//!
//! The gateway meets it as a client with no capabilities. Sampling, elicitation and roots would each be a way to the
//! model, the user or the host that no route governs.

use std::collections::BTreeMap;

use sealcask_guard::wire::write::{self, Code};
use sealcask_guard::wire::{Body, Id, Line, Message, Object, protocol};
use sealcask_guard::{LogStream, Outcome};
use sealcask_manifests::{Error, Name, Profile, text};
use serde_json::json;

use super::front::Front;
use super::{resources, revisions};
use crate::mcp::questions::Call;
use crate::mcp::session::Session;
use crate::mcp::{Era, MAX_ROUNDS, introduction};

/// What is passed on of a call's `_meta`: the token for progress, and the W3C context of a trace.
const PASSED_META: [&str; 4] = ["progressToken", "traceparent", "tracestate", "baggage"];

/// What is asked of a server.
pub(super) struct Request<'a> {
    pub(super) call: &'a Call,
    pub(super) method: &'static str,
    /// The server's own name for the tool, the prompt or the resource. For a list, the cursor if there is one.
    pub(super) target: Option<&'a str>,
    /// That of the client.
    pub(super) revision: &'static str,
}

pub(super) struct Worker {
    pub(super) session: Session,
    /// Whether it has been given a call.
    pub(super) is_used: bool,
    era: Era,
    /// By the client's own ids.
    calls: BTreeMap<Id, Open>,
    has_spoken: bool,
    links: Vec<String>,
    log: String,
}

struct Open {
    method: &'static str,
    /// What the client's address has before the server's own.
    prefix: String,
    /// That of the client.
    revision: &'static str,
    /// As they went to the server, which may ask for the call again.
    params: String,
    rounds: usize,
    progress_token: Option<Id>,
}

impl Worker {
    pub(super) fn new(era: Era) -> Self {
        let handshake = (era == Era::Handshake).then(|| introduction(era, Profile::Bare).to_string());
        let session = Session::with_handshake(handshake);
        Self {
            session,
            is_used: false,
            era,
            calls: BTreeMap::new(),
            has_spoken: false,
            links: Vec::new(),
            log: String::new(),
        }
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    pub(super) fn call(&mut self, Request { call, method, target, revision }: Request<'_>) {
        let theirs = call.params();
        let their_meta = theirs.object("_meta");
        let name = target.map(|target| json!(target).to_string());
        let key = match method {
            protocol::CALL_TOOL | protocol::GET_PROMPT => "name",
            protocol::READ_RESOURCE => "uri",
            _ => "cursor",
        };
        let prefix = theirs.string("uri").zip(target).and_then(|(uri, own)| uri.strip_suffix(own).map(str::to_owned));
        let introduced =
            if self.era == Era::Stateless { introduction(self.era, Profile::Bare) } else { json!({}) }.to_string();
        let meta = Object::parse(&introduced).unwrap_or_default();
        let meta =
            PASSED_META.into_iter().fold(meta, |meta, key| meta.with_any(key, their_meta.present(key))).to_string();
        let params = Object::default()
            .with_any(key, name.as_deref())
            .with_any("arguments", theirs.present("arguments"))
            .with_any("requestState", theirs.present("requestState"))
            .with_any("_meta", Some(meta.as_str()).filter(|meta| *meta != "{}"));
        self.is_used = true;
        self.session.send(&write::request(&call.id, method, &params));
        let params = if self.era == Era::Stateless { params.to_string() } else { String::new() };
        let progress_token = their_meta.get("progressToken").and_then(Id::parse);
        self.calls.insert(
            call.id.clone(),
            Open { method, prefix: prefix.unwrap_or_default(), revision, params, rounds: 1, progress_token },
        );
    }

    pub(super) fn cancel(&mut self, id: &Id) {
        if self.calls.remove(id).is_some() {
            let params = Object::default().with("requestId", id.as_json());
            self.session.send(&write::notification(protocol::CANCELLED, params));
        }
    }

    pub(super) fn pass_on(&mut self, server: &Name, front: &mut Front) -> Vec<String> {
        for text in self.session.take_messages().lines() {
            let line = Line::new(text.as_bytes());
            line.parts().into_iter().flat_map(Message::parse).for_each(|message| self.take(&message, front));
        }
        if let Some(error) = self.session.take_failure() {
            self.fail(server, &error, front);
        }
        std::mem::take(&mut self.links)
    }

    /// Answers every open call with why the server did not start.
    pub(super) fn fail(&mut self, server: &Name, error: &Error, front: &mut Front) {
        self.log.push_str(&format!("error: {error}\n"));
        for id in std::mem::take(&mut self.calls).into_keys() {
            front.error(&id, Code::Unavailable, format_args!("`{server}` cannot be started: {}", error.summary()));
        }
    }

    /// Adds to `log`, and returns whether anything that the server chose has gone to the client.
    pub(super) fn settle(&mut self, has_pins: bool, log: &mut String) -> bool {
        let report = self.session.settle();
        log.extend([report.log, std::mem::take(&mut self.log)]);
        let is_servers_word = |outcome: &Outcome| match outcome {
            Outcome::Refused | Outcome::Cancelled => false,
            // Without pins, a schema is the server's own word, and so is an error that quotes it.
            Outcome::InvalidArguments => !has_pins,
            // The guard's own error, unless it names destinations that the server picked.
            Outcome::TimedOut | Outcome::NoReply => report.had_denials,
            _ => true,
        };
        report.outcomes.iter().any(is_servers_word) | std::mem::take(&mut self.has_spoken)
    }

    fn take(&mut self, message: &Message<'_>, front: &mut Front) {
        // The guard reports how a tool's call has ended, and no other request. A list is judged when it is whole.
        if let Body::Result { id, .. } | Body::Error { id: Some(id), .. } = &message.body {
            self.has_spoken |= self
                .calls
                .get(id)
                .is_some_and(|open| matches!(open.method, protocol::GET_PROMPT | protocol::READ_RESOURCE));
        }
        match &message.body {
            Body::Request { id, method, .. } if method == "ping" => self.session.send(&write::result(id, "{}")),
            Body::Request { id, .. } => {
                self.session.send(&write::error(Some(id), Code::MethodNotFound, "the gateway passes on no requests"))
            }
            Body::Notification { method, params } => self.notified(method, params, front),
            Body::Result { id, result } => self.answered(id, result, message.text, front),
            Body::Error { id: Some(id), .. } if self.calls.remove(id).is_some() => {
                front.close(id, Some(message.text.to_owned()));
            }
            Body::Error { error, .. } => self.note(&error.string("message").unwrap_or_default()),
        }
    }

    /// The gateway makes a call's further rounds itself: it stays one call, with one consent, for any client.
    fn answered(&mut self, id: &Id, result: &Object<'_>, text: &str, front: &mut Front) {
        let Some(open) = self.calls.remove(id) else { return };
        let kind = result.string("resultType").filter(|kind| kind != "complete");
        let state = result.present("requestState").filter(|_| kind.as_deref() == Some("input_required"));
        if result.object("inputRequests").members().next().is_some() {
            front.error(id, Code::Refused, "the server asked for input, and the gateway passes on no requests");
        } else if let Some((state, params)) =
            state.zip(Object::parse(&open.params)).filter(|_| open.rounds < MAX_ROUNDS)
        {
            self.session.send(&write::request(id, open.method, params.with("requestState", state)));
            self.calls.insert(id.clone(), Open { rounds: open.rounds + 1, ..open });
        } else if kind.is_some() && (state.is_none() || open.revision != protocol::STATELESS_REVISION) {
            let reason = "the tool has not finished, and the gateway cannot follow it further; its outcome is unknown";
            front.error(id, Code::Refused, reason);
        } else {
            self.links.extend(resources::linked_in(result));
            let translated = match open.method {
                protocol::CALL_TOOL => revisions::result(result, open.revision),
                protocol::GET_PROMPT => Some(revisions::prompt(result, open.revision)),
                protocol::READ_RESOURCE => Some(revisions::resource(result, &open.prefix, open.revision)),
                _ => None,
            };
            front.close(id, Some(translated.map_or_else(|| text.to_owned(), |result| write::result(id, result))));
        }
    }

    fn notified(&mut self, method: &str, params: &Object<'_>, front: &mut Front) {
        let token = params.get("progressToken").and_then(Id::parse);
        match method {
            protocol::PROGRESS if token.is_some() && self.calls.values().any(|open| open.progress_token == token) => {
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

    fn note(&mut self, text: &str) {
        self.log.extend([LogStream::LABEL, &text::one_line(text), "\n"]);
    }
}
