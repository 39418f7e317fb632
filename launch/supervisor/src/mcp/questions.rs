//! Asking the user about a call, through the client's elicitation. An answer holds for that one call.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use sealcask_guard::wire::{Id, Object, protocol, to_value, write};
use sealcask_manifests::text;
use serde_json::{Value, json};

use super::Era;

const INPUT_KEY: &str = "sealcask-route";
/// The form's one field, and the value that means yes. Some clients accept a form with no fields without showing it.
const CHOICE: &str = "decision";
const YES: &str = "allow";
/// A client without a handshake never says that it has dropped a question, so the oldest are forgotten.
const MAX_STATELESS: usize = 256;

/// A `tools/call` of the client.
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
#[derive(Default)]
pub(crate) struct Questions<T> {
    /// What `initialize` declared.
    client_shows_forms: bool,
    /// By a token that no server can guess: the id of our request, or else the `requestState`.
    open: VecDeque<(Id, Question<T>)>,
    hasher: RandomState,
    asked: u64,
}

impl Call {
    pub(crate) fn params(&self) -> Object<'_> {
        Object::parse(&self.params).unwrap_or_default()
    }

    fn name_and_arguments(&self) -> [Result<Value, &str>; 2] {
        ["name", "arguments"]
            .map(|key| self.params().present(key).unwrap_or("{}"))
            .map(|json| to_value(json).ok_or(json))
    }
}

impl<T> Questions<T> {
    pub(crate) fn client_declared(&mut self, capabilities: &Object<'_>) {
        self.client_shows_forms = shows_forms(capabilities);
    }

    pub(crate) fn can_ask(&self, call: &Call) -> bool {
        match call.era {
            Era::Handshake => self.client_shows_forms,
            Era::Stateless => shows_forms(&call.params().object("_meta").object(protocol::META_CAPABILITIES)),
        }
    }

    pub(crate) fn ask(&mut self, question: Question<T>, message: &str) -> Asking {
        self.asked += 1;
        let token = format!("{INPUT_KEY}-{:016x}", self.hasher.hash_one(self.asked));
        let choice = json!({"type": "string", "title": "Allow this call?", "enum": ["deny", YES]});
        let schema = json!({"type": "object", "properties": {CHOICE: choice}, "required": [CHOICE]});
        let form = json!({"message": text::one_line(message), "requestedSchema": schema});
        let (id, Call { id: call, era, .. }) = (Id::from(token.as_str()), &question.call);
        let asking = if *era == Era::Handshake {
            Asking::Request(write::request(&id, protocol::ELICIT, form))
        } else {
            let requests = json!({INPUT_KEY: {"method": protocol::ELICIT, "params": form}});
            let result = json!({"resultType": "input_required", "inputRequests": requests, "requestState": token});
            if self.open.len() >= MAX_STATELESS {
                self.take(|_, question| question.call.era == Era::Stateless);
            }
            Asking::Reply(call.clone(), write::result(call, result))
        };
        self.open.push_back((id, question));
        asking
    }

    /// If `id` is that of a request of ours: its question, and whether the user said yes.
    pub(crate) fn answered(&mut self, id: &Id, answer: &Object<'_>) -> Option<(Question<T>, bool)> {
        let (_, question) = self.take(|token, question| token == id && question.call.era == Era::Handshake)?;
        Some((question, is_yes(answer)))
    }

    /// If `call` repeats one that was asked about: the subject, and whether the user said yes.
    ///
    /// The answer is taken out of `call`, and cannot be used again. The server's own `requestState` is put back.
    pub(crate) fn redeem(&mut self, call: &mut Call) -> Option<(T, bool)> {
        let params = call.params();
        let state = Id::from(params.string("requestState").filter(|state| state.starts_with(INPUT_KEY))?.as_ref());
        let is_yes = is_yes(&params.object("inputResponses").object(INPUT_KEY));
        call.params = params.without("requestState").without("inputResponses").to_string();
        let (_, asked) = self.take(|token, question| *token == state && question.call.era == Era::Stateless)?;
        if asked.call.name_and_arguments() != call.name_and_arguments() {
            return None;
        }
        call.params = call.params().with_any("requestState", asked.call.params().present("requestState")).to_string();
        Some((asked.subject, is_yes))
    }

    /// The client has closed its input. Gives the next call that is still waiting for its answer.
    pub(crate) fn give_up(&mut self) -> Option<Call> {
        self.take(|_, question| question.call.era == Era::Handshake).map(|(_, question)| question.call)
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

fn is_yes(answer: &Object<'_>) -> bool {
    answer.string("action").as_deref() == Some("accept")
        && answer.object("content").string(CHOICE).as_deref() == Some(YES)
}

/// An empty `elicitation` means forms.
fn shows_forms(capabilities: &Object<'_>) -> bool {
    let modes = capabilities.present("elicitation").and_then(Object::parse);
    modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}
