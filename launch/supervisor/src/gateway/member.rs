//! One server of a gateway. It has no process until its first call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sealcask_guard::wire::write::Code;
use sealcask_guard::{LogStream, Settings};
use sealcask_manifests::bounds::MAX_MESSAGE_BYTES;
use sealcask_manifests::{Error, GuardSwitch, Name, Profile, Result};
use serde_json::{Value, json};

use super::front::Front;
use super::worker::{Request, Worker};
use super::{SEPARATOR, revisions};
use crate::mcp::Era;
use crate::mcp::preview::Shown;
use crate::mcp::session::Ending;
use crate::{Caller, Launcher, Secret};

/// Each jail holds its own copy of the bundle in memory.
const MAX_JAILS: usize = 32;

type Prepare = Arc<dyn Fn() -> Result<Launcher> + Send + Sync>;

pub struct Member {
    pub(super) name: Name,
    /// As it was planned when the gateway started.
    pub(super) listed: Launcher,
    /// Why the policy of the moment refuses it.
    pub(super) refusal: Option<Error>,
    /// Which of its tools that policy denies.
    settings: Settings,
    pub(super) has_resources: bool,
    /// Whether any of its servers could read more than its own bundle and home.
    pub(super) has_reached_out: Arc<AtomicBool>,
    pub(super) prompts: BTreeMap<String, Value>,
    is_fresh: bool,
    era: Era,
    has_pins: bool,
    /// By the server's own names.
    pub(super) tools: BTreeMap<String, Value>,
    /// Why each tool that no client could use is not listed.
    pub(super) left_out: BTreeMap<String, &'static str>,
    pub(super) instructions: Option<String>,
    /// Its own at first, and those of all members once it is in a gateway.
    pub(super) secrets: Arc<[Secret]>,
    prepare: Prepare,
    /// One, or one for each call and a spare if the member is fresh.
    pub(super) workers: Vec<Worker>,
    pub(super) log: String,
}

impl Member {
    /// `listed` gives the tools. `prepare` is called for each start, so that the policy of that moment applies.
    pub fn new(name: Name, listed: Launcher, prepare: impl Fn() -> Result<Launcher> + Send + Sync + 'static) -> Self {
        Self::with(name, listed, Arc::new(prepare))
    }

    pub(super) fn another(&self) -> Self {
        let (refusal, settings) = (self.refusal.clone(), self.settings.clone());
        Self { refusal, settings, ..Self::with(self.name.clone(), self.listed.clone(), Arc::clone(&self.prepare)) }
    }

    fn with(name: Name, listed: Launcher, prepare: Prepare) -> Self {
        let (guarded, options) = (Arc::clone(listed.guarded()), &listed.plan().options);
        let era = guarded.preview().era();
        let Shown { mut tools, mut prompts, instructions, greeting } = guarded.preview().shown(era, Profile::Bare);
        for definitions in [&mut tools, &mut prompts] {
            definitions.retain(|_, definition| definition["name"].is_string());
            definitions
                .iter_mut()
                .for_each(|(own, definition)| definition["name"] = json!(format!("{name}{SEPARATOR}{own}")));
        }
        let instructions = instructions.map(|text| format!("For the tools named {name}{SEPARATOR}*:\n{text}"));
        let left_out: BTreeMap<String, _> =
            tools.iter().filter_map(|(name, tool)| Some((name.clone(), revisions::obstacle(tool)?))).collect();
        tools.retain(|name, _| !left_out.contains_key(name));
        let reasons = left_out.iter().map(|(name, why)| format!("tool `{name}` is left out: {why}"));
        Self {
            log: (guarded.warnings().iter().cloned().chain(reasons))
                .map(|warning| format!("sealcask: {}\n", sealcask_manifests::text::one_line(&warning)))
                .collect(),
            tools,
            left_out,
            prompts,
            name,
            is_fresh: options.fresh,
            // With no handshake on record, only asking it can tell.
            has_resources: !options.no_resources
                && greeting.is_none_or(|it| it["capabilities"]["resources"].is_object()),
            has_reached_out: Arc::default(),
            refusal: None,
            settings: guarded.settings().clone(),
            era,
            has_pins: guarded.settings().is_on(GuardSwitch::Pins),
            instructions,
            secrets: listed.plan().secrets.as_slice().into(),
            prepare,
            workers: Vec::new(),
            listed,
        }
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &Value> {
        let is_offered = |(name, _): &(&String, &Value)| self.refusal.is_none() && self.settings.allows_tool(name);
        self.tools.iter().filter(is_offered).map(|(_, tool)| tool)
    }

    /// Tells whether what it offers has changed. Its servers, spares too, stop by themselves.
    pub(super) fn follow_policy(&mut self) -> bool {
        let Some(verdict) = self.listed.verdict() else { return false };
        let before = (self.refusal.is_some(), self.settings.forbidden_tools.clone());
        match verdict {
            Ok(denied) => (self.refusal, self.settings.forbidden_tools) = (None, denied),
            Err(refusal) => {
                self.log += &format!("error: {refusal}\n");
                self.refusal = Some(refusal);
            }
        }
        before != (self.refusal.is_some(), self.settings.forbidden_tools.clone())
    }

    pub(super) fn call(&mut self, request: Request<'_>, front: &mut Front) {
        let index = self.workers.iter().position(|worker| !(self.is_fresh && worker.is_used));
        let problem = match index {
            Some(index) if self.workers[index].session.backlog() >= MAX_MESSAGE_BYTES => {
                "is not reading its calls".into()
            }
            Some(index) => return self.workers[index].call(request),
            None if self.workers.len() >= MAX_JAILS => format!("has reached the limit of {MAX_JAILS} jails at once"),
            None => return self.workers.push_mut(Worker::new(self.era)).call(request),
        };
        front.error(&request.call.id, Code::Unavailable, format_args!("`{}` {problem}", self.name));
    }

    /// Starts a server for the calls that have none, and ends the fresh ones whose call is over.
    pub(super) fn tend(&mut self, ending: Option<Ending>, caller: &Caller, front: &mut Front) {
        if ending > Some(Ending::Drained) {
            return;
        }
        let is_spent = |worker: &Worker| self.is_fresh && worker.is_used && !worker.has_calls();
        // A spare that started any sooner would slow the call in hand.
        let wants_spare = self.workers.iter().all(is_spent) && self.workers.iter().any(|it| !it.session.is_stopped());
        self.workers
            .iter_mut()
            .filter(|worker| is_spent(worker))
            .for_each(|worker| worker.session.stop(Ending::Drained));
        self.workers.retain(|worker| !(is_spent(worker) && worker.session.is_stopped()));
        let spare = (wants_spare && ending.is_none() && self.refusal.is_none() && self.workers.len() < MAX_JAILS)
            .then_some(self.workers.len());
        self.workers.extend(spare.map(|_| Worker::new(self.era)));
        for (index, worker) in self.workers.iter_mut().enumerate() {
            if worker.session.is_stopped() && (worker.has_calls() || spare == Some(index)) {
                let (prepare, secrets, caller) = (Arc::clone(&self.prepare), Arc::clone(&self.secrets), caller.clone());
                let has_reached_out = Arc::clone(&self.has_reached_out);
                let prepare = move || {
                    prepare().inspect(|launcher| {
                        launcher.guarded().keep_out(secrets);
                        launcher.guarded().serves(&caller);
                        has_reached_out.fetch_or(launcher.plan().reaches_out(), Ordering::SeqCst);
                    })
                };
                if let Err(error) = worker.session.start(move |rights| prepare()?.running(rights)) {
                    worker.fail(&self.name, &error, front);
                }
            }
        }
    }

    /// Gives the addresses of the resources that its results have linked to.
    pub(super) fn pass_on(&mut self, front: &mut Front) -> Vec<String> {
        self.workers.iter_mut().flat_map(|worker| worker.pass_on(&self.name, front)).collect()
    }

    /// Records what has happened. Returns whether the client heard from the server, and the text for stderr.
    pub(super) fn settle(&mut self) -> (bool, String) {
        let mut log = std::mem::take(&mut self.log);
        let heard = self.workers.iter_mut().map(|worker| worker.settle(self.has_pins, &mut log));
        let was_heard = heard.filter(|was_heard| *was_heard).count() > 0;
        let named = |line: &str| match line.strip_prefix(LogStream::LABEL) {
            Some(theirs) => format!("[{}] {theirs}\n", self.name),
            None => format!("sealcask: [{}] {}\n", self.name, line.strip_prefix("sealcask: ").unwrap_or(line)),
        };
        (was_heard, log.lines().map(named).collect())
    }
}
