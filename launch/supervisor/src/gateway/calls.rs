//! Deciding whether a call may go to its server. The model is not the router.

use sealcask_guard::Route;
use sealcask_guard::wire::write::Code;
use sealcask_guard::wire::{Id, Object, protocol};

use super::consent::{Question, is_yes};
use super::{Gateway, ITSELF, SEPARATOR};
use crate::mcp::Era;
use crate::{AuditEvent, Decision};

/// A call of the client, to a tool that the gateway lists.
pub(super) struct Call {
    pub(super) id: Id,
    /// The index of its server.
    pub(super) member: usize,
    /// The server's own name for the tool.
    pub(super) tool: String,
    /// The JSON of its parameters.
    pub(super) params: String,
    pub(super) era: Era,
}

/// Where a call stands with the user.
enum Consent<'a> {
    NotAsked,
    /// For these routes. Another server may have been heard from since the question.
    Given(&'a [Route]),
    Withheld,
}

impl Gateway {
    pub(super) fn call(&mut self, id: &Id, params: &Object<'_>) {
        let name = params.string("name").unwrap_or_default();
        let (server, tool) = name.split_once(SEPARATOR).unwrap_or_default();
        let member = self.members.iter().position(|member| member.name().as_str() == server);
        let Some(member) = member.filter(|member| self.members[*member].has_tool(tool)) else {
            let reason = format!("the gateway has no tool `{}`", sealcask_manifests::text::one_line(&name));
            self.front.error(id, Code::InvalidParams, &reason);
            return self.audit.record(if member.is_some() { server } else { ITSELF }, &AuditEvent::refusal(reason));
        };
        let is_stateless = params.object("_meta").get(protocol::META_REVISION).is_some();
        let era = if is_stateless { Era::Stateless } else { Era::Handshake };
        let mut call = Call { id: id.clone(), member, tool: tool.to_owned(), params: params.to_string(), era };
        match self.consents.redeem(&mut call) {
            Some((routes, true)) => self.route(call, Consent::Given(&routes)),
            Some((_, false)) => self.route(call, Consent::Withheld),
            None => self.route(call, Consent::NotAsked),
        }
    }

    /// Takes the client's reply to a question.
    pub(super) fn answered(&mut self, id: &Id, answer: &Object<'_>) {
        if let Some(Question { call, missing }) = self.consents.take_question(id) {
            self.route(call, if is_yes(answer) { Consent::Given(&missing) } else { Consent::Withheld });
        }
    }

    /// The client has closed its input, so it will answer no question.
    pub(super) fn give_up_asking(&mut self) {
        for Question { call, .. } in self.consents.take_questions() {
            self.route(call, Consent::Withheld);
        }
    }

    fn route(&mut self, call: Call, consent: Consent<'_>) {
        let server = self.members[call.member].name().clone();
        if let Some(limit) = self.max_calls.filter(|limit| self.calls >= *limit) {
            let reason = format!("the gateway has reached its limit of max_calls = {limit} for this session");
            self.front.error(&call.id, Code::Refused, &reason);
            return self.audit.record(server.as_str(), &AuditEvent::refusal(reason));
        }
        let missing = self.router.missing(&server, &call.tool);
        let decision = match consent {
            _ if missing.is_empty() => Decision::Allowed,
            Consent::Given(routes) if missing.iter().all(|route| routes.contains(route)) => Decision::Approved,
            Consent::Given(_) | Consent::NotAsked if self.consents.can_ask(&call) => Decision::Asked,
            _ => Decision::Refused,
        };
        let routes: Vec<String> = missing.iter().map(Route::to_string).collect();
        let sources = self.router.sources(&server).map(ToString::to_string).collect();
        let record = AuditEvent::Route { tool: call.tool.clone(), sources, missing: routes.clone(), decision };
        self.audit.record(server.as_str(), &record);
        match decision {
            Decision::Allowed | Decision::Approved => {
                self.calls += 1;
                self.members[call.member].call(call, &mut self.front);
            }
            Decision::Asked => self.consents.ask(Question { call, missing }, &server, &mut self.front),
            Decision::Refused => {
                let declined =
                    if matches!(consent, Consent::Withheld) { ", and the user did not allow it" } else { "" };
                let reason = format!(
                    "the call to `{server}{SEPARATOR}{}` is refused: results of another server have reached the client, \
                     the gateway has no route `{}`{declined}; the user can add what is missing to `routes` in the gateway's file",
                    call.tool,
                    routes.join("` and no route `"),
                );
                self.front.error(&call.id, Code::Refused, &reason);
                self.audit.record(server.as_str(), &AuditEvent::refusal(reason));
            }
        }
    }
}
