//! Asking the user about a call, through the client's elicitation.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use sealcask_guard::wire::{Id, Object, protocol, to_value, write};
use sealcask_manifests::text;
use serde_json::{Value, json};

use super::Era;

/// A client without a handshake never says that it has dropped a question, so the oldest are forgotten.
const MAX_STATELESS: usize = 256;

/// A request of the client's that puts a tool, a prompt or a resource to use.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) id: Id,
    /// The JSON of its parameters.
    pub(crate) params: String,
    pub(crate) era: Era,
}

pub(crate) struct Question<T> {
    pub(crate) call: Call,
    /// What a yes would allow.
    pub(crate) subject: T,
}

/// How a question goes to the client.
pub(crate) enum Asking {
    /// As a request of ours, while the call stays open.
    Request(String),
    /// As the reply to the call with this id, which the client will repeat with the answer.
    Reply(Id, String),
}

/// The open questions to one client.
pub(crate) struct Questions<T> {
    /// Starts each token, and names our request among a result's.
    key: &'static str,
    /// What `initialize` declared.
    client_shows_forms: bool,
    /// By a token that no server can guess: the id of our request, or else the `requestState`.
    open: VecDeque<(Id, Question<T>)>,
    hasher: RandomState,
    asked: u64,
}

impl Call {
    pub(crate) fn new(id: &Id, params: &Object<'_>) -> Self {
        Self { id: id.clone(), params: params.to_string(), era: Era::of(params) }
    }

    pub(crate) fn params(&self) -> Object<'_> {
        Object::parse(&self.params).unwrap_or_default()
    }

    fn name_and_arguments(&self) -> [Result<Value, &str>; 3] {
        ["name", "arguments", "uri"]
            .map(|key| self.params().present(key).unwrap_or("{}"))
            .map(|json| to_value(json).ok_or(json))
    }
}

impl<T> Questions<T> {
    pub(crate) fn new(key: &'static str) -> Self {
        Self { key, client_shows_forms: false, open: VecDeque::new(), hasher: RandomState::new(), asked: 0 }
    }

    pub(crate) fn subjects(&self) -> impl Iterator<Item = (&T, Era)> {
        self.open.iter().map(|(_, question)| (&question.subject, question.call.era))
    }

    pub(crate) fn client_declared(&mut self, capabilities: &Object<'_>) {
        self.client_shows_forms = shows_forms(capabilities);
    }

    pub(crate) fn can_ask(&self, call: &Call) -> bool {
        match call.era {
            Era::Handshake => self.client_shows_forms,
            Era::Stateless => shows_forms(&call.params().object("_meta").object(protocol::META_CAPABILITIES)),
        }
    }

    /// `params` are those of the request `method`.
    pub(crate) fn ask(&mut self, question: Question<T>, method: &str, params: &Value) -> Asking {
        self.asked += 1;
        let token = format!("{}-{:016x}", self.key, self.hasher.hash_one(self.asked));
        let (id, Call { id: call, era, .. }) = (Id::from(token.as_str()), &question.call);
        let asking = if *era == Era::Handshake {
            Asking::Request(write::request(&id, method, params))
        } else {
            let requests = json!({self.key: {"method": method, "params": params}});
            let result = json!({"resultType": "input_required", "inputRequests": requests, "requestState": token});
            if self.open.len() >= MAX_STATELESS {
                self.take(|_, question| question.call.era == Era::Stateless);
            }
            Asking::Reply(call.clone(), write::result(call, result))
        };
        self.open.push_back((id, question));
        asking
    }

    /// The question, if `id` is that of a request of ours.
    pub(crate) fn answered(&mut self, id: &Id) -> Option<Question<T>> {
        Some(self.take(|token, question| token == id && question.call.era == Era::Handshake)?.1)
    }

    /// If `call` repeats one that was asked about: the subject, and the JSON of the answer.
    ///
    /// The answer is taken out of `call`, and cannot be used again. What the server had asked for is put back.
    pub(crate) fn redeem(&mut self, call: &mut Call) -> Option<(T, String)> {
        let params = call.params();
        let state = Id::from(params.string("requestState").filter(|state| state.starts_with(self.key))?.as_ref());
        let answer = params.object("inputResponses").object(self.key).to_string();
        call.params = params.without("requestState").without("inputResponses").to_string();
        let (_, asked) = self.take(|token, question| *token == state && question.call.era == Era::Stateless)?;
        if asked.call.name_and_arguments() != call.name_and_arguments() {
            return None;
        }
        let (theirs, keys) = (asked.call.params(), ["requestState", "inputResponses"]);
        call.params =
            keys.into_iter().fold(call.params(), |params, key| params.with_any(key, theirs.present(key))).to_string();
        Some((asked.subject, answer))
    }

    /// The client has closed its input. Gives the next question that is still waiting for its answer.
    pub(crate) fn give_up(&mut self) -> Option<Question<T>> {
        self.take(|_, question| question.call.era == Era::Handshake).map(|(_, question)| question)
    }

    /// The call with this id was cancelled. Gives the message that takes its question off the user's screen.
    pub(crate) fn withdraw(&mut self, call: &Id) -> Option<String> {
        let (id, _) = self.take(|_, question| question.call.id == *call && question.call.era == Era::Handshake)?;
        Some(write::notification(protocol::CANCELLED, Object::default().with("requestId", id.as_json())))
    }

    fn take(&mut self, is_wanted: impl Fn(&Id, &Question<T>) -> bool) -> Option<(Id, Question<T>)> {
        self.open.remove(self.open.iter().position(|(token, question)| is_wanted(token, question))?)
    }
}

/// A form of one required choice. Some clients accept a form with no fields without showing it.
pub(crate) fn form(message: &str, field: &str, title: &str, choices: &[&str]) -> Value {
    let choice = json!({"type": "string", "title": title, "enum": choices});
    let schema = json!({"type": "object", "properties": {field: choice}, "required": [field]});
    json!({"message": text::one_line(message), "requestedSchema": schema})
}

/// What the user chose in a form that they accepted.
pub(crate) fn choice(answer: &Object<'_>, field: &str) -> Option<String> {
    answer.string("action").filter(|action| action == "accept")?;
    answer.object("content").string(field).map(Into::into)
}

/// An empty `elicitation` means forms.
pub(crate) fn shows_forms(capabilities: &Object<'_>) -> bool {
    let modes = capabilities.present("elicitation").and_then(Object::parse);
    modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}
