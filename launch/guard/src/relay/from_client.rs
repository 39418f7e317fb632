//! What the client sends: deciding whether a call may reach the server.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use sealcask_manifests::{GuardSwitch, text};

use super::listing::{Definition, Standing};
use super::{Fate, Guard, OpenRequest, Outcome, Purpose, introduction, reassemble};
use crate::Kind;
use crate::clean::marker::{self, StandsForSecret};
use crate::rules::schema::Validity;
use crate::wire::write::{self, Code};
use crate::wire::{Body, Flaw, Frame, Id, Line, Message, Object, edit, protocol};

/// The parameters of a request that a model writes.
const MODELS_WORDS: [&str; 3] = ["arguments", "uri", "inputResponses"];
const HOLDS_MARKER: &str = "the message holds the marker of a redacted secret, which would take the real value's place; \
    nothing was done. Leave that part alone, as with an edit of only the lines that change";

type Parsed<'a> = Result<Message<'a>, Flaw>;

/// Why a request does not reach the server.
enum Refusal {
    Rule(String),
    Unknown(String),
    Arguments(String),
}

impl Guard {
    pub fn client_sent(&mut self, frame: Frame<'_>, now: Instant) {
        match frame {
            Frame::Line(bytes) if bytes.trim_ascii().is_empty() => {}
            Frame::Line(bytes) => {
                let line = Line::new(bytes);
                match self.settings.refuse_sampling.then(|| without_sampling(&line)).flatten() {
                    Some(edited) => self.take_line(&Line::new(edited.as_bytes()), false, now),
                    None => self.take_line(&line, false, now),
                }
            }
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
            Ok(Message { text, body: Body::Request { id, method, params }, envelope }) => {
                let pending = match self.pending.get(id).map(|pending| pending.is_held) {
                    Some(true) if was_held => self.pending.remove(id),
                    // It was cancelled or timed out while it was held.
                    None if was_held => return Fate::Drop,
                    None => Some(self.pending_for(method, params, text.len(), now)),
                    Some(_) => None,
                };
                if let Some(pending) = pending {
                    return match self.request(id, method, params, OpenRequest { is_held: false, ..pending }, now) {
                        Ok(None) => Fate::Pass,
                        Ok(Some(params)) => Fate::Replace(envelope.clone().with("params", &params).to_string()),
                        Err(reply) => {
                            replies.push(reply);
                            Fate::Drop
                        }
                    };
                }
                &Flaw::id_in_use(id.clone())
            }
            Ok(Message { body: Body::Notification { method, .. }, .. }) if invoked_kind(method).is_some() => {
                &Flaw::BadRequest { id: None, reason: "it is a call without an id".to_owned() }
            }
            Ok(Message { body: Body::Notification { method, params }, .. }) => {
                return self.notification(method, params, now);
            }
            // A model may have written it, as in sampling.
            Ok(Message { text, body: Body::Result { id, .. }, .. }) if self.cleaner.is_on() => {
                self.asked.remove(id);
                return match marker::restore(text) {
                    Ok(Cow::Borrowed(_)) => Fate::Pass,
                    Ok(Cow::Owned(restored)) => Fate::Replace(restored),
                    Err(StandsForSecret) => {
                        self.record_refusal(HOLDS_MARKER);
                        Fate::Replace(write::error(Some(id), Code::Refused, HOLDS_MARKER))
                    }
                };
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
            protocol::CALL_TOOL => Purpose::Call { request_bytes, tool: None },
            "tasks/get" | "tasks/result" => Purpose::Task {
                id: params.get("taskId").unwrap_or("null").to_owned(),
                tool: self.task(params).and_then(|task| task.tool.clone()),
                wants_payload: method == "tasks/result",
            },
            protocol::READ_RESOURCE => {
                Purpose::ReadResource { is_app: params.string("uri").is_some_and(|uri| uri.starts_with("ui://")) }
            }
            protocol::LISTEN => Purpose::Subscription,
            _ => Purpose::Other,
        };
        let is_timed =
            matches!(method, protocol::CALL_TOOL | protocol::GET_PROMPT | protocol::READ_RESOURCE | "tasks/result");
        let subject =
            if method == protocol::CALL_TOOL { params.string("name").unwrap_or_default() } else { method.into() };
        let token = params.object("_meta").get("progressToken").and_then(Id::parse);
        OpenRequest {
            purpose,
            subject: subject.into_owned(),
            introduction: is_timed.then(|| introduction(params)).flatten(),
            progress_token: token.or_else(|| self.task(params)?.progress_token.clone()),
            is_timed,
            since: now,
            deadline: now.checked_add(self.call_timeout.duration()).filter(|_| is_timed),
            is_held: false,
        }
    }

    /// Lets a request through, with the parameters that it gives if they are not its own. Else gives its reply.
    fn request(
        &mut self,
        id: &Id,
        method: &str,
        params: &Object<'_>,
        mut pending: OpenRequest,
        now: Instant,
    ) -> Result<Option<String>, String> {
        let checked = self.restore(params).and_then(|restored| {
            let parsed = restored.as_deref().and_then(Object::parse);
            self.check_outbound(parsed.as_ref().unwrap_or(params))?;
            let check = |kind| self.check_call(kind, parsed.as_ref().unwrap_or(params));
            Ok((invoked_kind(method).map_or(Ok(None), check)?, restored))
        });
        let refusal = |code, reason: String| (reason.clone(), write::error(Some(id), code, reason), Outcome::Refused);
        let (reason, reply, outcome) = match checked {
            Ok((definition, restored)) => {
                if let Purpose::Call { tool, .. } = &mut pending.purpose {
                    *tool = definition;
                }
                self.pending.insert(id.clone(), pending);
                return Ok(restored);
            }
            Err(Refusal::Rule(reason)) => refusal(Code::Refused, reason),
            Err(Refusal::Unknown(reason)) => refusal(Code::InvalidParams, reason),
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
        Err(self.cleaner.message(&reply, None, &mut Default::default()).into_owned())
    }

    /// The parameters with each hidden character in the place of its marker, if they hold any.
    fn restore(&self, params: &Object<'_>) -> Result<Option<String>, Refusal> {
        let mut restored: Option<String> = None;
        for key in MODELS_WORDS.into_iter().filter(|_| self.cleaner.is_on()) {
            let words = marker::restore(params.get(key).unwrap_or_default());
            if let Cow::Owned(words) = words.map_err(|StandsForSecret| Refusal::Rule(HOLDS_MARKER.to_owned()))? {
                let so_far = restored.as_deref().and_then(Object::parse).unwrap_or_else(|| params.clone());
                restored = Some(so_far.with(key, &words).to_string());
            }
        }
        Ok(restored)
    }

    fn check_outbound(&self, params: &Object<'_>) -> Result<(), Refusal> {
        let applies = self.settings.is_on(GuardSwitch::Outbound) && !self.settings.network.is_empty();
        let mut words = ["arguments", "uri"].into_iter().filter(|_| applies).filter_map(|key| params.get(key));
        words.find_map(|json| self.outbound.find(json)).map_or(Ok(()), |kind| {
            Err(Refusal::Rule(format!(
                "the arguments hold {kind}, and this server has network, so it was not called. Leave that out; if it \
                 is meant to be sent, the user can pass `--guard-off outbound`"
            )))
        })
    }

    fn check_call(&mut self, kind: Kind, params: &Object<'_>) -> Result<Option<Arc<Definition>>, Refusal> {
        let name = params.string("name").ok_or_else(|| Refusal::Unknown(format!("the request names no {kind}")))?;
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
            match schema.check_arguments(params.present("arguments").unwrap_or("{}")) {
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
        Refusal::Unknown(format!("the server offers no {kind} `{name}`{}", guess.unwrap_or_default()))
    }
}

/// The kind of definition that `method` puts to use.
fn invoked_kind(method: &str) -> Option<Kind> {
    match method {
        protocol::CALL_TOOL => Some(Kind::Tool),
        protocol::GET_PROMPT => Some(Kind::Prompt),
        _ => None,
    }
}

/// The line without its offers of sampling, if it has any. A server that is not offered it has a way to do without.
fn without_sampling(line: &Line<'_>) -> Option<String> {
    let remove = |holder: Object<'_>| holder.get("sampling").map(|_| holder.clone().without("sampling").to_string());
    let fate = |text: &&str| {
        let mut edited: Option<String> = None;
        for capabilities in [&["params", "capabilities"][..], &["params", "_meta", protocol::META_CAPABILITIES]] {
            for path in [capabilities.to_vec(), [capabilities, &["tasks", "requests"]].concat()] {
                edited = edit(edited.as_deref().unwrap_or(text), &path, remove).or(edited);
            }
        }
        edited.map_or(Fate::Pass, Fate::Replace)
    };
    let parts = line.parts();
    let fates: Vec<Fate> = parts.iter().map(fate).collect();
    fates.iter().find(|fate| !matches!(fate, Fate::Pass))?;
    if line.batch().is_some() { reassemble(line.text(), &parts, &fates) } else { fates[0].apply("").map(str::to_owned) }
}
