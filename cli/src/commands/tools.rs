//! `sealcask tools`

use clap::Args;
use sealcask_host::{BundleRef, Host, LaunchOptions};
use sealcask_manifests::Result;
use serde_json::{Value, json};

use crate::output;

const SHOWN_CHARACTERS: usize = 100;

#[derive(Args)]
pub(crate) struct ToolsArgs {
    /// A .cask file, an installed NAME, or NAME@sha256:DIGEST
    bundle: BundleRef,
    #[command(flatten)]
    options: LaunchOptions,
}

impl ToolsArgs {
    pub(super) fn run(self) -> Result<()> {
        let tools = Host::of_this_user()?.tools(&self.bundle, &self.options)?;
        output::data(&json!({ "tools": tools }))?;
        let cells = |tool: &Value| {
            let summary = tool["description"].as_str().unwrap_or_default().trim().lines().next().unwrap_or_default();
            let access = if tool["annotations"]["readOnlyHint"] == true { "read-only" } else { "" };
            [
                tool["name"].as_str().unwrap_or_default().to_owned(),
                access.to_owned(),
                summary.chars().take(SHOWN_CHARACTERS).collect(),
            ]
        };
        let table = output::table(["TOOL", "MARKED", "DESCRIPTION"], tools.iter().map(cells));
        output::report(if tools.is_empty() { "no tool is signed or approved" } else { &table })
    }
}
