//! The flags by which a host sets a server's guard.

use clap::Args;
use sealcask_manifests::{ByteSize, GuardSwitch};
use sealcask_supervisor::GuardSettings;

#[derive(Args, Clone)]
#[command(next_help_heading = "Guard")]
pub(crate) struct GuardArgs {
    /// Offer only the tools that match this name or glob
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    allow_tool: Option<Vec<String>>,
    /// Hide and refuse the tools that match this name or glob
    #[arg(long, value_name = "TOOL", value_delimiter = ',')]
    deny_tool: Vec<String>,
    /// Refuse the server's requests to use the client's model
    #[arg(long)]
    no_sampling: bool,
    /// Cut a longer result to this size, with a note that says so
    #[arg(long, value_name = "SIZE")]
    max_result: Option<ByteSize>,
    /// Switch off a part of the guard: pins, schemas, sanitize or redact
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    guard_off: Vec<GuardSwitch>,
}

impl GuardArgs {
    pub(crate) fn settings(&self) -> GuardSettings {
        GuardSettings {
            off: self.guard_off.iter().copied().collect(),
            allow_tools: self.allow_tool.clone(),
            deny_tools: self.deny_tool.clone(),
            refuse_sampling: self.no_sampling,
            max_result: self.max_result,
        }
    }
}
