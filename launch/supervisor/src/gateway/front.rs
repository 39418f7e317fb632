//! The gateway as a server: what it says to its client.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use sealcask_guard::wire::write::{self, Code};
use sealcask_guard::wire::{Body, Flaw, Frame, Id, Line, Message, Object, protocol};
use serde_json::{Value, json};

use super::resources::LISTS;
use super::{Gateway, revisions};
use crate::AuditEvent;
use crate::mcp::preview::in_stateless_form;
use crate::mcp::questions::Call;

/// The key by which a subscription asks for each, and its method.
const CHANGES: [(&str, &str); 3] = [
    ("toolsListChanged", protocol::TOOLS_CHANGED),
    ("promptsListChanged", "notifications/prompts/list_changed"),
    ("resourcesListChanged", "notifications/resources/list_changed"),
];

/// The lines for the client, and the requests that are still owed one.
#[derive(Default)]
pub(super) struct Front {
    lines: String,
    open: BTreeSet<Id>,
    batches: Vec<Batch>,
    /// The gateway's own requests to its members, each with its reply once that has come.
    own: BTreeMap<Id, Option<String>>,
    own_requests: u64,
}

/// A batch is answered as one, once all its requests are.
struct Batch {
    open: BTreeSet<Id>,
    replies: Vec<String>,
}

impl Front {
    pub(super) fn take_lines(&mut self) -> String {
        std::mem::take(&mut self.lines)
    }

    /// An id whose reply is kept for [`Self::take_own_reply`]. The client cannot use it meanwhile.
    pub(super) fn own_id(&mut self) -> Id {
        loop {
            self.own_requests += 1;
            let id = Id::from(format!("sealcask-list-{}", self.own_requests).as_str());
            if self.open.insert(id.clone()) {
                self.own.insert(id.clone(), None);
                return id;
            }
        }
    }

    pub(super) fn has_own_replies(&self) -> bool {
        self.own.values().any(Option::is_some)
    }

    pub(super) fn take_own_reply(&mut self, id: &Id) -> Option<String> {
        let reply = self.own.get_mut(id)?.take()?;
        self.forget_own(id);
        Some(reply)
    }

    pub(super) fn forget_own(&mut self, id: &Id) {
        self.own.remove(id);
        self.open.remove(id);
    }

    /// Sends a message that is no reply.
    pub(super) fn send(&mut self, message: &str) {
        self.lines.extend([message, "\n"]);
    }

    pub(super) fn result(&mut self, id: &Id, result: impl Display) {
        self.close(id, Some(write::result(id, result)));
    }

    pub(super) fn error(&mut self, id: &Id, code: Code, reason: impl Display) {
        self.close(id, Some(write::error(Some(id), code, reason)));
    }

    /// Ends a request. One that was cancelled has no reply.
    pub(super) fn close(&mut self, id: &Id, reply: Option<String>) {
        if let Some(kept) = self.own.get_mut(id) {
            return *kept = reply;
        }
        self.open.remove(id);
        let Some(index) = self.batches.iter_mut().position(|batch| batch.open.remove(id)) else {
            return reply.iter().for_each(|reply| self.send(reply));
        };
        self.batches[index].replies.extend(reply);
        if self.batches[index].open.is_empty() {
            let replies = self.batches.swap_remove(index).replies;
            if !replies.is_empty() {
                self.send(&write::array(&replies));
            }
        }
    }
}

impl Gateway {
    pub(super) fn client_sent(&mut self, frame: Frame<'_>) {
        let Frame::Line(bytes) = frame else { return self.refuse(&Flaw::too_long()) };
        let line = Line::new(bytes);
        let batch = line.batch();
        let texts =
            batch.clone().unwrap_or_else(|| vec![line.text()]).into_iter().filter(|text| !text.trim().is_empty());
        let (mut messages, mut opened) = (Vec::new(), BTreeSet::new());
        for parsed in texts.map(Message::parse) {
            match parsed.map(|message| message.body) {
                Ok(Body::Request { id, .. }) if self.front.open.contains(&id) => self.refuse(&Flaw::id_in_use(id)),
                Ok(body) => {
                    if let Body::Request { id, .. } = &body {
                        self.front.open.insert(id.clone());
                        opened.insert(id.clone());
                    }
                    messages.push(body);
                }
                Err(flaw) => self.refuse(&flaw),
            }
        }
        if batch.is_some() && !opened.is_empty() {
            self.front.batches.push(Batch { open: opened, replies: Vec::new() });
        }
        messages.into_iter().for_each(|body| self.take(body));
    }

    fn refuse(&mut self, flaw: &Flaw) {
        self.front.send(&flaw.reply());
        self.record(None, &AuditEvent::refusal(format!("a message of the client is refused: {}", flaw.reason())));
    }

    fn take(&mut self, body: Body<'_>) {
        match body {
            Body::Request { id, method, params } => self.request(&id, &method, &params),
            Body::Notification { method, params } if method == protocol::CANCELLED => {
                if let Some(id) = params.get("requestId").and_then(Id::parse) {
                    self.questions.withdraw(&id).inspect(|notice| self.front.send(notice));
                    self.workers().for_each(|worker| worker.cancel(&id));
                    self.cancel_listings(&id);
                    self.subscriptions.retain(|(other, _)| *other != id);
                    self.front.close(&id, None);
                }
            }
            Body::Result { id, result } => self.answered(&id, &result),
            Body::Error { id: Some(id), .. } => self.answered(&id, &Object::default()),
            Body::Notification { .. } | Body::Error { id: None, .. } => {}
        }
    }

    fn request(&mut self, id: &Id, method: &str, params: &Object<'_>) {
        let revision = params.object("_meta").string(protocol::META_REVISION);
        if let Some(requested) = revision.as_ref().filter(|revision| *revision != protocol::STATELESS_REVISION) {
            let data = json!({"requested": requested, "supported": [protocol::STATELESS_REVISION]});
            return self.front.close(
                id,
                Some(write::error_with(id, Code::UnsupportedRevision, "unsupported protocol version", &data)),
            );
        }
        if let Some(list) = LISTS.iter().find(|list| list.method == method) {
            return self.list(list, Call::new(id, params));
        }
        let result = match method {
            protocol::CALL_TOOL => return self.call(protocol::CALL_TOOL, Call::new(id, params)),
            protocol::GET_PROMPT => return self.call(protocol::GET_PROMPT, Call::new(id, params)),
            protocol::READ_RESOURCE => return self.read(Call::new(id, params)),
            protocol::INITIALIZE => return self.initialize(id, params),
            protocol::LISTEN => return self.acknowledge(id, &params.object("notifications")),
            protocol::DISCOVER => self.description("supportedVersions", json!([protocol::STATELESS_REVISION])),
            "tools/list" => {
                let revision = revision.as_deref().unwrap_or(self.revision);
                json!({"tools": Vec::from_iter(self.tools().map(|tool| revisions::tool(tool.clone(), revision)))})
            }
            "prompts/list" => {
                let members = self.members.iter().filter(|member| member.refusal.is_none());
                json!({"prompts": Vec::from_iter(members.flat_map(|member| member.prompts.values()))})
            }
            "ping" => json!({}),
            _ => {
                return self.front.error(
                    id,
                    Code::MethodNotFound,
                    "the gateway serves only tools, prompts and resources",
                );
            }
        };
        self.reply(id, result, revision.is_some() || method == protocol::DISCOVER);
    }

    /// For a result of the gateway's own.
    pub(super) fn reply(&mut self, id: &Id, mut result: Value, is_stateless: bool) {
        if is_stateless {
            in_stateless_form(&mut result, &identity());
        }
        self.front.result(id, result);
    }

    fn initialize(&mut self, id: &Id, params: &Object<'_>) {
        self.is_greeted = true;
        self.questions.client_declared(&params.object("capabilities"));
        let wanted = params.string("protocolVersion").unwrap_or_default();
        let known = protocol::HANDSHAKE_REVISIONS.into_iter().find(|known| *known == wanted);
        self.revision = known.unwrap_or(protocol::LAST_HANDSHAKE_REVISION);
        let mut result = self.description("protocolVersion", json!(self.revision));
        result["serverInfo"] = identity();
        self.front.result(id, result);
    }

    fn description(&self, revision_key: &str, revision: Value) -> Value {
        let mut result = json!({revision_key: revision});
        for (kind, _) in
            ["tools", "prompts", "resources"].into_iter().zip(self.offers()).filter(|(_, is_offered)| *is_offered)
        {
            result["capabilities"][kind] = json!({"listChanged": true});
        }
        let instructions: Vec<&str> = self.members.iter().filter_map(|member| member.instructions.as_deref()).collect();
        if !instructions.is_empty() {
            result["instructions"] = json!(instructions.join("\n\n"));
        }
        result
    }

    /// Whether it has tools, prompts and resources, in the order of [`CHANGES`].
    fn offers(&self) -> [bool; 3] {
        [true, self.members.iter().any(|it| !it.prompts.is_empty()), self.members.iter().any(|it| it.has_resources)]
    }

    fn acknowledge(&mut self, id: &Id, wanted: &Object<'_>) {
        let honoured = Vec::from_iter(CHANGES.into_iter().filter(|(key, _)| wanted.get(key) == Some("true")));
        let filter = honoured.iter().fold(Object::default(), |filter, (key, _)| filter.with(key, "true")).to_string();
        let meta = of_subscription(id);
        let params = Object::default().with("notifications", &filter).with("_meta", &meta);
        self.front.send(&write::notification("notifications/subscriptions/acknowledged", params));
        self.subscriptions.push((id.clone(), honoured.into_iter().map(|(_, method)| method).collect()));
    }

    /// Only a change of the policy is told. A member's own notices would be words that no route governs.
    pub(super) fn tell_of_changed_lists(&mut self) {
        for ((_, method), _) in CHANGES.into_iter().zip(self.offers()).filter(|(_, is_offered)| *is_offered) {
            if self.is_greeted {
                self.front.send(&write::notification(method, "{}"));
            }
            for (id, _) in self.subscriptions.iter().filter(|(_, wanted)| wanted.contains(&method)) {
                self.front.send(&write::notification(method, Object::default().with("_meta", &of_subscription(id))));
            }
        }
    }
}

fn of_subscription(id: &Id) -> String {
    Object::default().with(protocol::META_SUBSCRIPTION, id.as_json()).to_string()
}

fn identity() -> Value {
    json!({"name": "sealcask-gateway", "version": env!("CARGO_PKG_VERSION")})
}
