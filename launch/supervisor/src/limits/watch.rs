//! Sampling a running server. It is stopped for memory and for its home; the kernel refuses the rest, and the watch
//! only puts a name to that.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use sealcask_jail::{Home, Jail, JailPlan};
use sealcask_manifests::{ByteSize, Error, Limits, Result};

use super::usage::{self, Usage};
use crate::Event;
use crate::events::Events;

const PROCESS_INTERVAL: Duration = Duration::from_millis(100);
const HOME_INTERVAL: Duration = Duration::from_millis(250);
/// A sample that takes long is followed by a pause this many times as long.
const REST_FACTOR: u32 = 10;
const HOME_REST_FACTOR: u32 = 100;

pub(crate) struct Watch {
    jail: Arc<Jail>,
    limits: Limits,
    home: Home,
    /// Whether the last walk of the home was quick enough to wait for.
    home_is_small: AtomicBool,
    events: Events,
    /// The limits at which the kernel's refusals have been reported.
    reported: Mutex<BTreeSet<&'static str>>,
    stopped: Once,
}

impl Watch {
    pub(crate) fn new(jail: Arc<Jail>, plan: &JailPlan, events: Events) -> Self {
        let (limits, home, home_is_small) = (plan.program.limits, plan.home.clone(), false.into());
        Self { jail, limits, home, home_is_small, events, reported: Mutex::default(), stopped: Once::new() }
    }

    /// The threads end with the jail. The home has its own, so that walking a large one does not delay the rest.
    pub(crate) fn start(self: &Arc<Self>) -> Result<()> {
        self.repeat(PROCESS_INTERVAL, REST_FACTOR, Self::check_processes)?;
        match self.home {
            Home::Kept(_) => self.repeat(HOME_INTERVAL, HOME_REST_FACTOR, Self::check_home),
            Home::Ephemeral => Ok(()),
        }
    }

    pub(crate) fn check_now(&self) {
        self.check_processes();
        if self.home_is_small.load(Ordering::Relaxed) {
            self.check_home();
        }
    }

    fn repeat(self: &Arc<Self>, interval: Duration, rest: u32, check: fn(&Self)) -> Result<()> {
        let watch = Arc::clone(self);
        let until_the_end = move || {
            loop {
                let start = Instant::now();
                check(&watch);
                if watch.jail.ends_within((start.elapsed() * rest).clamp(interval, interval * rest)) {
                    break;
                }
            }
        };
        let spawned = thread::Builder::new().name("limits".into()).spawn(until_the_end);
        spawned.map(drop).map_err(|cause| Error::other("cannot watch the server's limits").with("cause", cause))
    }

    fn check_processes(&self) {
        let Limits { memory, processes, open_files, .. } = self.limits;
        let usage = match Usage::sample(self.jail.gauges()) {
            Ok(usage) => usage,
            Err(cause) => return self.stop("memory", memory, format!("its use cannot be measured: {cause}")),
        };
        if usage.memory_at_most > memory.0 {
            let used = ByteSize(usage.memory());
            if used > memory {
                self.stop("memory", memory, format!("it used {}", used.rounded()));
            }
        }
        if usage.threads > processes.get().into() && !sealcask_jail::process_limit_binds() {
            self.stop("processes", processes, format!("it had {} processes and threads", usage.threads));
        } else if usage.threads >= processes.get().into() {
            self.note_refusals("processes", processes, "start no more processes or threads");
        }
        if usage.open_files >= open_files.get().into() {
            self.note_refusals("open_files", open_files, "open no more files");
        }
        self.check_memory_folders();
    }

    pub(crate) fn check_memory_folders(&self) {
        if usage::is_full(&self.jail.gauges().tmp) {
            self.note_refusals("tmp", self.limits.tmp, "write no more to /tmp");
        }
        if self.home == Home::Ephemeral && usage::is_full(&self.jail.gauges().home) {
            self.note_refusals("home", self.limits.home, "write no more to its home");
        }
    }

    fn check_home(&self) {
        let Home::Kept(folder) = &self.home else { return };
        let start = Instant::now();
        let used = sealcask_jail::disk_usage(folder).map(ByteSize);
        self.home_is_small.store(start.elapsed() < HOME_INTERVAL, Ordering::Relaxed);
        let finding = match used {
            Ok(used) if used <= self.limits.home => return,
            Ok(used) => format!("{} holds {}", folder.display(), used.rounded()),
            Err(cause) => format!("{} cannot be measured: {cause}", folder.display()),
        };
        self.stop("home", self.limits.home, finding);
    }

    fn stop(&self, key: &str, limit: impl Display, finding: String) {
        self.stopped.call_once(|| {
            self.report(key, format!("the server was stopped at its `{key}` limit of {limit}: {finding}"));
            self.jail.kill();
        });
    }

    fn note_refusals(&self, key: &'static str, limit: impl Display, consequence: &str) {
        if self.reported.lock().unwrap_or_else(PoisonError::into_inner).insert(key) {
            self.report(key, format!("the server reached its `{key}` limit of {limit}, and can {consequence}"));
        }
    }

    fn report(&self, key: &str, message: String) {
        self.events.push(Event::LimitPassed(format!("{message}; raise it with `--limit {key}=…`")));
    }
}
