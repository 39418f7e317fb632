//! `sealcask logs`

use clap::Args;
use sealcask_host::Host;
use sealcask_manifests::{Name, Result};
use serde_json::json;

use crate::output;

#[derive(Args)]
pub(crate) struct LogsArgs {
    /// The server
    name: Name,
    /// How many of the last lines to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 200)]
    lines: usize,
}

impl LogsArgs {
    pub(super) fn run(self) -> Result<()> {
        let log = Host::of_this_user()?.activity(&self.name)?.log()?;
        let lines: Vec<&str> = log.lines().collect();
        let lines = &lines[lines.len().saturating_sub(self.lines)..];
        output::data(&json!({"name": self.name, "lines": lines}))?;
        if lines.is_empty() {
            output::note(format_args!("`{}` has written nothing to stderr", self.name));
            return Ok(());
        }
        output::report(lines.join("\n"))
    }
}
