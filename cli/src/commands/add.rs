//! `sealcask add`

use sealcask_adopt::{ClientEntry, own_command};
use sealcask_manifests::Result;
use serde_json::json;

use crate::spec_args::SpecArgs;
use crate::terminal::Terminal;
use crate::{output, permits};

#[derive(clap::Args)]
pub(crate) struct AddArgs {
    /// Accept the network and secrets that the catalog's spec asks for
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    spec: SpecArgs,
}

impl AddArgs {
    pub(super) fn run(self) -> Result<()> {
        let command = own_command()?;
        let image = Terminal::new(self.yes).sealer(false)?.add(self.spec.into_spec()?, permits::show_spec)?;
        let (manifest, digest, entry) = (image.manifest(), image.digest(), ClientEntry::new(command, &image));
        let (name, version, tools) = (&manifest.name, &manifest.version, manifest.definitions.tool_names());
        if output::is_json() {
            return output::data(
                &json!({"name": name, "version": version, "digest": digest, "tools": tools, "entry": entry}),
            );
        }
        output::note(format_args!(
            "Added {name} {version}, with {} tool(s). Paste this into your client's config:",
            tools.len()
        ));
        output::report_json(&json!({"mcpServers": {name.as_str(): &entry}}))?;
        entry.advice().into_iter().for_each(output::note);
        Ok(())
    }
}
