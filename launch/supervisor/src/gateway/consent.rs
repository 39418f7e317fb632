//! Asking the user about a call that has no route. A yes holds for that one call.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use sealcask_guard::Route;
use sealcask_guard::wire::{Id, Object, protocol, to_value, write};
use sealcask_manifests::{Name, text};
use serde_json::{Value, json};

use super::SEPARATOR;
use super::calls::Call;
use super::front::Front;
use crate::mcp::Era;

const INPUT_KEY: &str = "sealcask-route";
const MAX_OFFERS: usize = 256;
const SHOWN_ARGUMENT_BYTES: usize = 600;

pub(super) struct Question {
    pub(super) call: Call,
    pub(super) missing: Vec<Route>,
}

#[derive(Default)]
pub(super) struct Consents {
    /// What `initialize` declared.
    client_shows_forms: bool,
    /// Questions that were sent as requests, by their id.
    questions: BTreeMap<Id, Question>,
    /// Questions that were sent as results, by the `requestState` with which the client will repeat the call.
    offers: VecDeque<(String, Question)>,
    hasher: RandomState,
    asked: u64,
}

impl Consents {
    pub(super) fn client_declared(&mut self, capabilities: &Object<'_>) {
        self.client_shows_forms = shows_forms(capabilities);
    }

    pub(super) fn can_ask(&self, call: &Call) -> bool {
        match call.era {
            Era::Handshake => self.client_shows_forms,
            Era::Stateless => shows_forms(&params_of(call).object("_meta").object(protocol::META_CAPABILITIES)),
        }
    }

    pub(super) fn ask(&mut self, question: Question, server: &Name, front: &mut Front) {
        self.asked += 1;
        let token = format!("{INPUT_KEY}-{:016x}", self.hasher.hash_one(self.asked));
        let form =
            json!({"message": wording(&question, server), "requestedSchema": {"type": "object", "properties": {}}});
        if question.call.era == Era::Handshake {
            let id = Id::from(token.as_str());
            front.send(&write::request(&id, protocol::ELICIT, form));
            self.questions.insert(id, question);
            return;
        }
        let requests = json!({INPUT_KEY: {"method": protocol::ELICIT, "params": form}});
        front.result(
            &question.call.id,
            json!({"resultType": "input_required", "inputRequests": requests, "requestState": token}),
        );
        if self.offers.len() == MAX_OFFERS {
            self.offers.pop_front();
        }
        self.offers.push_back((token, question));
    }

    /// If `call` repeats one that was asked about: the routes in question, and whether the user said yes.
    ///
    /// The answer is taken out of `call`, and cannot be used again.
    pub(super) fn redeem(&mut self, call: &mut Call) -> Option<(Vec<Route>, bool)> {
        let params = params_of(call);
        let state = params.string("requestState").filter(|state| state.starts_with(INPUT_KEY))?;
        let offer =
            self.offers.iter().position(|(token, _)| *token == state).and_then(|index| self.offers.remove(index));
        let is_yes = is_yes(&params.object("inputResponses").object(INPUT_KEY));
        call.params = params.without("requestState").without("inputResponses").to_string();
        let (_, Question { call: asked, missing }) = offer?;
        let is_same =
            (asked.member, &asked.tool, arguments_of(&asked)) == (call.member, &call.tool, arguments_of(call));
        is_same.then_some((missing, is_yes))
    }

    pub(super) fn take_question(&mut self, id: &Id) -> Option<Question> {
        self.questions.remove(id)
    }

    pub(super) fn take_questions(&mut self) -> Vec<Question> {
        std::mem::take(&mut self.questions).into_values().collect()
    }

    /// The call with this id was cancelled.
    pub(super) fn forget(&mut self, call: &Id) {
        self.questions.retain(|_, question| question.call.id != *call);
    }
}

pub(super) fn is_yes(answer: &Object<'_>) -> bool {
    answer.string("action").as_deref() == Some("accept")
}

/// An empty `elicitation` means forms.
fn shows_forms(capabilities: &Object<'_>) -> bool {
    let modes = capabilities.present("elicitation").and_then(Object::parse);
    modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}

fn params_of(call: &Call) -> Object<'_> {
    Object::parse(&call.params).unwrap_or_default()
}

fn arguments_of(call: &Call) -> Result<Value, &str> {
    let json = params_of(call).present("arguments").unwrap_or("{}");
    to_value(json).ok_or(json)
}

fn wording(Question { call, missing }: &Question, server: &Name) -> String {
    let arguments = params_of(call).present("arguments").unwrap_or("{}");
    let shown = &arguments[..arguments.floor_char_boundary(SHOWN_ARGUMENT_BYTES)];
    let rest = if shown.len() < arguments.len() {
        format!(" … and {} more bytes", arguments.len() - shown.len())
    } else {
        String::new()
    };
    let routes: Vec<String> = missing.iter().map(Route::to_string).collect();
    let question = format!(
        "Allow this one call of {server}{SEPARATOR}{}? The model has read results of another server, which may have \
         steered it, and the gateway has no route {}. Arguments: {shown}{rest}",
        call.tool,
        routes.join(" and no route "),
    );
    text::one_line(&question).into_owned()
}
