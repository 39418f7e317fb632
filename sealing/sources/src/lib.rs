//! Resolve and fetch servers and runtimes into pinned file trees.

mod address;
mod any_archive;
mod assemble;
mod base;
mod binary;
mod conda;
mod ecosystem;
mod elf;
mod fetch;
mod forbidden;
mod host_roots;
mod host_settings;
mod local_file;
mod locking;
mod memo;
mod npm;
mod private_files;
mod programs;
mod progress;
mod python;
mod toolchain;

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use sealcask_manifests::Result;
use sealcask_places::{Places, ensure_private_folder};
use sealcask_tree::Spool;

pub use ecosystem::default_name;
pub use fetch::Network;
pub use locking::check_fresh;
pub use progress::Progress;

/// Enough to hide a registry's latency, and about what npm itself uses.
const CONCURRENT_TASKS: usize = 16;

/// What one command needs to turn specs into locks and locks into trees. Work that it has done once is not repeated.
pub struct Sources {
    spool: Spool,
    downloads: fetch::Downloads,
    conda: conda::Channel,
    progress: Arc<dyn Progress>,
    places: Places,
}

impl Sources {
    pub fn new(places: &Places, network: Network, progress: Arc<dyn Progress>) -> Result<Self> {
        // The cache is on a disk, where the temporary folder may be memory; but a read-only cache must work too.
        let new_spool = || {
            let in_cache = ensure_private_folder(&places.cache).and_then(|()| Spool::new_in(&places.cache));
            in_cache.or_else(|_| Spool::new_in(&std::env::temp_dir()))
        };
        Ok(Self {
            spool: new_spool()?,
            downloads: fetch::Downloads::new(&places.cache, network, new_spool()?),
            conda: conda::Channel::new(places),
            progress,
            places: places.clone(),
        })
    }

    /// Runs `task` on many items at once. The first failure in the items' order is the one reported.
    fn each<T: Sync, U: Send>(&self, items: &[T], task: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut done = Vec::new();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(item) = items.get(index) else { return done };
                let outcome = task(item);
                if outcome.is_err() {
                    next.fetch_max(items.len(), Ordering::Relaxed);
                }
                done.push((index, outcome));
            }
        };
        let mut outcomes: Vec<(usize, Result<U>)> = thread::scope(|scope| {
            let workers: Vec<_> = (0..items.len().min(CONCURRENT_TASKS)).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
        });
        outcomes.sort_by_key(|(index, _)| *index);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }
}

/// Runs two tasks at once. They may wait for the network, so they stay off the pool that does the computing.
fn both<A: Send, B>(first: impl FnOnce() -> Result<A> + Send, second: impl FnOnce() -> Result<B>) -> Result<(A, B)> {
    thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        Ok((first.join().unwrap_or_else(|panic| resume_unwind(panic))?, second?))
    })
}
