//! A kept home's size. A walk of a large one is dear, so it is made only when the home may have grown.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use sealcask_jail::{Home, JailPlan};
use sealcask_manifests::{IoContext, Result};

const INTERVAL: Duration = Duration::from_millis(250);
/// A walk is followed by a pause this many times as long: short if the home is likely to be too large by now.
const SHORT_REST: u32 = 20;
const LONG_REST: u32 = 500;

/// A home that starts out too large may still grow by this part of its limit, for a journal or a log.
const SLACK_DIVISOR: u64 = 16;
/// How long a launch waits for the first walk. Past that, what the server writes first may count as already there.
const FIRST_WALK_PATIENCE: Duration = Duration::from_millis(50);

/// The walk that finds what a home holds before its server starts.
pub(crate) struct HomeWalk {
    pub(super) home: Arc<Mutex<KeptHome>>,
    done: Receiver<()>,
}

impl HomeWalk {
    /// `None` for an ephemeral home.
    pub(crate) fn begin(plan: &JailPlan) -> Result<Option<Self>> {
        let Home::Kept(folder) = &plan.home else { return Ok(None) };
        let home = Arc::new(Mutex::new(KeptHome::new(folder.clone(), plan.program.limits.home.0)));
        let (walked, (until_done, done)) = (Arc::clone(&home), mpsc::channel());
        // A failure is met again by the next walk.
        let walk = move || drop((walked.lock().walk(), until_done));
        thread::Builder::new().name("home".into()).spawn(walk).cannot("measure", folder)?;
        Ok(Some(Self { home, done }))
    }

    pub(crate) fn allow_time(&self) {
        let _ = self.done.recv_timeout(FIRST_WALK_PATIENCE);
    }
}

pub(super) struct KeptHome {
    pub(super) folder: PathBuf,
    limit: u64,
    /// The least that it has been seen to hold.
    least: Option<u64>,
    /// What it held at the start if that was too much, until the user has been told.
    pub(super) inherited: Option<u64>,
    walked: Instant,
    /// The processor time of the last walk.
    cost: Duration,
    headroom: u64,
    /// What the home's file system held when it was last asked, and how much that has risen since the last walk.
    disk_use: Option<u64>,
    disk_growth: u64,
    has_server_run: bool,
}

impl KeptHome {
    fn new(folder: PathBuf, limit: u64) -> Self {
        let (walked, cost) = (Instant::now(), Duration::ZERO);
        Self {
            folder,
            limit,
            least: None,
            inherited: None,
            walked,
            cost,
            headroom: 0,
            disk_use: None,
            disk_growth: 0,
            has_server_run: true,
        }
    }

    /// Whether a walk is quick enough to wait for.
    pub(super) fn is_small(&self) -> bool {
        self.cost < INTERVAL
    }

    pub(super) fn is_due(&mut self, has_server_run: bool) -> bool {
        let disk_use = self.ask_disk();
        self.disk_growth += disk_use.zip(self.disk_use).map_or(0, |(now, before)| now.saturating_sub(before));
        self.disk_use = disk_use;
        self.has_server_run |= has_server_run;
        let rest = match (self.has_server_run, self.disk_growth > self.headroom) {
            (false, false) => return false,
            (true, true) => SHORT_REST,
            _ => LONG_REST,
        };
        self.walked.elapsed() >= INTERVAL.max(self.cost * rest)
    }

    fn ask_disk(&self) -> Option<u64> {
        let disk = rustix::fs::statvfs(&self.folder).ok()?;
        Some(disk.f_blocks.saturating_sub(disk.f_bfree).saturating_mul(disk.f_frsize))
    }

    /// What it holds, if that is too much.
    pub(super) fn walk(&mut self) -> io::Result<Option<u64>> {
        let processor_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let start = processor_time();
        self.disk_use = self.ask_disk();
        let used = sealcask_jail::disk_usage(&self.folder)?;
        (self.walked, self.cost) = (Instant::now(), processor_time().saturating_sub(start));
        if self.least.is_none() && used > self.limit {
            self.inherited = Some(used);
        }
        let least = *self.least.insert(self.least.map_or(used, |least| least.min(used)));
        let allowed = if least > self.limit { least + self.limit / SLACK_DIVISOR } else { self.limit };
        (self.headroom, self.disk_growth, self.has_server_run) = (allowed.saturating_sub(used), 0, false);
        Ok(Some(used).filter(|used| *used > allowed))
    }
}
