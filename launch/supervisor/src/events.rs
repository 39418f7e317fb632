//! What happens to a running server that its user should hear of.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::relay::Report;

const MAX_WAITING: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Names the limit, and says whether the server was stopped for it. Each limit is reported once.
    LimitPassed(String),
    ConnectionDenied {
        destination: String,
        message: String,
    },
    /// An allowed destination could not be reached. No grant would mend it.
    ConnectionFailed(String),
}

impl From<Report> for Event {
    fn from(report: Report) -> Self {
        match report {
            Report::Denied(denial) => {
                Self::ConnectionDenied { destination: denial.destination().to_owned(), message: denial.to_string() }
            }
            Report::Failed(message) => Self::ConnectionFailed(message),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::LimitPassed(message) | Self::ConnectionDenied { message, .. } | Self::ConnectionFailed(message)) =
            self;
        out.write_str(message)
    }
}

/// A queue that the server cannot make grow without bound.
#[derive(Clone, Default)]
pub(crate) struct Events(Arc<Mutex<Vec<Event>>>);

impl Events {
    pub(crate) fn push(&self, event: Event) {
        let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if waiting.len() < MAX_WAITING || matches!(event, Event::LimitPassed(_)) {
            waiting.push(event);
        }
    }

    pub(crate) fn take(&self) -> Vec<Event> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
