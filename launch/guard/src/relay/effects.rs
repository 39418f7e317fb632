//! What the guard wants done.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Changes, Kind};

#[derive(Debug, Default)]
pub struct Effects {
    /// Whole lines, each with its line feed.
    pub to_client: String,
    /// Whole lines, each with its line feed.
    pub to_server: String,
    /// Cleaned text for stderr.
    pub log: String,
    pub events: Vec<Event>,
    /// How many more events there would be, had the server not caused too many.
    pub events_left_out: u64,
}

/// Something for the audit log. No event holds a secret, an argument or a result.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Call {
        tool: String,
        request_bytes: usize,
        reply_bytes: usize,
        duration: Duration,
        outcome: Outcome,
    },
    Refusal {
        reason: String,
    },
    /// A reply reached the client other than as the server wrote it. `subject` is the tool, or else the method.
    Alteration {
        subject: String,
        changes: Changes,
        was_cut: bool,
    },
    /// A definition that is not pinned was kept from the client. Each is reported once.
    Withheld {
        kind: Kind,
        definition: Value,
        reason: String,
    },
}

/// How a tool call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// The server asked for input or started a task.
    Continued,
    /// The tool reported a failure.
    ToolError,
    /// The server answered with an error.
    Error,
    /// The server exited, or its reply was malformed.
    NoReply,
    /// The call never reached the server.
    Refused,
    /// The call never reached the server, because of the input schema.
    InvalidArguments,
    InvalidResult,
    TimedOut,
    Cancelled,
}

impl Effects {
    pub(super) fn send_to_client(&mut self, line: &str) {
        push_line(&mut self.to_client, line);
    }

    pub(super) fn send_to_server(&mut self, line: &str) {
        push_line(&mut self.to_server, line);
    }
}

fn push_line(lines: &mut String, line: &str) {
    lines.reserve(line.len() + 1);
    lines.push_str(line);
    lines.push('\n');
}
