//! Deciding whether a call may go to its server. The model is not the router.

use sealcask_guard::wire::write::Code;
use sealcask_guard::wire::{Id, Object, protocol};
use sealcask_guard::{Route, missing_routes};
use sealcask_manifests::text::one_line;

use super::worker::Request;
use super::{Gateway, SEPARATOR};
use crate::mcp::Era;
use crate::mcp::questions::{Asking, Call, Question, choice, form};
use crate::{AuditEvent, Decision};

const CHOICE: &str = "decision";
const YES: &str = "allow";
const SHOWN_ARGUMENT_BYTES: usize = 600;

/// What a question is about.
pub(super) struct Need {
    method: &'static str,
    /// Those that the call lacks.
    routes: Vec<Route>,
}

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
    /// `method` uses a tool, a prompt or a resource.
    pub(super) fn call(&mut self, method: &'static str, mut call: Call) {
        match self.questions.redeem(&mut call).filter(|(need, _)| need.method == method) {
            Some((need, answer)) => {
                self.route(method, call, Consent::of(&Object::parse(&answer).unwrap_or_default(), &need.routes))
            }
            None => self.route(method, call, Consent::NotAsked),
        }
    }

    /// Takes the client's reply to a question.
    pub(super) fn answered(&mut self, id: &Id, answer: &Object<'_>) {
        if let Some(Question { call, subject }) = self.questions.answered(id) {
            self.route(subject.method, call, Consent::of(answer, &subject.routes));
        }
    }

    /// The client has closed its input, so it will answer no question.
    pub(super) fn give_up_asking(&mut self) {
        while let Some(Question { call, subject }) = self.questions.give_up() {
            self.route(subject.method, call, Consent::Withheld);
        }
    }

    /// The member that has what is called `name`, and its own name for that. The error has as much as is known.
    fn find<'a>(&self, method: &str, name: &'a str) -> Result<(usize, &'a str), (Option<usize>, String)> {
        if method == protocol::READ_RESOURCE {
            return self.owner_of(name).map_err(|reason| (None, reason));
        }
        let (server, own) = name.split_once(SEPARATOR).unwrap_or_default();
        let index = self.members.iter().position(|member| member.name.as_str() == server);
        let (member, is_tool) = (index.map(|index| &self.members[index]), method == protocol::CALL_TOOL);
        let has_it = member.is_some_and(|it| if is_tool { &it.tools } else { &it.prompts }.contains_key(own));
        index.filter(|_| has_it).map(|index| (index, own)).ok_or_else(|| {
            let why = member
                .filter(|_| is_tool)
                .and_then(|it| it.left_out.get(own))
                .map(|why| format!(": {why}"))
                .unwrap_or_default();
            (index, format!("the gateway has no {} `{}`{why}", if is_tool { "tool" } else { "prompt" }, one_line(name)))
        })
    }

    fn turn_down(&mut self, member: Option<usize>, id: &Id, code: Code, reason: String) {
        self.front.error(id, code, &reason);
        self.record(member, &AuditEvent::refusal(reason));
    }

    fn route(&mut self, method: &'static str, call: Call, consent: Consent<'_>) {
        let key = if method == protocol::READ_RESOURCE { "uri" } else { "name" };
        let name = call.params().string(key).unwrap_or_default().into_owned();
        let (member, tool) = match self.find(method, &name) {
            Ok(found) => found,
            Err((member, reason)) => return self.turn_down(member, &call.id, Code::InvalidParams, reason),
        };
        if let Some(refusal) = &self.members[member].refusal {
            return self.turn_down(Some(member), &call.id, Code::Refused, refusal.summary());
        }
        let server = self.members[member].name.clone();
        if let Some(limit) = self.max_calls.filter(|limit| self.calls >= *limit) {
            let reason = format!("the gateway has reached its limit of max_calls = {limit} for this session");
            return self.turn_down(Some(member), &call.id, Code::Refused, reason);
        }
        // What was heard stays in the model's context, so nothing is ever forgotten.
        let sources = Vec::from_iter(self.caller.memory().all().into_iter().filter(|source| *source != server));
        let is_read = method == protocol::READ_RESOURCE;
        let missing = missing_routes(&self.routes, &sources, &server, tool, is_read);
        let decision = match consent {
            _ if missing.is_empty() => Decision::Allowed,
            Consent::Given(routes) if missing.iter().all(|route| routes.contains(route)) => Decision::Approved,
            Consent::Given(_) | Consent::NotAsked if self.questions.can_ask(&call) => Decision::Asked,
            _ => Decision::Refused,
        };
        let routes: Vec<String> = missing.iter().map(Route::to_string).collect();
        let sources = sources.iter().map(ToString::to_string).collect();
        // An address is the model's own words, which the log does not keep.
        let unsaid = |text: &str| {
            if is_read { text.strip_suffix(tool).unwrap_or(text).to_owned() + method } else { text.to_owned() }
        };
        let recorded = routes.iter().map(|route| unsaid(route)).collect();
        self.record(Some(member), &AuditEvent::Route { tool: unsaid(tool), sources, missing: recorded, decision });
        match decision {
            Decision::Allowed | Decision::Approved => {
                self.calls += 1;
                let revision = self.revision_of(&call);
                self.members[member]
                    .call(Request { call: &call, method, target: Some(tool), revision }, &mut self.front);
            }
            Decision::Asked => {
                let form = form(&wording(&name, &routes, &call), CHOICE, "Allow this call?", &["deny", YES]);
                match self.questions.ask(
                    Question { call, subject: Need { method, routes: missing } },
                    protocol::ELICIT,
                    &form,
                ) {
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
                self.record(
                    Some(member),
                    &AuditEvent::refusal(if is_read { "a resource has no route".to_owned() } else { reason }),
                );
            }
        }
    }

    pub(super) fn revision_of(&self, call: &Call) -> &'static str {
        if call.era == Era::Stateless { protocol::STATELESS_REVISION } else { self.revision }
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
