//! Seeing that a call finds what it needs. The usher holds each one until the server has the rights that are due, asks
//! the user for those that it lacks, and has the server started again where that takes a new jail.

mod asking;
mod changes;
mod pages;
mod replies;
mod roots;
mod standing;

use std::collections::VecDeque;
use std::time::Instant;

use sealcask_access::{Right, named_paths};
use sealcask_guard::wire::{Body, Frame, Id, Line, Message, Object, edit, protocol, write};
use sealcask_manifests::Result;

use self::asking::{Consents, Subject};
use self::changes::Changes;
use self::pages::Pages;
use self::replies::{Open, ReplyTo};
use self::roots::Roots;
use self::standing::Standing;
use super::Running;
use crate::Plan;
use crate::launch::{Lack, ToolUse};
use crate::mcp::questions::{Call, Questions};

const CALLS: [&str; 3] = [protocol::CALL_TOOL, protocol::READ_RESOURCE, protocol::GET_PROMPT];
const QUESTIONS: &str = "sealcask-access";
const MAX_NOTED_PATHS: usize = 5;

pub(super) struct Usher {
    held: VecDeque<Held>,
    /// The calls that the server has, oldest first.
    open: Vec<Open>,
    questions: Questions<Subject>,
    /// Answers that wait for a server, which knows where to record them.
    answers: Vec<(Subject, String)>,
    consents: Consents,
    roots: Roots,
    pages: Pages,
    standing: Standing,
    changes: Changes,
    has_client_left: bool,
    to_client: String,
}

/// A line with calls in it.
struct Held {
    line: String,
    /// What it was asked about and goes without.
    passed_over: Vec<Right>,
}

enum Step {
    Done,
    Wait,
    Restart,
}

impl Default for Usher {
    fn default() -> Self {
        Self {
            held: VecDeque::new(),
            open: Vec::new(),
            questions: Questions::new(QUESTIONS),
            answers: Vec::new(),
            consents: Consents::default(),
            roots: Roots::default(),
            pages: Pages::default(),
            standing: Standing::default(),
            changes: Changes::default(),
            has_client_left: false,
            to_client: String::new(),
        }
    }
}

impl Usher {
    /// The rights that end with this session.
    pub(super) fn passing(&self) -> Vec<Right> {
        self.consents.once.iter().cloned().chain(self.roots.rights.iter().cloned()).collect()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held.iter().map(|held| held.line.len()).sum()
    }

    pub(super) fn has_messages(&self) -> bool {
        !self.to_client.is_empty()
    }

    pub(super) fn take_held(&mut self) -> Vec<String> {
        self.held.drain(..).map(|held| held.line).collect()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let parked = self
            .open
            .iter()
            .filter_map(|open| if let ReplyTo::Nobody { until, .. } = open.reply_to { Some(until) } else { None });
        parked.chain(self.roots.deadline()).chain(self.changes.look_at).filter(|at| *at > Instant::now()).min()
    }

    /// Takes the line if it is a call, or ours. Otherwise gives what the server is to get in its place, if not itself.
    pub(super) fn intercept(&mut self, line: &Line<'_>) -> Intercepted {
        let (parts, is_batch) = (line.parts(), line.batch().is_some());
        for message in parts.into_iter().flat_map(Message::parse) {
            match &message.body {
                Body::Request { id, method, params } if CALLS.contains(&method.as_ref()) => {
                    let mut held = Held { line: line.text().to_owned(), passed_over: Vec::new() };
                    if is_batch || !self.redeem(id, params, &mut held) {
                        self.held.push_back(held);
                    }
                    return Intercepted::Taken;
                }
                Body::Request { method, params, .. } if method == protocol::INITIALIZE => {
                    self.questions.client_declared(&params.object("capabilities"));
                    self.pages.client_declared(&params.object("capabilities"));
                    self.roots.client_declared(&params.object("capabilities"));
                }
                Body::Request { id, method, params } => self.standing.note(id, method, params),
                Body::Notification { method, params } if method == protocol::CANCELLED => {
                    if let Some(instead) = params.get("requestId").and_then(Id::parse).and_then(|id| self.cancel(&id)) {
                        return instead;
                    }
                }
                Body::Notification { method, .. } => self.roots.client_notified(method),
                Body::Result { id, .. } | Body::Error { id: Some(id), .. } => {
                    if self.pages.takes_answer(id)
                        || self.roots.takes_answer(id, message.text)
                        || self.takes_answer(id, &message.body)
                    {
                        return Intercepted::Taken;
                    }
                }
                Body::Error { id: None, .. } => {}
            }
        }
        Intercepted::Passed
    }

    /// A server has had its handshake again. A request that `is_waiting` will reach it anyway.
    pub(super) fn follow_restart(&mut self, server: &mut Running, is_waiting: impl Fn(&Id) -> bool) {
        self.changes = Changes::default();
        self.roots.follow_restart();
        self.standing
            .replay()
            .filter(|(id, _)| !is_waiting(id))
            .for_each(|(_, request)| server.client_sent(Frame::Line(request.as_bytes())));
    }

    /// Does all that can be done now. `server` is ready for calls.
    pub(super) fn advance(&mut self, server: &mut Running) -> Result<()> {
        self.take_answers(server);
        self.decide_destinations(server)?;
        if !self.has_client_left {
            self.roots.advance(server, &mut self.to_client);
        }
        if self.has_changed_unasked(server)? {
            server.make_way();
            return Ok(());
        }
        if self.roots.is_awaited(self.has_client_left) {
            return Ok(());
        }
        let mut index = 0;
        while let Some(mut held) = self.held.remove(index) {
            let step = self.examine(&mut held, server)?;
            if !matches!(step, Step::Done) {
                self.held.insert(index, held);
                index += 1;
            }
            if matches!(step, Step::Restart) {
                server.make_way();
                break;
            }
        }
        Ok(())
    }

    fn examine(&mut self, held: &mut Held, server: &mut Running) -> Result<Step> {
        let line = Line::new(held.line.as_bytes());
        let mut calls = line.requests();
        calls.retain(|(_, method, _)| CALLS.contains(&method.as_ref()));
        let is_alone = line.batch().is_none();
        if calls.iter().any(|(id, _, params)| is_alone && self.asks_for_roots(id, params, server)) {
            return Ok(Step::Done);
        }
        let is_outdated = self.catch_up(server)?;
        let must_restart = is_outdated && self.may_restart(server);
        let mut opened = Vec::new();
        for (id, method, params) in &calls {
            let due = self.changes.next.as_ref().filter(|_| must_restart).or(server.plan());
            let lacks = due.map(|plan| lacks(plan, method, params, server)).unwrap_or_default();
            let call = server.plan().filter(|plan| plan.options.ask && is_alone).map(|_| Call::new(id, params));
            if let Some(step) =
                call.as_ref().and_then(|call| self.ask_for_paths(call, &lacks, &held.passed_over, server))
            {
                return Ok(step);
            }
            opened.push((id.clone(), method == protocol::CALL_TOOL, call, lacks));
        }
        if must_restart {
            return Ok(if server.guard().is_busy() { Step::Wait } else { Step::Restart });
        }
        for (id, is_tool, call, mut lacks) in opened {
            lacks.retain(|lack| lack.problem.is_some());
            lacks.truncate(MAX_NOTED_PATHS);
            self.open.push(Open {
                id,
                is_tool,
                call,
                lacks,
                is_outdated,
                passed_over: Vec::new(),
                reply_to: ReplyTo::Itself,
                home_changed_at: server.working_home_changed_at(),
            });
        }
        server.client_sent(Frame::Line(held.line.as_bytes()));
        Ok(Step::Done)
    }

    /// `None` if the server is to hear of it as it is.
    fn cancel(&mut self, id: &Id) -> Option<Intercepted> {
        self.questions.withdraw(id).into_iter().for_each(|notice| self.send(&notice));
        self.standing.cancel(id);
        if let Some(index) = self.held.iter().position(|held| super::is_request(&held.line, id)) {
            return self.held.remove(index).map(|_| Intercepted::Taken);
        }
        let open = self.open.iter().find(|open| matches!(&open.reply_to, ReplyTo::Repeat(repeat) if repeat == id))?;
        let params = Object::default().with("requestId", open.id.as_json());
        Some(Intercepted::Replaced(sealcask_guard::wire::write::notification(protocol::CANCELLED, params)))
    }

    /// Takes our answer out of a repeated call. Tells whether that is all, since the server has had the call.
    fn redeem(&mut self, id: &Id, params: &Object<'_>, held: &mut Held) -> bool {
        self.roots.note_responses(&params.object("inputResponses"));
        if !params.string("requestState").is_some_and(|state| state.starts_with(QUESTIONS)) {
            return false;
        }
        let mut call = Call::new(id, params);
        let redeemed = self.questions.redeem(&mut call);
        if let Some(line) = edit(&held.line, &["params"], |_| Some(call.params)) {
            held.line = line;
        }
        let was_passed_on = redeemed.as_ref().is_none_or(|(subject, _)| subject.parked().is_some());
        if let Some((subject, answer)) = redeemed {
            self.roots.were_given_in_a_call |= matches!(subject, Subject::Roots);
            held.passed_over = subject.rights().cloned().collect();
            let is_resumed = subject.parked().is_some_and(|parked| self.resume(parked, id));
            self.answers.push((subject, answer));
            if is_resumed || !was_passed_on {
                return is_resumed;
            }
        }
        let expired =
            "sealcask's question has expired. The call may have run, and is not run again unless it is made anew";
        self.send(&write::error(Some(id), write::Code::Unavailable, expired));
        true
    }

    fn send(&mut self, message: &str) {
        self.to_client.extend([message, "\n"]);
    }
}

pub(super) enum Intercepted {
    Taken,
    Replaced(String),
    Passed,
}

fn lacks(plan: &Plan, method: &str, params: &Object<'_>, server: &Running) -> Vec<Lack> {
    let tool = || match server.guarded().pins().read_only_hint(&params.string("name").unwrap_or_default()) {
        _ if method != protocol::CALL_TOOL => ToolUse::Reads,
        Some(true) => ToolUse::Reads,
        Some(false) => ToolUse::Writes,
        None => ToolUse::Unknown,
    };
    // What the server has made for itself, it can be asked about.
    let is_its_own = |lack: &Lack| !lack.is_there && server.private(&lack.path).is_some();
    named_paths(params).iter().filter_map(|named| plan.lack(named, tool())).filter(|lack| !is_its_own(lack)).collect()
}
