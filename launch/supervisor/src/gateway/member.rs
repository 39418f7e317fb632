//! One server of a gateway. It has no process until its first call.

use std::collections::BTreeMap;

use sealcask_guard::wire::Id;
use sealcask_guard::wire::write::Code;
use sealcask_manifests::{Error, Name, Result};
use serde_json::{Value, json};

use super::SEPARATOR;
use super::calls::Call;
use super::front::Front;
use super::worker::Worker;
use crate::Launcher;
use crate::mcp::pipes::{Ready, Wait};
use crate::mcp::session::{Appetite, Ending};

/// Each jail holds its own copy of the bundle in memory.
const MAX_JAILS: usize = 32;

type Prepare = Box<dyn Fn() -> Result<Launcher> + Send>;

pub struct Member {
    name: Name,
    is_fresh: bool,
    /// By the server's own names.
    tools: BTreeMap<String, Value>,
    instructions: Option<String>,
    prepare: Prepare,
    workers: Vec<Worker>,
    wants_spare: bool,
    log: String,
}

impl Member {
    /// `listed` gives the tools. `prepare` is called for each start, so that the policy of that moment applies.
    pub fn new(
        name: Name,
        is_fresh: bool,
        listed: &Launcher,
        prepare: impl Fn() -> Result<Launcher> + Send + 'static,
    ) -> Self {
        let guarded = listed.guarded();
        let tool = |definition: &Value| {
            let own_name = definition["name"].as_str()?.to_owned();
            let mut renamed = definition.clone();
            renamed["name"] = json!(format!("{name}{SEPARATOR}{own_name}"));
            Some((own_name, guarded.for_model(renamed)))
        };
        let instructions = guarded.expected_instructions().and_then(|text| {
            let text = json!(format!("For the tools named {name}{SEPARATOR}*:\n{text}"));
            guarded.for_model(text).as_str().map(str::to_owned)
        });
        Self {
            tools: guarded.expected_tools().filter_map(tool).collect(),
            log: guarded
                .warnings()
                .iter()
                .map(|warning| format!("sealcask: {}\n", sealcask_manifests::text::one_line(warning)))
                .collect(),
            name,
            is_fresh,
            instructions,
            prepare: Box::new(prepare),
            workers: Vec::new(),
            wants_spare: false,
        }
    }

    pub(super) fn name(&self) -> &Name {
        &self.name
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &Value> {
        self.tools.values()
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        self.tools.contains_key(name)
    }

    pub(super) fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// Whether it has no process.
    pub(super) fn is_idle(&self) -> bool {
        self.workers.is_empty()
    }

    pub(super) fn call(&mut self, call: Call, front: &mut Front) {
        let is_fresh = self.is_fresh;
        self.wants_spare = is_fresh;
        match self.available_worker() {
            Ok(worker) if worker.is_overloaded() => {
                front.error(&call.id, Code::Unavailable, format_args!("`{}` is not reading its calls", self.name));
            }
            Ok(worker) => {
                worker.call(call);
                if is_fresh {
                    worker.end(Ending::Drained);
                }
            }
            Err(error) => {
                self.wants_spare = false;
                self.log.push_str(&format!("error: {error}\n"));
                front.error(
                    &call.id,
                    Code::Unavailable,
                    format_args!("`{}` cannot be started: {}", self.name, error.summary()),
                );
            }
        }
    }

    /// Starting a jail holds up the gateway, so the spare waits until the calls in hand are answered.
    pub(super) fn keep_spare(&mut self) {
        if self.wants_spare && !self.workers.iter().any(Worker::has_calls) {
            self.wants_spare = false;
            // A failure shows again at the next call, which has someone to tell.
            let _ = self.available_worker();
        }
    }

    pub(super) fn cancel(&mut self, id: &Id) {
        self.workers.iter_mut().for_each(|worker| worker.cancel(id));
    }

    pub(super) fn end(&mut self, ending: Ending) {
        self.workers.iter_mut().for_each(|worker| worker.end(ending));
    }

    pub(super) fn watch<'a>(&'a self, wait: &mut Wait<'a>, appetite: Appetite) {
        self.workers.iter().for_each(|worker| worker.watch(wait, appetite));
    }

    pub(super) fn advance(&mut self, ready: &Ready) -> Result<()> {
        self.workers.iter_mut().try_for_each(|worker| worker.advance(ready))
    }

    pub(super) fn pass_on(&mut self, front: &mut Front) {
        self.workers.iter_mut().for_each(|worker| worker.pass_on(&self.name, front));
    }

    /// Records what has happened, and lets go of workers that are gone. Returns whether the client heard from one.
    pub(super) fn settle(&mut self) -> bool {
        let mut was_heard = false;
        for worker in &mut self.workers {
            was_heard |= worker.settle(&mut self.log);
        }
        self.workers.retain(|worker| !worker.is_gone());
        was_heard
    }

    pub(super) fn take_log(&mut self) -> String {
        std::mem::take(&mut self.log).lines().map(|line| format!("[{}] {line}\n", self.name)).collect()
    }

    fn available_worker(&mut self) -> Result<&mut Worker> {
        let index = match self.workers.iter().position(Worker::is_available) {
            Some(index) => index,
            None if self.workers.len() >= MAX_JAILS => {
                return Err(Error::refused(format!("it has reached the limit of {MAX_JAILS} jails at once")));
            }
            None => {
                self.workers.push(Worker::start(&(self.prepare)()?)?);
                self.workers.len() - 1
            }
        };
        Ok(&mut self.workers[index])
    }
}
