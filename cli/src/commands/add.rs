//! `sealcask add`

use sealcask_adopt::{ClientConfig, ClientEntry, own_command};
use sealcask_host::Pin;
use sealcask_manifests::Result;
use sealcask_manifests::text::one_line;
use serde_json::json;

use crate::spec_args::SpecArgs;
use crate::terminal::Terminal;
use crate::{output, permits};

#[derive(clap::Args)]
pub(crate) struct AddArgs {
    /// Accept the network and secrets that the catalog's spec asks for
    #[arg(short, long)]
    yes: bool,
    /// Write the entry into this client's own config, as in claude-code, codex, cursor, gemini, opencode or vscode
    #[arg(long)]
    client: Option<String>,
    #[command(flatten)]
    spec: SpecArgs,
}

impl AddArgs {
    pub(super) fn run(self) -> Result<()> {
        let (command, spec, sealer) =
            (own_command()?, self.spec.into_bound_spec()?, Terminal::new(self.yes).sealer(false)?);
        let config = self.client.map(|client| ClientConfig::of(&client, &spec.name)).transpose()?;
        let image = sealer.add(spec, permits::show_spec)?;
        let (manifest, digest, entry) =
            (image.manifest(), image.digest(), ClientEntry::new(sealer.host(), command, &image)?);
        let (name, version, tools) = (&manifest.name, &manifest.version, manifest.definitions.tool_names());
        config.iter().try_for_each(|config| config.write(&sealer, &entry, &Pin::of(&image)))?;
        let config = config.map(|config| config.path.display().to_string());
        if output::is_json() {
            return output::data(
                &json!({"name": name, "version": version, "digest": digest, "tools": tools, "entry": entry, "config": config}),
            );
        }
        let added = format!("Added {name} {version}, with {} tool(s)", tools.len());
        if let Some(config) = config {
            output::report(format_args!("{added}, to {}. Restart the client to use it.", one_line(&config)))?;
        } else {
            output::note(format_args!("{added}. Paste this into your client's config, or next time pass `--client`:"));
            output::report_json(&json!({"mcpServers": {name.as_str(): &entry}}))?;
            output::note(
                "It runs whatever you install or update under that name. `sealcask adopt` pins it to a digest.",
            );
        }
        entry.advice().into_iter().for_each(output::note);
        Ok(())
    }
}
