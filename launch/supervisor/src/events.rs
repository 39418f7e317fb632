//! What happens to a running server that its user should hear of.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};
use sealcask_manifests::{IoContext, NetRule, Result};
use sealcask_protection::Refusal;

use crate::relay::{Denial, Report};

const MAX_WAITING: usize = 1024;

pub(crate) enum Event {
    /// Names the limit, and says whether the server was stopped for it. Each limit is reported once.
    LimitPassed(String),
    ConnectionDenied(Denial),
    /// A `connect` waits until this rule is settled.
    ConnectionWanted(NetRule),
    PathDenied(Refusal),
    /// Why the broker failed a request, or sent it without its secret.
    Brokered(String),
    /// Something that the user should know, and that has made no call fail.
    Notice(String),
    /// An allowed destination could not be reached. No grant would mend it.
    ConnectionFailed(String),
}

impl From<Report> for Event {
    fn from(report: Report) -> Self {
        match report {
            Report::Denied(denial) => Self::ConnectionDenied(denial),
            Report::Brokered(problem) => Self::Brokered(problem),
            Report::Wanted(rule) => Self::ConnectionWanted(rule),
            Report::Failed(message) => Self::ConnectionFailed(message),
        }
    }
}

/// A queue that the server cannot make grow without bound. Each push makes it readable, until it is silenced.
pub(crate) struct Events {
    waiting: Mutex<Vec<Event>>,
    dropped_denials: AtomicU64,
    bell: OwnedFd,
}

impl Events {
    pub(crate) fn new() -> Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).cannot("watch", "the server")?;
        Ok(Self { waiting: Mutex::default(), dropped_denials: 0.into(), bell })
    }

    pub(crate) fn push(&self, event: Event) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MAX_WAITING || matches!(event, Event::LimitPassed(_) | Event::ConnectionWanted(_)) {
            waiting.push(event);
            // It fails only if it is readable already.
            let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
        } else if matches!(event, Event::ConnectionDenied(_)) {
            self.dropped_denials.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub(crate) fn take_dropped_denials(&self) -> u64 {
        self.dropped_denials.swap(0, Ordering::Relaxed)
    }

    pub(crate) fn silence(&self) {
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
    }

    pub(crate) fn take(&self) -> Vec<Event> {
        std::mem::take(&mut self.waiting.lock())
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
