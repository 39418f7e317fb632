//! Deciding whether a call may go to its server. The model is not the router.

use sealcask_guard::Route;
use sealcask_guard::wire::write::Code;
use sealcask_guard::wire::{Id, Object, protocol};

use super::{Gateway, ITSELF, SEPARATOR};
use crate::mcp::Era;
use crate::mcp::questions::{Asking, Call, Question, choice, form};
use crate::{AuditEvent, Decision};

const CHOICE: &str = "decision";
const YES: &str = "allow";
const SHOWN_ARGUMENT_BYTES: usize = 600;

/// Where a call stands with the user.
enum Consent<'a> {
    NotAsked,
    /// For these routes. Another server may have been heard from since the question.
    Given(&'a [Route]),
    Withheld,
}

impl<'a> Consent<'a> {
    fn of(answer: &Object<'_>, routes: &'a [Route]) -> Self {
        if choice(answer, CHOICE).as_deref() == Some(YES) { Self::Given(routes) } else { Self::Withheld }
    }
}

impl Gateway {
    pub(super) fn call(&mut self, id: &Id, params: &Object<'_>) {
        let mut call = Call::new(id, params);
        match self.questions.redeem(&mut call) {
            Some((routes, answer)) => {
                self.route(call, Consent::of(&Object::parse(&answer).unwrap_or_default(), &routes))
            }
            None => self.route(call, Consent::NotAsked),
        }
    }

    /// Takes the client's reply to a question.
    pub(super) fn answered(&mut self, id: &Id, answer: &Object<'_>) {
        if let Some(Question { call, subject }) = self.questions.answered(id) {
            self.route(call, Consent::of(answer, &subject));
        }
    }

    /// The client has closed its input, so it will answer no question.
    pub(super) fn give_up_asking(&mut self) {
        while let Some(Question { call, .. }) = self.questions.give_up() {
            self.route(call, Consent::Withheld);
        }
    }

    fn route(&mut self, call: Call, consent: Consent<'_>) {
        let name = call.params().string("name").unwrap_or_default().into_owned();
        let (server, tool) = name.split_once(SEPARATOR).unwrap_or_default();
        let member = self.members.iter().position(|member| member.name.as_str() == server);
        let Some(member) = member.filter(|member| self.members[*member].tools.contains_key(tool)) else {
            let why = member.and_then(|member| self.members[member].left_out.get(tool));
            let why = why.map(|why| format!(": {why}")).unwrap_or_default();
            let reason = format!("the gateway has no tool `{}`{why}", sealcask_manifests::text::one_line(&name));
            self.front.error(&call.id, Code::InvalidParams, &reason);
            return self.audit.record(if member.is_some() { server } else { ITSELF }, &AuditEvent::refusal(reason));
        };
        let server = self.members[member].name.clone();
        if let Some(limit) = self.max_calls.filter(|limit| self.calls >= *limit) {
            let reason = format!("the gateway has reached its limit of max_calls = {limit} for this session");
            self.front.error(&call.id, Code::Refused, &reason);
            return self.audit.record(server.as_str(), &AuditEvent::refusal(reason));
        }
        let missing = self.router.missing(&server, tool);
        let decision = match consent {
            _ if missing.is_empty() => Decision::Allowed,
            Consent::Given(routes) if missing.iter().all(|route| routes.contains(route)) => Decision::Approved,
            Consent::Given(_) | Consent::NotAsked if self.questions.can_ask(&call) => Decision::Asked,
            _ => Decision::Refused,
        };
        let routes: Vec<String> = missing.iter().map(Route::to_string).collect();
        let sources = self.router.sources(&server).map(ToString::to_string).collect();
        let record = AuditEvent::Route { tool: tool.to_owned(), sources, missing: routes.clone(), decision };
        self.audit.record(server.as_str(), &record);
        match decision {
            Decision::Allowed | Decision::Approved => {
                self.calls += 1;
                let revision = if call.era == Era::Stateless { protocol::STATELESS_REVISION } else { self.revision };
                self.members[member].call(&call, tool, revision, &mut self.front);
            }
            Decision::Asked => {
                let form = form(&wording(&name, &routes, &call), CHOICE, "Allow this call?", &["deny", YES]);
                match self.questions.ask(Question { call, subject: missing }, protocol::ELICIT, &form) {
                    Asking::Request(request) => self.front.send(&request),
                    Asking::Reply(id, reply) => self.front.close(&id, Some(reply)),
                }
            }
            Decision::Refused => {
                let declined =
                    if matches!(consent, Consent::Withheld) { ", and the user did not allow it" } else { "" };
                let reason = format!(
                    "the call to `{name}` is refused: results of another server have reached the client, \
                     the gateway has no route `{}`{declined}; the user can add what is missing to `routes` in the gateway's file",
                    routes.join("` and no route `"),
                );
                self.front.error(&call.id, Code::Refused, &reason);
                self.audit.record(server.as_str(), &AuditEvent::refusal(reason));
            }
        }
    }
}

fn wording(tool: &str, routes: &[String], call: &Call) -> String {
    let arguments = call.params().present("arguments").unwrap_or("{}");
    let (shown, rest) = arguments.split_at(arguments.floor_char_boundary(SHOWN_ARGUMENT_BYTES));
    let rest = if rest.is_empty() { String::new() } else { format!(" … and {} more bytes", rest.len()) };
    format!(
        "Allow this one call of {tool}? The model has read results of another server, which may have steered it, and \
         the gateway has no route {}. Arguments: {shown}{rest}",
        routes.join(" and no route "),
    )
}
