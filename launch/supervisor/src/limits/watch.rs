//! Sampling a running server. It is stopped for memory and for its home; the kernel refuses the rest, and the watch
//! only puts a name to that.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sealcask_jail::Jail;
use sealcask_manifests::{ByteSize, IoContext, Limits, Result};

use super::home::{HomeWalk, KeptHome};
use super::usage::{self, Usage};
use crate::events::{Event, Events};

const INTERVAL: Duration = Duration::from_millis(100);
/// A sample that takes long is followed by a pause this many times as long.
const REST_FACTOR: u32 = 10;
/// After this many samples in which nothing ran, a server counts as idle. It is then only asked whether it has run.
const SAMPLES_UNTIL_IDLE: u32 = 3;
/// An idle server still gets a whole sample this often, for what shows in no process's `stat`.
const GLANCES_PER_SAMPLE: u32 = 20;
/// Idle servers share one budget: each is looked at once in this time for every jail, but at least once a second.
const IDLE_INTERVAL_PER_JAIL: Duration = Duration::from_millis(20);

/// After TERM for a limit, a server has this long to save its state, unless its memory grows by this part of the limit.
const GRACE: Duration = Duration::from_secs(2);
const GRACE_GROWTH_DIVISOR: u64 = 8;
const GRACE_INTERVAL: Duration = Duration::from_millis(10);

static JAILS: AtomicU32 = AtomicU32::new(0);

pub(crate) struct Watch {
    jail: Arc<Jail>,
    limits: Limits,
    /// `None` if it is ephemeral. Locked while it is walked.
    home: Option<Arc<Mutex<KeptHome>>>,
    events: Arc<Events>,
    sampler: OnceLock<Thread>,
    was_woken: AtomicBool,
    /// The limits at which the kernel's refusals have been reported.
    reported: Mutex<BTreeSet<&'static str>>,
    /// When it was sent TERM for a limit.
    stopped: OnceLock<Instant>,
}

impl Watch {
    pub(crate) fn new(jail: Arc<Jail>, limits: Limits, home: Option<HomeWalk>, events: Arc<Events>) -> Self {
        let (home, sampler, was_woken) = (home.map(|walk| walk.home), OnceLock::new(), false.into());
        Self { jail, limits, home, events, sampler, was_woken, reported: Mutex::default(), stopped: OnceLock::new() }
    }

    /// The thread ends once the watch is dropped.
    pub(crate) fn start(self: &Arc<Self>) -> Result<()> {
        let watch = Arc::downgrade(self);
        let sampler = thread::Builder::new().name("limits".into()).spawn(move || Self::keep(&watch));
        let sampler = sampler.cannot("watch", "the server's limits")?;
        self.sampler.get_or_init(|| sampler.thread().clone());
        Ok(())
    }

    /// The server has been given work.
    pub(crate) fn wake(&self) {
        if !self.was_woken.swap(true, Ordering::Relaxed) {
            self.sampler.get().inspect(|sampler| sampler.unpark());
        }
    }

    /// Samples at once, so that a server whose work was short is held to its limits too.
    pub(crate) fn check_now(&self) {
        self.check_processes();
        if let Some(mut home) = self.home.as_ref().and_then(|home| home.try_lock()).filter(|home| home.is_small()) {
            self.check_home(&mut home);
        }
    }

    pub(crate) fn has_stopped_server(&self) -> bool {
        self.stopped.get().is_some()
    }

    fn keep(watch: &Weak<Self>) {
        JAILS.fetch_add(1, Ordering::Relaxed);
        let (mut usage, mut quiet_turns) = (None::<Usage>, 0_u32);
        while let Some(watch) = watch.upgrade() {
            let start = Instant::now();
            let has_run =
                watch.was_woken.swap(false, Ordering::Relaxed) || !usage.as_ref().is_some_and(Usage::is_current);
            quiet_turns = if has_run { 0 } else { quiet_turns.wrapping_add(1) };
            let is_idle = quiet_turns >= SAMPLES_UNTIL_IDLE;
            if !is_idle || quiet_turns % GLANCES_PER_SAMPLE == 0 {
                usage = watch.check_processes();
                watch.walk_home_if_due(!is_idle);
            }
            if let Some(since) = watch.stopped.get() {
                watch.kill_after_grace(*since);
                break;
            }
            let pause = match is_idle {
                true => IDLE_INTERVAL_PER_JAIL * JAILS.load(Ordering::Relaxed),
                false => start.elapsed() * REST_FACTOR,
            };
            let pause = pause.clamp(INTERVAL, Duration::from_secs(1));
            watch.jail.expect_us_after(pause);
            drop(watch);
            if is_idle { thread::park_timeout(pause) } else { thread::sleep(pause) }
        }
        JAILS.fetch_sub(1, Ordering::Relaxed);
    }

    /// On a thread of its own, so that a large home does not delay the samples. If there is none, it stays due.
    fn walk_home_if_due(self: &Arc<Self>, has_run: bool) {
        if self.home.as_ref().and_then(|home| home.try_lock()).is_some_and(|mut home| home.is_due(has_run)) {
            let watch = Arc::clone(self);
            let walk = move || watch.home.iter().for_each(|home| watch.check_home(&mut home.lock()));
            let _ = thread::Builder::new().name("home".into()).spawn(walk);
        }
    }

    fn check_processes(&self) -> Option<Usage> {
        let Limits { memory, processes, open_files, .. } = self.limits;
        let usage = Usage::sample(self.jail.gauges())
            .inspect_err(|cause| self.stop("memory", memory, format!("its use cannot be measured: {cause}")))
            .ok()?;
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
        Some(usage)
    }

    pub(crate) fn check_memory_folders(&self) {
        if usage::is_full(&self.jail.gauges().tmp) {
            self.note_refusals("tmp", self.limits.tmp, "write no more to /tmp");
        }
        if self.home.is_none() && usage::is_full(&self.jail.gauges().home) {
            self.note_refusals("home", self.limits.home, "write no more to its home");
        }
    }

    fn check_home(&self, home: &mut KeptHome) {
        if let Some(used) = home.inherited.take() {
            let (folder, used, limit) = (home.folder.display(), ByteSize(used).rounded(), self.limits.home);
            self.events.push(Event::Notice(format!(
                "{folder} holds {used}, past the `home` limit of {limit}; the server is stopped if that grows"
            )));
        }
        let finding = match home.walk() {
            Ok(None) => return,
            Ok(Some(used)) => format!("{} holds {}", home.folder.display(), ByteSize(used).rounded()),
            Err(cause) => format!("{} cannot be measured: {cause}", home.folder.display()),
        };
        self.stop("home", self.limits.home, finding);
    }

    pub(crate) fn stop(&self, key: &str, limit: impl Display, finding: String) {
        if self.has_stopped_server() {
            return;
        }
        self.stopped.get_or_init(|| {
            self.report(key, format!("the server was stopped at its `{key}` limit of {limit}: {finding}"));
            Instant::now()
        });
        self.jail.terminate();
        self.wake();
    }

    fn kill_after_grace(&self, since: Instant) {
        let memory = || {
            Usage::sample(self.jail.gauges()).ok().filter(|usage| usage.threads > 0).map(|usage| usage.memory_at_most)
        };
        let most = memory().map(|now| now.max(self.limits.memory.0) + self.limits.memory.0 / GRACE_GROWTH_DIVISOR);
        let is_within_bounds = || memory().zip(most).is_some_and(|(now, most)| now <= most);
        while since.elapsed() < GRACE && is_within_bounds() {
            thread::sleep(GRACE_INTERVAL);
        }
        self.jail.kill();
    }

    fn note_refusals(&self, key: &'static str, limit: impl Display, consequence: &str) {
        if self.reported.lock().insert(key) {
            self.report(key, format!("the server reached its `{key}` limit of {limit}, and can {consequence}"));
        }
    }

    fn report(&self, key: &str, message: String) {
        self.events.push(Event::LimitPassed(format!("{message}; raise it with `--limit {key}=…`")));
    }
}
