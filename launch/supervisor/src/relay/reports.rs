//! Telling the supervisor what the relay turned down.

use std::fmt::Display;

use sealcask_manifests::NetRule;

use super::Denial;
use super::allowlist::Destination;

pub(crate) enum Report {
    Denied(Denial),
    /// A `connect` waits until this rule is settled.
    Wanted(NetRule),
    /// Why the broker failed a request, or sent it without its secret.
    Brokered(String),
    /// Something that no grant would mend. One line, safe for a terminal.
    Failed(String),
}

pub(super) struct Reports(Box<dyn Fn(Report) + Send + Sync>);

impl Reports {
    pub(super) fn new(report: impl Fn(Report) + Send + Sync + 'static) -> Self {
        Self(Box::new(report))
    }

    pub(super) fn denied(&self, denial: Denial) {
        self.0(Report::Denied(denial));
    }

    pub(super) fn brokered(&self, problem: String) {
        self.0(Report::Brokered(problem));
    }

    pub(super) fn wanted(&self, rule: NetRule) {
        self.0(Report::Wanted(rule));
    }

    pub(super) fn unreachable(&self, destination: &Destination, cause: impl Display) {
        self.failed(format!("cannot connect to {destination}: {cause}"));
    }

    pub(super) fn failed(&self, message: String) {
        self.0(Report::Failed(message));
    }
}
