//! Telling the user of the pages that a server wants opened.

use std::collections::VecDeque;
use std::io::Write;
use std::time::{Duration, Instant};

use super::Running;
use crate::launch::Opening;

const MAX_IN_SPAN: usize = 5;
const SPAN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Openings {
    recent: VecDeque<Instant>,
    /// The client has yet to hear of these.
    untold: VecDeque<Opening>,
}

impl Running {
    pub(super) fn open(&mut self, asked: &str) {
        let Some(mut opening) = self.server.opening(asked) else { return };
        self.openings.recent.retain(|at| at.elapsed() < SPAN);
        if self.openings.recent.len() >= MAX_IN_SPAN {
            return self
                .warn(format_args!("no more than {MAX_IN_SPAN} pages that the server opens are shown in a minute"));
        }
        self.openings.recent.push_back(Instant::now());
        let shown = self.cleaner.text(&opening.message).into_owned();
        if shown != opening.message {
            opening = Opening { address: None, message: format!("{shown} (it held a secret, so it may not work)") };
        }
        // A warning would be cut short, and shown only once.
        self.guard.effects().log.extend(["sealcask: ", &opening.message, "\n"]);
        // The log of a server that is only observed is shown when it fails, which is too late to sign in.
        if self.plan.is_none() {
            return drop(writeln!(std::io::stderr(), "sealcask: {}", opening.message));
        }
        self.keep_denied(&opening.message, None);
        self.guard.request_affected(&opening.message);
        self.openings.untold.truncate(MAX_IN_SPAN);
        self.openings.untold.push_back(opening);
    }

    pub(in crate::mcp::session) fn take_opening(&mut self) -> Option<Opening> {
        self.openings.untold.pop_front()
    }
}
