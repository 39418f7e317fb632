//! A kept home's size. A walk of a large one is dear, so it is made only when the home may have grown.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

const INTERVAL: Duration = Duration::from_millis(250);
/// A walk is followed by a pause this many times as long: short if the home is likely to be too large by now.
const SHORT_REST: u32 = 20;
const LONG_REST: u32 = 500;

pub(super) struct KeptHome {
    pub(super) folder: PathBuf,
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
    pub(super) fn new(folder: PathBuf) -> Self {
        let (walked, cost) = (Instant::now(), Duration::ZERO);
        Self { folder, walked, cost, headroom: 0, disk_use: None, disk_growth: 0, has_server_run: true }
    }

    /// Whether a walk is quick enough to wait for.
    pub(super) fn is_small(&self) -> bool {
        self.cost < INTERVAL
    }

    pub(super) fn is_due(&mut self, has_server_run: bool) -> bool {
        let disk = rustix::fs::statvfs(&self.folder).ok();
        let disk_use = disk.map(|disk| disk.f_blocks.saturating_sub(disk.f_bfree).saturating_mul(disk.f_frsize));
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

    /// What it holds, if that is too much.
    pub(super) fn walk(&mut self, limit: u64) -> io::Result<Option<u64>> {
        let processor_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let start = processor_time();
        let used = sealcask_jail::disk_usage(&self.folder)?;
        (self.walked, self.cost) = (Instant::now(), processor_time().saturating_sub(start));
        (self.headroom, self.disk_growth, self.has_server_run) = (limit.saturating_sub(used), 0, false);
        Ok(Some(used).filter(|used| *used > limit))
    }
}
