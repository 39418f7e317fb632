//! What is recorded. No event has a place for an argument, a result or the value of a variable.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_access::Right;
use sealcask_guard::{Changes, Event, Outcome};
use sealcask_manifests::{Error, GuardSwitch, Sha256};
use serde::{Deserialize, Serialize};

use crate::Plan;

/// A name or a reason may be a server's own text.
const MAX_TEXT_BYTES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuditEvent {
    Launch {
        signers: Vec<String>,
        /// By the signer.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        labels: BTreeMap<String, String>,
        grants: Vec<String>,
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        guard_off: BTreeSet<GuardSwitch>,
    },
    Exit {
        status: u8,
    },
    /// A launch, a message or a definition was refused.
    Refusal {
        reason: String,
        /// That of a refused launch.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        exit_code: Option<u8>,
    },
    /// A connection was denied.
    Denial {
        destination: String,
    },
    Limit {
        reason: String,
    },
    Call {
        tool: String,
        request_bytes: u64,
        reply_bytes: u64,
        duration_ms: u64,
        outcome: Outcome,
    },
    /// A reply reached the client other than as the server wrote it.
    Alteration {
        /// The tool, or else the method.
        subject: String,
        /// How many characters became markers.
        characters: u64,
        /// The names of the secrets that were redacted.
        secrets: BTreeSet<String>,
        cut: bool,
    },
    /// The gateway decided on a call to this server.
    Route {
        tool: String,
        /// The servers whose results had reached the client.
        sources: Vec<String>,
        missing: Vec<String>,
        decision: Decision,
    },
    Approval {
        definitions: Vec<String>,
    },
    /// A name has come to stand for this bundle.
    Install {
        version: String,
        origin: Option<String>,
        replaced: Option<Sha256>,
    },
    Removal,
    /// A fleet file has taken effect. Each install and removal is a record of its own.
    Sync {
        origin: String,
        serial: u64,
        sha256: Sha256,
        signers: Vec<String>,
    },
    Policy {
        file: String,
        /// `None` if it is gone.
        sha256: Option<Sha256>,
        /// Empty unless sealcask made them.
        changes: Vec<String>,
    },
    /// The user has given a right, or refused it, or taken it back.
    Grant {
        right: String,
        /// `once`, `always`, `no` or `withdrawn`.
        answer: String,
    },
    /// Opens each file but the first.
    Rotation {
        oldest_file: u64,
    },
    /// A crash left the log with an unfinished end.
    Recovery {
        dropped_bytes: u64,
        lost_records: u64,
    },
    /// So many records are not in the log.
    Gap {
        records: u64,
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allowed,
    /// The user was asked. Their answer is a record of its own.
    Asked,
    /// The user said yes.
    Approved,
    Refused,
}

impl AuditEvent {
    /// The values of a record's `kind`.
    pub const KINDS: [&str; 17] = [
        "launch",
        "exit",
        "refusal",
        "denial",
        "limit",
        "call",
        "alteration",
        "route",
        "approval",
        "grant",
        "install",
        "removal",
        "sync",
        "policy",
        "rotation",
        "recovery",
        "gap",
    ];

    pub(crate) fn launch(plan: &Plan) -> Self {
        let signers = plan.trusted.signers().iter().map(ToString::to_string).collect();
        let guard_off = plan.options.guard_off.iter().copied().collect();
        let labels = plan.trusted.labels().iter().map(|(signer, label)| (signer.to_string(), label.clone())).collect();
        Self::Launch { signers, labels, grants: plan.grants(), guard_off }
    }

    pub fn grant(right: &Right, answer: &str) -> Self {
        Self::Grant { right: right.to_string(), answer: answer.to_owned() }
    }

    pub fn refused_launch(error: &Error) -> Self {
        Self::Refusal { reason: bounded(error.summary()), exit_code: Some(error.kind().exit_code()) }
    }

    pub(super) fn unwritten(records: u64) -> Self {
        Self::Gap { records, reason: "the log could not be written".to_owned() }
    }

    pub(crate) fn refusal(reason: String) -> Self {
        Self::Refusal { reason: bounded(reason), exit_code: None }
    }
}

impl From<Event> for AuditEvent {
    fn from(event: Event) -> Self {
        match event {
            Event::Call { tool, request_bytes, reply_bytes, duration, outcome } => Self::Call {
                tool: bounded(tool),
                request_bytes: request_bytes as u64,
                reply_bytes: reply_bytes as u64,
                duration_ms: duration.as_millis().try_into().unwrap_or(u64::MAX),
                outcome,
            },
            Event::Alteration { subject, changes: Changes { characters, secrets }, was_cut } => {
                Self::Alteration { subject: bounded(subject), characters, secrets, cut: was_cut }
            }
            Event::Refusal { reason } | Event::Withheld { reason, .. } => Self::refusal(reason),
        }
    }
}

fn bounded(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text
}
