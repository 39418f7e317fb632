//! `--lazy`: answering for a server that has not been started, for as long as that is sure to be right.

use std::collections::BTreeSet;
use std::sync::Arc;

use sealcask_guard::Settings;
use sealcask_guard::wire::write::{self, Code};
use sealcask_guard::wire::{Id, Object, protocol};
use sealcask_manifests::Profile;
use serde_json::{Value, json};

use crate::mcp::preview::{Shown, in_stateless_form};
use crate::mcp::{Era, Guarded};

pub(crate) struct Understudy {
    guarded: Arc<Guarded>,
    /// For the client that it has greeted.
    shown: Option<Shown>,
    /// The parameters of `initialize` that the server is to get.
    pub(super) handshake: Option<String>,
    has_listed_tools: bool,
    /// It denies what the policy has come to since the launch.
    policy: Settings,
}

impl Understudy {
    pub(crate) fn new(guarded: Arc<Guarded>) -> Self {
        Self { guarded, shown: None, handshake: None, has_listed_tools: false, policy: Settings::default() }
    }

    /// `None` if only the server can answer.
    pub(super) fn reply(&mut self, id: &Id, method: &str, params: &Object<'_>) -> Option<String> {
        if method == protocol::DISCOVER && !self.guarded.preview().speaks(Era::Stateless) {
            return Some(write::error(Some(id), Code::MethodNotFound, "the server has no `server/discover`"));
        }
        let result = match (Era::of(params), method) {
            (Era::Stateless, _) => self.stateless(method, params)?,
            (Era::Handshake, "ping") => json!({}),
            (Era::Handshake, protocol::INITIALIZE) => self.initialize(params)?,
            (Era::Handshake, "logging/setLevel") => has(self.shown.as_ref()?, "logging").then(|| json!({}))?,
            (Era::Handshake, _) => {
                let list = list(self.shown.as_ref()?, method, params)?;
                self.has_listed_tools |= method == "tools/list";
                list
            }
        };
        Some(write::result(id, result))
    }

    /// Tells, once, whether the client was given other tools than the `offered` ones.
    pub(super) fn was_wrong_about(&mut self, offered: &BTreeSet<&str>) -> bool {
        let is_other = |shown: &Shown| !shown.tools.keys().eq(offered.iter().copied());
        std::mem::take(&mut self.has_listed_tools) && self.shown.as_ref().is_some_and(is_other)
    }

    /// Tells whether that takes a tool from a client that it has greeted.
    pub(super) fn forbid_tools(&mut self, patterns: Vec<String>) -> bool {
        self.policy.forbidden_tools = patterns;
        let is_denied = |name: &String, _: &mut Value| !self.policy.allows_tool(name);
        self.shown.as_mut().is_some_and(|shown| shown.tools.extract_if(.., is_denied).count() > 0)
    }

    pub(super) fn is_unchecked(&self) -> bool {
        self.has_listed_tools
    }

    fn initialize(&mut self, params: &Object<'_>) -> Option<Value> {
        let shown = self.shown_to(Era::Handshake, &params.object("capabilities")).filter(|_| self.shown.is_none())?;
        let (mut result, wanted) = (greeting(&shown)?, params.string("protocolVersion")?);
        // The recorded revision is the server's latest, and servers speak those before it too.
        let latest = result["protocolVersion"].as_str()?;
        let older = protocol::HANDSHAKE_REVISIONS.into_iter().find(|known| *known == wanted && *known < latest);
        result["protocolVersion"] = json!(older.unwrap_or(latest));
        self.handshake =
            Some(params.clone().with("protocolVersion", &result["protocolVersion"].to_string()).to_string());
        self.shown = Some(shown);
        Some(result)
    }

    fn stateless(&self, method: &str, params: &Object<'_>) -> Option<Value> {
        let meta = params.object("_meta");
        meta.string(protocol::META_REVISION).filter(|revision| revision == protocol::STATELESS_REVISION)?;
        let shown = self.shown_to(Era::Stateless, &meta.object(protocol::META_CAPABILITIES))?;
        if method == protocol::DISCOVER {
            return greeting(&shown);
        }
        let mut result = list(&shown, method, params)?;
        in_stateless_form(&mut result, &shown.greeting?["_meta"][protocol::META_SERVER]);
        Some(result)
    }

    /// Two kinds of client are on record. One between them can be served only if both were shown the same.
    fn shown_to(&self, era: Era, capabilities: &Object<'_>) -> Option<Shown> {
        let preview = self.guarded.preview();
        let mut shown = preview.shown(era, Profile::Bare);
        let is_right = capabilities.members().next().is_none() || shown == preview.shown(era, Profile::Capable);
        shown.tools.retain(|name, _| self.policy.allows_tool(name));
        (is_right && shown.greeting.as_ref().is_some_and(Value::is_object)).then_some(shown)
    }
}

fn greeting(shown: &Shown) -> Option<Value> {
    let mut result = shown.greeting.clone()?;
    shown.instructions.iter().for_each(|text| result["instructions"] = json!(text));
    Some(result)
}

fn list(shown: &Shown, method: &str, params: &Object<'_>) -> Option<Value> {
    let (key, definitions) = match method {
        "tools/list" => ("tools", &shown.tools),
        "prompts/list" => ("prompts", &shown.prompts),
        _ => return None,
    };
    let is_known = params.present("cursor").is_none() && (has(shown, key) || !definitions.is_empty());
    is_known.then(|| json!({key: Vec::from_iter(definitions.values())}))
}

fn has(shown: &Shown, capability: &str) -> bool {
    shown.greeting.as_ref().is_some_and(|greeting| greeting["capabilities"][capability].is_object())
}
