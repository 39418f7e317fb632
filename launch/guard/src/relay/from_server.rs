//! What the server sends: deciding what may reach the client, and cleaning it.

use std::borrow::Cow;
use std::time::Instant;

use sealcask_manifests::GuardSwitch;

use super::{Fate, Guard, MAX_REMEMBERED, MAX_REMEMBERED_BYTES, OpenRequest, Outcome, Purpose, reassemble};
use crate::Kind;
use crate::wire::tokens::quote;
use crate::wire::write::{self, Code};
use crate::wire::{Body, Flaw, Frame, Id, Line, Message, Object, protocol, to_value};

const NO_SAMPLING: &str = "sampling is refused by this host";

impl Guard {
    pub fn server_sent(&mut self, frame: Frame<'_>, now: Instant) {
        let Frame::Line(bytes) = frame else {
            // Its id is lost with it, so any open request may be the one that now gets no reply.
            let reason = format!("a message of the server is refused: {}", Flaw::too_long().reason());
            self.refuse_once(&reason);
            return self.fail_all(Code::Malformed, &reason, now);
        };
        let line = Line::new(bytes);
        let is_message = |text: &&str| !matches!(Message::parse(text), Err(Flaw::Foreign { .. }));
        if let Some(batch) = line.batch().filter(|batch| batch.iter().any(is_message)) {
            let fates: Vec<Fate> = batch.iter().map(|text| self.judge(text, now)).collect();
            reassemble(line.text(), &batch, &fates).inspect(|text| self.effects.send_to_client(text));
        } else {
            self.judge(line.text(), now).apply(line.text()).inspect(|text| self.effects.send_to_client(text));
        }
    }

    fn judge(&mut self, text: &str, now: Instant) -> Fate {
        let message = match Message::parse(text) {
            Ok(message) => message,
            Err(flaw) => {
                self.refuse_from_server(text, &flaw, now);
                return Fate::Drop;
            }
        };
        match &message.body {
            Body::Request { id, method, .. } => self.server_request(text, id, method),
            Body::Notification { method, params } => self.server_notification(&message, method, params),
            Body::Error { id: None, .. } => self.cleaned(text, None, None),
            Body::Result { id, .. } | Body::Error { id: Some(id), .. } => self.reply(&message, id, now),
        }
    }

    fn refuse_from_server(&mut self, text: &str, flaw: &Flaw, now: Instant) {
        let reason = format!("a message of the server is refused: {}", flaw.reason());
        match flaw {
            Flaw::NotJson | Flaw::Foreign { .. } => {
                self.stray_output.push(text.as_bytes(), &mut self.effects.log);
                return self.stray_output.push(b"\n", &mut self.effects.log);
            }
            Flaw::BadReply { id: Some(id), .. } => {
                if let Some(kind) = self.own_listing(id) {
                    self.continue_listing(kind, Err(flaw.reason()), now);
                } else if let Some(pending) = self.take_forwarded(id) {
                    self.fail(id, pending, Code::Malformed, &reason, now);
                }
            }
            Flaw::BadRequest { id: Some(_), .. } => self.effects.send_to_server(&flaw.reply()),
            Flaw::BadRequest { id: None, .. } | Flaw::BadReply { id: None, .. } => {}
        }
        self.refuse_once(&reason);
    }

    /// A server could otherwise push older records out of the audit log by repeating itself.
    fn refuse_once(&mut self, reason: &str) {
        if self.warn_of_event(reason) {
            self.record_refusal(reason);
        }
    }

    fn server_request(&mut self, text: &str, id: &Id, method: &str) -> Fate {
        let (code, reason) = if method == protocol::SAMPLE && self.settings.refuse_sampling {
            self.refuse_once(NO_SAMPLING);
            (Code::Refused, NO_SAMPLING)
        } else if self.has_client_left {
            (Code::Unavailable, "the client has left")
        } else {
            if self.asked.len() < MAX_REMEMBERED && id.as_json().len() <= MAX_REMEMBERED_BYTES {
                self.asked.insert(id.clone());
            }
            return self.cleaned(text, None, None);
        };
        self.effects.send_to_server(&write::error(Some(id), code, reason));
        Fate::Drop
    }

    fn server_notification(&mut self, message: &Message<'_>, method: &str, params: &Object<'_>) -> Fate {
        let mut edited = None;
        match method {
            "notifications/tools/list_changed" => self.tools.changed(),
            "notifications/prompts/list_changed" => self.prompts.changed(),
            _ if self.asks_for_sampling(params) || (method == protocol::SAMPLE && self.settings.refuse_sampling) => {
                self.refuse_once(NO_SAMPLING);
                return Fate::Drop;
            }
            "notifications/tasks" => {
                let params = self.judge_task(params, self.tool_of_task(params).as_deref());
                edited = params.map(|params| message.envelope.clone().with("params", &params).to_string());
            }
            _ => {}
        }
        self.cleaned(message.text, edited, None)
    }

    fn reply(&mut self, message: &Message<'_>, id: &Id, now: Instant) -> Fate {
        if let Some(kind) = self.own_listing(id) {
            match &message.body {
                Body::Result { result, .. } => self.continue_listing(kind, Ok(result), now),
                _ => self.continue_listing(
                    kind,
                    Err(&message.envelope.object("error").string("message").unwrap_or_default()),
                    now,
                ),
            }
            return Fate::Drop;
        }
        // A client may match ids more loosely than the guard does, so a reply that it cannot place goes no further.
        let Some(pending) = self.take_forwarded(id) else {
            self.warn("a reply of the server is dropped: it answers no open request");
            return Fate::Drop;
        };
        let (edited, outcome) = match &message.body {
            Body::Result { result, .. } if self.asks_for_sampling(result) => {
                self.refuse_once(NO_SAMPLING);
                (Some(write::error(Some(id), Code::Refused, NO_SAMPLING)), Outcome::Error)
            }
            Body::Result { result, .. } => {
                let (result, outcome) = self.judge_result(result, &pending.purpose);
                (result.map(|result| message.envelope.clone().with("result", &result).to_string()), outcome)
            }
            _ => (self.explain_error(&message.envelope, &pending.purpose), Outcome::Error),
        };
        let signed = match pending.purpose {
            _ if !self.settings.is_on(GuardSwitch::Pins) => None,
            Purpose::List { kind, .. } => Some(kind.key()),
            Purpose::Handshake => Some(Kind::Instructions.key()),
            _ => None,
        };
        self.record_call(pending, outcome, message.text.len(), now);
        self.cleaned(message.text, edited, signed)
    }

    fn take_forwarded(&mut self, id: &Id) -> Option<OpenRequest> {
        self.pending.get(id).filter(|pending| !pending.is_held)?;
        self.pending.remove(id)
    }

    /// The result for the client, if that is not the server's own.
    fn judge_result(&mut self, result: &Object<'_>, purpose: &Purpose) -> (Option<String>, Outcome) {
        let edited = match purpose {
            Purpose::Call { tool, .. } => return self.judge_call(result, tool.as_ref()),
            Purpose::Task { tool, wants_payload: true } => self.judge_output(result, tool.as_deref()).0,
            Purpose::Task { tool, wants_payload: false } => self.judge_task(result, tool.as_deref()),
            Purpose::Handshake => self.judge_handshake(result),
            Purpose::List { kind, is_first_page, epoch } => {
                let list = self.judge_page(*kind, result, *is_first_page, *epoch);
                list.map(|list| result.clone().with(kind.key(), &list).to_string())
            }
            Purpose::ReadResource => self.cut_resource(result),
            Purpose::Subscription | Purpose::Other => None,
        };
        (edited, Outcome::Ok)
    }

    fn judge_handshake(&mut self, result: &Object<'_>) -> Option<String> {
        // In the answer to `server/discover` it would bind no client.
        if let Some(revision) = result.string("protocolVersion").filter(|_| result.get("supportedVersions").is_none()) {
            self.revision = revision.into_owned();
        }
        let key = Kind::Instructions.key();
        let json = result.present(key).filter(|json| *json != "\"\"")?;
        match self.admit(Kind::Instructions, json, &to_value(json).unwrap_or_default()) {
            Some(shown) => (shown != json).then(|| result.clone().with(key, &shown).to_string()),
            None => Some(result.clone().without(key).to_string()),
        }
    }

    /// Adds the denied connections to the error of a request that may have needed them.
    fn explain_error(&mut self, envelope: &Object<'_>, purpose: &Purpose) -> Option<String> {
        let may_connect = matches!(purpose, Purpose::Call { .. } | Purpose::Task { .. } | Purpose::ReadResource);
        let denials = may_connect.then(|| self.take_denials())??;
        let error = envelope.object("error");
        let message = quote(&format!("{} (sealcask: {denials})", error.string("message").unwrap_or_default()));
        Some(envelope.clone().with("error", &error.with("message", &message).to_string()).to_string())
    }

    /// Since 2026-07-28 a server asks for sampling inside a result.
    fn asks_for_sampling(&self, holder: &Object<'_>) -> bool {
        let is_sampling = |json| {
            Object::parse(json)
                .and_then(|request| request.string("method"))
                .is_some_and(|method| method == protocol::SAMPLE)
        };
        self.settings.refuse_sampling && holder.object("inputRequests").members().any(|(_, json)| is_sampling(json))
    }

    fn cleaned(&self, original: &str, edited: Option<String>, signed: Option<&str>) -> Fate {
        match self.cleaner.message(edited.as_deref().unwrap_or(original), signed) {
            Cow::Owned(cleaned) => Fate::Replace(cleaned),
            Cow::Borrowed(_) => edited.map_or(Fate::Pass, Fate::Replace),
        }
    }
}
