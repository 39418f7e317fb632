//! What the server sends: deciding what may reach the client, and cleaning it.

use std::borrow::Cow;
use std::time::Instant;

use sealcask_manifests::GuardSwitch;

use super::results::{Draft, Output};
use super::{
    Ending, Event, Fate, Guard, MAX_REMEMBERED, MAX_REMEMBERED_BYTES, OpenRequest, Outcome, Purpose, questions,
    reassemble,
};
use crate::wire::write::{self, Code};
use crate::wire::{Body, Flaw, Frame, Id, Line, Message, Object, protocol, to_value};
use crate::{Changes, Kind, apps};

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
            Body::Notification { method, params } => self.server_notification(text, method, params, now),
            Body::Error { id: None, .. } => self.finish(text, Draft::default(), None),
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
            return self.finish(text, Draft::default(), None);
        };
        self.effects.send_to_server(&write::error(Some(id), code, reason));
        Fate::Drop
    }

    fn server_notification(&mut self, text: &str, method: &str, params: &Object<'_>, now: Instant) -> Fate {
        self.note_task(params);
        match method {
            protocol::TOOLS_CHANGED => self.tools.changed(),
            "notifications/prompts/list_changed" => self.prompts.changed(),
            _ if self.asks_for_sampling(params) || (method == protocol::SAMPLE && self.settings.refuse_sampling) => {
                self.refuse_once(NO_SAMPLING);
                return Fate::Drop;
            }
            protocol::CANCELLED => drop(params.get("requestId").and_then(Id::parse).map(|id| self.asked.remove(&id))),
            protocol::PROGRESS | "notifications/tasks/status" => self.renew(params, now),
            "notifications/tasks" if params.present("result").is_some() => {
                let tool = self.task(params).and_then(|task| task.tool.clone());
                let (draft, _) = self.judge_output(text, (&["params", "result"], &params.object("result")), tool);
                // Nobody asked for this message, so it is recorded only once for each task.
                let is_news = self.task(params).is_some_and(|task| !std::mem::replace(&mut task.was_pushed, true));
                return self.finish(text, draft, is_news.then_some(method));
            }
            _ => {}
        }
        self.finish(text, Draft::default(), None)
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
            if !self.take_late_reply(id, &message.body) {
                self.warn("a reply of the server is dropped: it answers no open request");
            }
            return Fate::Drop;
        };
        let edited = |edited| (Draft { edited, ..Draft::default() }, Outcome::Error);
        let (draft, outcome) = match &message.body {
            Body::Result { result, .. } if self.asks_for_sampling(result) => {
                self.refuse_once(NO_SAMPLING);
                edited(Some(write::error(Some(id), Code::Refused, NO_SAMPLING)))
            }
            Body::Result { result, .. } => self.judge_result(message, result, &pending),
            _ => edited(self.explain_error(&message.envelope, &pending.purpose)),
        };
        let fate = self.finish(message.text, draft, Some(&pending.subject));
        self.record_call(pending, outcome, message.text.len(), now);
        fate
    }

    fn take_forwarded(&mut self, id: &Id) -> Option<OpenRequest> {
        self.pending.get(id).filter(|pending| !pending.is_held)?;
        self.pending.remove(id)
    }

    fn judge_result(&mut self, message: &Message<'_>, result: &Object<'_>, request: &OpenRequest) -> (Draft, Outcome) {
        let has_pins = self.settings.is_on(GuardSwitch::Pins);
        let of_definitions = |kind: Kind, result: Option<String>| Draft {
            edited: result.map(|result| message.envelope.clone().with("result", &result).to_string()),
            signed: has_pins.then_some(kind.key()),
            output: None,
            is_no_markdown: true,
        };
        match &request.purpose {
            Purpose::Task { id, wants_payload: true, .. } => {
                self.task(&Object::default().with("taskId", id)).into_iter().for_each(|task| task.is_over = true);
            }
            _ => self.note_task(result),
        }
        let draft = match &request.purpose {
            Purpose::Call { tool, .. } if self.goes_on(result, request, tool.as_ref()) => {
                return (Draft::default(), Outcome::Continued);
            }
            Purpose::Call { tool, .. } | Purpose::Task { tool, wants_payload: true, .. } => {
                return self.judge_output(message.text, (&["result"], result), tool.clone());
            }
            // Since 2026-07-28 the state of a finished task holds its result.
            Purpose::Task { tool, .. } if result.present("result").is_some() => {
                self.judge_output(message.text, (&["result", "result"], &result.object("result")), tool.clone()).0
            }
            Purpose::Handshake => of_definitions(Kind::Instructions, self.judge_handshake(result)),
            Purpose::List { kind, is_first_page, epoch } => {
                let list = self.judge_page(*kind, result, *is_first_page, *epoch);
                of_definitions(*kind, list.map(|list| result.clone().with(kind.key(), &list).to_string()))
            }
            Purpose::ReadResource { is_app } => {
                Draft { output: Some(Output::Resource), is_no_markdown: *is_app, ..Draft::default() }
            }
            Purpose::Task { .. } | Purpose::Subscription | Purpose::Other => Draft::default(),
        };
        (draft, Outcome::Ok)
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
        let may_connect = matches!(purpose, Purpose::Call { .. } | Purpose::Task { .. } | Purpose::ReadResource { .. });
        let denials = may_connect.then(|| self.take_denials(Ending::Failed(envelope.get("error")?)))??;
        Some(envelope.clone().with("error", &write::with_remark(envelope.object("error"), denials)).to_string())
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

    /// The steps that every message takes, each once. What they change is recorded if the message has a `subject`.
    fn finish(
        &mut self,
        original: &str,
        Draft { mut edited, signed, output, is_no_markdown }: Draft,
        subject: Option<&str>,
    ) -> Fate {
        let mut step = |change: &mut dyn FnMut(&str) -> Option<String>| {
            change(edited.as_deref().unwrap_or(original)).map(|changed| edited = Some(changed)).is_some()
        };
        let owned = |text: Cow<'_, str>| if let Cow::Owned(text) = text { Some(text) } else { None };
        let mut changes = Changes::default();
        step(&mut |json| owned(apps::retain(json, |domain| self.allows_domain(domain))));
        step(&mut |json| owned(self.cleaner.message(json, signed, &mut changes)));
        step(&mut |json| questions::marked(json, self.settings.asker.as_ref()?));
        let mut disarm = |json: &str| {
            owned(self.cleaner.disarm((!is_no_markdown).then_some(json)?, &self.settings.network, &mut changes))
        };
        step(&mut disarm);
        let was_cut = step(&mut |json| self.cut(json, output.as_ref()?));
        // A cut can leave code without its end, and a note may quote the server.
        if step(&mut |json| self.explain_failure(json, output.as_ref()?)) || was_cut {
            step(&mut disarm);
        }
        if let Some(subject) = subject.filter(|_| was_cut || changes != Changes::default()) {
            let subject = self.cleaner.text(subject).into_owned();
            self.effects.events.push(Event::Alteration { subject, changes, was_cut });
        }
        edited.map_or(Fate::Pass, Fate::Replace)
    }

    fn allows_domain(&mut self, domain: &str) -> bool {
        if self.settings.is_observing {
            return true;
        }
        let why = match apps::destination(domain) {
            Some(wanted) if self.settings.network.iter().any(|rule| rule.covers(&wanted)) => {
                let definition = apps::definition(domain);
                return self.admit(Kind::Domain, &definition.to_string(), &definition).is_some();
            }
            Some(wanted) => format!("the server may not reach it; `--net {wanted}` would allow it"),
            None => "it is not one host that could be granted".to_owned(),
        };
        self.refuse_once(&format!("app domain `{domain}` is withheld: {why}"));
        false
    }
}
