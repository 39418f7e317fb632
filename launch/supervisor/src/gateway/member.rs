//! One server of a gateway. It has no process until its first call.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealcask_guard::LogStream;
use sealcask_guard::wire::write::Code;
use sealcask_manifests::bounds::MAX_MESSAGE_BYTES;
use sealcask_manifests::{GuardSwitch, Name, Profile, Result};
use serde_json::{Value, json};

use super::front::Front;
use super::worker::Worker;
use super::{SEPARATOR, revisions};
use crate::mcp::Era;
use crate::mcp::preview::Shown;
use crate::mcp::questions::Call;
use crate::mcp::session::Ending;
use crate::{Launcher, Secret};

/// Each jail holds its own copy of the bundle in memory.
const MAX_JAILS: usize = 32;

type Prepare = Arc<dyn Fn() -> Result<Launcher> + Send + Sync>;

pub struct Member {
    pub(super) name: Name,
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
    log: String,
}

impl Member {
    /// `listed` gives the tools. `prepare` is called for each start, so that the policy of that moment applies.
    pub fn new(
        name: Name,
        is_fresh: bool,
        listed: &Launcher,
        prepare: impl Fn() -> Result<Launcher> + Send + Sync + 'static,
    ) -> Self {
        let guarded = listed.guarded();
        let era = guarded.preview().era();
        let Shown { mut tools, instructions, .. } = guarded.preview().shown(era, Profile::Bare);
        tools.retain(|_, tool| tool["name"].is_string());
        for tool in tools.values_mut() {
            tool["name"] = json!(format!("{name}{SEPARATOR}{}", tool["name"].as_str().unwrap_or_default()));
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
            name,
            is_fresh,
            era,
            has_pins: guarded.settings().is_on(GuardSwitch::Pins),
            instructions,
            secrets: listed.plan().secrets.as_slice().into(),
            prepare: Arc::new(prepare),
            workers: Vec::new(),
        }
    }

    pub(super) fn call(&mut self, call: &Call, tool: &str, revision: &'static str, front: &mut Front) {
        let index = self.workers.iter().position(|worker| !(self.is_fresh && worker.is_used));
        let problem = match index {
            Some(index) if self.workers[index].session.backlog() >= MAX_MESSAGE_BYTES => {
                "is not reading its calls".into()
            }
            Some(index) => return self.workers[index].call(call, tool, revision),
            None if self.workers.len() >= MAX_JAILS => format!("has reached the limit of {MAX_JAILS} jails at once"),
            None => return self.workers.push_mut(Worker::new(self.era)).call(call, tool, revision),
        };
        front.error(&call.id, Code::Unavailable, format_args!("`{}` {problem}", self.name));
    }

    /// Starts a server for the calls that have none, and ends the fresh ones whose call is over.
    pub(super) fn tend(&mut self, ending: Option<Ending>, front: &mut Front) {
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
        let spare = (wants_spare && ending.is_none() && self.workers.len() < MAX_JAILS).then_some(self.workers.len());
        self.workers.extend(spare.map(|_| Worker::new(self.era)));
        for (index, worker) in self.workers.iter_mut().enumerate() {
            if worker.session.is_stopped() && (worker.has_calls() || spare == Some(index)) {
                let (prepare, secrets) = (Arc::clone(&self.prepare), Arc::clone(&self.secrets));
                let prepare = move || prepare().inspect(|launcher| launcher.guarded().keep_out(secrets));
                if let Err(error) = worker.session.start(move |rights| prepare()?.running(rights)) {
                    worker.fail(&self.name, &error, front);
                }
            }
        }
    }

    pub(super) fn pass_on(&mut self, front: &mut Front) {
        self.workers.iter_mut().for_each(|worker| worker.pass_on(&self.name, front));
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
