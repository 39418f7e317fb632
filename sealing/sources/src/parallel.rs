//! Running tasks that wait for the network at the same time.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use sealcask_manifests::Result;

/// Enough to hide a registry's latency, and about what npm itself uses.
const CONCURRENT_TASKS: usize = 16;

/// Runs `task` on many items at once. The first failure in the items' order is the one reported.
pub(crate) fn each<T: Sync, U: Send>(items: &[T], task: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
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

/// Runs two tasks at once. They may wait for the network, so they stay off the pool that does the computing.
pub(crate) fn both<A: Send, B>(
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        Ok((first.join().unwrap_or_else(|panic| resume_unwind(panic))?, second?))
    })
}
