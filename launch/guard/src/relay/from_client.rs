//! What the client sends: deciding whether a call may reach the server.

use std::sync::Arc;
use std::time::Instant;

use sealcask_manifests::{GuardSwitch, text};

use super::listing::{Definition, Standing};
use super::{Fate, Guard, OpenRequest, Outcome, Purpose, reassemble};
use crate::Kind;
use crate::rules::schema::Validity;
use crate::wire::write::{self, Code};
use crate::wire::{Body, Flaw, Frame, Id, Line, Message, Object, protocol, to_value};

type Parsed<'a> = Result<Message<'a>, Flaw>;

/// Why a request does not reach the server.
enum Refusal {
    Rule(String),
    Arguments(String),
}

impl Guard {
    pub fn client_sent(&mut self, frame: Frame<'_>, now: Instant) {
        match frame {
            Frame::Line(bytes) if bytes.trim_ascii().is_empty() => {}
            Frame::Line(bytes) => self.take_line(&Line::new(bytes), false, now),
            Frame::TooLong => {
                let reply = self.refuse_flawed(&Flaw::too_long());
                self.effects.send_to_client(&reply);
            }
        }
    }

    /// Tries the held lines again, in their order.
    pub(super) fn release_held(&mut self, now: Instant) {
        for text in std::mem::take(&mut self.held) {
            self.take_line(&Line::new(text.as_bytes()), true, now);
        }
        // A batch may wait for both listings.
        if self.held.is_empty() {
            self.tools.is_settled = false;
            self.prompts.is_settled = false;
        }
    }

    fn take_line(&mut self, line: &Line<'_>, was_held: bool, now: Instant) {
        let batch = line.batch();
        let texts = batch.clone().unwrap_or_else(|| vec![line.text()]);
        let messages: Vec<Parsed<'_>> = texts.iter().map(|text| Message::parse(text)).collect();
        if self.hold(&messages, was_held, now) {
            return self.held.push_back(line.text().to_owned());
        }
        let mut replies = Vec::new();
        let fates: Vec<Fate> =
            messages.iter().map(|message| self.decide(message, was_held, &mut replies, now)).collect();
        if batch.is_none() {
            fates[0].apply(line.text()).inspect(|text| self.effects.send_to_server(text));
            replies.iter().for_each(|reply| self.effects.send_to_client(reply));
            return;
        }
        reassemble(line.text(), &texts, &fates).inspect(|text| self.effects.send_to_server(text));
        if !replies.is_empty() {
            self.effects.send_to_client(&write::array(&replies));
        }
    }

    /// Whether a line has to wait for a listing. If so, its requests start their time now.
    fn hold(&mut self, messages: &[Parsed<'_>], was_held: bool, now: Instant) -> bool {
        let requests = messages.iter().flatten().filter_map(|message| match &message.body {
            Body::Request { id, method, params } => Some((message.text, id, method.as_ref(), params)),
            _ => None,
        });
        let is_dropped = |id: &Id| self.pending.get(id).map_or(was_held, |pending| !(was_held && pending.is_held));
        let requests: Vec<_> = requests.filter(|(_, id, ..)| !is_dropped(id)).collect();
        let mut must_wait = false;
        for (_, _, method, params) in &requests {
            let Some(kind) = invoked_kind(method) else { continue };
            if self.needs_listing(kind, &params.string("name").unwrap_or_default()) {
                self.ensure_listing(kind, params);
                must_wait = true;
            }
            // Calls keep their order.
            must_wait |= !self.held.is_empty();
        }
        if must_wait && !was_held {
            for (text, id, method, params) in requests {
                let pending = self.pending_for(method, params, text.len(), now);
                self.pending.insert(id.clone(), OpenRequest { is_held: true, ..pending });
            }
        }
        must_wait
    }

    fn needs_listing(&mut self, kind: Kind, name: &str) -> bool {
        let is_checked = match kind {
            Kind::Tool if !self.settings.allows_tool(name) => false,
            Kind::Tool => self.settings.is_on(GuardSwitch::Pins) || self.settings.is_on(GuardSwitch::Schemas),
            _ => self.settings.is_on(GuardSwitch::Pins),
        };
        let offer = self.offer(kind);
        is_checked && !offer.is_settled && !offer.standings.contains_key(name)
    }

    fn decide(&mut self, message: &Parsed<'_>, was_held: bool, replies: &mut Vec<String>, now: Instant) -> Fate {
        let flaw = match message {
            Ok(Message { text, body: Body::Request { id, method, params }, .. }) => {
                let pending = match self.pending.get(id).map(|pending| pending.is_held) {
                    Some(true) if was_held => self.pending.remove(id),
                    // It was cancelled or timed out while it was held.
                    None if was_held => return Fate::Drop,
                    None => Some(self.pending_for(method, params, text.len(), now)),
                    Some(_) => None,
                };
                if let Some(pending) = pending {
                    let refusal = self.request(id, method, params, OpenRequest { is_held: false, ..pending }, now);
                    let fate = if refusal.is_some() { Fate::Drop } else { Fate::Pass };
                    replies.extend(refusal);
                    return fate;
                }
                &Flaw::id_in_use(id.clone())
            }
            Ok(Message { body: Body::Notification { method, .. }, .. }) if invoked_kind(method).is_some() => {
                &Flaw::BadRequest { id: None, reason: "it is a call without an id".to_owned() }
            }
            Ok(Message { body: Body::Notification { method, params }, .. }) => {
                return self.notification(method, params, now);
            }
            Ok(Message { body: Body::Result { id, .. } | Body::Error { id: Some(id), .. }, .. }) => {
                self.asked.remove(id);
                return Fate::Pass;
            }
            Ok(Message { body: Body::Error { id: None, .. }, .. }) => return Fate::Pass,
            Err(flaw) => flaw,
        };
        replies.push(self.refuse_flawed(flaw));
        Fate::Drop
    }

    fn refuse_flawed(&mut self, flaw: &Flaw) -> String {
        let reason = format!("a message of the client is refused: {}", flaw.reason());
        self.warn(&reason);
        self.record_refusal(reason);
        flaw.reply()
    }

    fn notification(&mut self, method: &str, params: &Object<'_>, now: Instant) -> Fate {
        let cancelled = params.get("requestId").filter(|_| method == protocol::CANCELLED).and_then(Id::parse);
        let Some(pending) = cancelled.and_then(|id| self.pending.remove(&id)) else { return Fate::Pass };
        let fate = if pending.is_held { Fate::Drop } else { Fate::Pass };
        self.record_call(pending, Outcome::Cancelled, 0, now);
        fate
    }

    fn pending_for(&mut self, method: &str, params: &Object<'_>, request_bytes: usize, now: Instant) -> OpenRequest {
        let mut list = |kind| Purpose::List {
            kind,
            is_first_page: params.present("cursor").is_none(),
            epoch: self.offer(kind).epoch,
        };
        let purpose = match method {
            protocol::INITIALIZE | protocol::DISCOVER => Purpose::Handshake,
            "tools/list" => list(Kind::Tool),
            "prompts/list" => list(Kind::Prompt),
            protocol::CALL_TOOL => Purpose::Call {
                name: params.string("name").unwrap_or_default().into_owned(),
                request_bytes,
                tool: None,
            },
            "tasks/get" | "tasks/result" => {
                Purpose::Task { tool: self.tool_of_task(params), wants_payload: method == "tasks/result" }
            }
            "resources/read" => Purpose::ReadResource,
            "subscriptions/listen" => Purpose::Subscription,
            _ => Purpose::Other,
        };
        let is_timed = matches!(method, protocol::CALL_TOOL | "prompts/get" | "resources/read" | "tasks/result");
        let deadline = now.checked_add(self.call_timeout.duration()).filter(|_| is_timed);
        OpenRequest { purpose, since: now, deadline, is_held: false }
    }

    /// Lets a request through, or returns the reply that it gets instead.
    fn request(
        &mut self,
        id: &Id,
        method: &str,
        params: &Object<'_>,
        mut pending: OpenRequest,
        now: Instant,
    ) -> Option<String> {
        let (reason, reply, outcome) = match invoked_kind(method).map_or(Ok(None), |kind| self.check_call(kind, params))
        {
            Ok(definition) => {
                if let Purpose::Call { tool, .. } = &mut pending.purpose {
                    *tool = definition;
                }
                self.pending.insert(id.clone(), pending);
                return None;
            }
            Err(Refusal::Rule(reason)) => {
                (reason.clone(), write::error(Some(id), Code::Refused, reason), Outcome::Refused)
            }
            Err(Refusal::Arguments(problems)) => {
                let name = params.string("name").unwrap_or_default();
                let reason = format!("the arguments do not match the input schema of `{name}`");
                let advice = format!("{reason}: {problems}. Correct them and call it again.");
                // A request for a task cannot be answered with a tool's result.
                let reply = match params.present("task") {
                    Some(_) => write::error(Some(id), Code::Refused, advice),
                    None => write::result(id, write::tool_error(advice)),
                };
                (reason, reply, Outcome::InvalidArguments)
            }
        };
        self.record_refusal(reason);
        self.record_call(pending, outcome, reply.len(), now);
        Some(self.cleaner.message(&reply, None).into_owned())
    }

    fn check_call(&mut self, kind: Kind, params: &Object<'_>) -> Result<Option<Arc<Definition>>, Refusal> {
        let name = params.string("name").ok_or_else(|| Refusal::Rule(format!("the request names no {kind}")))?;
        if kind == Kind::Tool && !self.settings.allows_tool(&name) {
            return Err(Refusal::Rule(format!("tool `{name}` is denied by this host")));
        }
        let definition = match self.offer(kind).standings.get(name.as_ref()).cloned() {
            Some(Standing::Offered(definition)) => definition,
            Some(Standing::Withheld) => {
                return Err(Refusal::Rule(format!(
                    "{kind} `{name}` is withheld, because it is new or has changed since the server was sealed; \
                     the user can review it with `sealcask approve`"
                )));
            }
            None if self.settings.is_on(GuardSwitch::Pins) => return Err(self.not_offered(kind, &name)),
            None => return Ok(None),
        };
        if let Some(schema) = definition.input.as_ref().filter(|_| self.settings.is_on(GuardSwitch::Schemas)) {
            let arguments = to_value(params.present("arguments").unwrap_or("{}"));
            match arguments
                .map_or_else(|| Validity::Invalid("a number is out of range".to_owned()), |value| schema.check(&value))
            {
                Validity::Valid => {}
                Validity::Invalid(problems) => return Err(Refusal::Arguments(problems)),
                Validity::Unchecked(why) => {
                    self.warn(format_args!("the input schema of `{name}` is not applied: {why}"));
                }
            }
        }
        Ok(Some(definition))
    }

    fn not_offered(&self, kind: Kind, name: &str) -> Refusal {
        let others =
            self.pins.names(kind).into_iter().filter(|other| *other != name && self.settings.allows_tool(other));
        let guess = text::nearest(name, others).map(|other| format!("; did you mean `{other}`?"));
        Refusal::Rule(format!("the server offers no {kind} `{name}`{}", guess.unwrap_or_default()))
    }
}

/// The kind of definition that `method` puts to use.
fn invoked_kind(method: &str) -> Option<Kind> {
    match method {
        protocol::CALL_TOOL => Some(Kind::Tool),
        "prompts/get" => Some(Kind::Prompt),
        _ => None,
    }
}
