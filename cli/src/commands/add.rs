//! `sealcask add`

use sealcask_adopt::{Answers, ClientConfig, ClientEntry, own_command};
use sealcask_host::Pin;
use sealcask_manifests::text::one_line;
use sealcask_manifests::{EnvGrant, ErrorKind, Name, Need, Result};
use sealcask_sealer::Named;
use serde_json::json;

use crate::spec_args::SpecArgs;
use crate::terminal::Terminal;
use crate::{output, permits};

#[derive(clap::Args)]
pub(crate) struct AddArgs {
    /// Ask nothing: accept what the catalog or a listing permits, and trust no new signer
    #[arg(short, long)]
    yes: bool,
    /// Write the entry into this client's own config, as in claude-code, codex, cursor, gemini, opencode or vscode
    #[arg(long)]
    client: Option<String>,
    /// Answer one of the server's needs, with a value or with your variable of that name
    #[arg(long, value_name = "NAME[=VALUE]")]
    // Parsed later: clap would quote it in an error.
    set: Vec<String>,
    #[command(flatten)]
    spec: SpecArgs,
}

impl AddArgs {
    pub(super) fn run(self) -> Result<()> {
        let given = self.set.iter().map(|text| text.parse()).collect::<Result<Vec<EnvGrant>>>();
        let given = given.map_err(|error| error.with_kind(ErrorKind::Usage))?;
        let (command, named, sealer) =
            (own_command()?, self.spec.into_bound()?, Terminal::new(self.yes).sealer(false)?);
        let config_for = |name: &Name| self.client.as_ref().map(|client| ClientConfig::of(client, name)).transpose();
        let check = |name: &Name, needs: &[Need]| Answers::check(needs, &given).and(config_for(name).map(drop));
        if let Named::SelfNamed(spec) = &named {
            sealer.check_name_is_free_for(spec)?;
            output::note(one_line(&format!("`{}` is {}", spec.name, spec.source.without_credentials())));
        }
        let image = match named {
            Named::Spec(spec) | Named::SelfNamed(spec) => {
                check(&spec.name, &spec.needs).and_then(|()| sealer.add(*spec, permits::show_spec))?
            }
            Named::Image(reference) => sealer.add_published(&reference, |manifest| {
                permits::show_bundle(manifest);
                check(&manifest.name, &manifest.about().needs)
            })?,
        };
        let (manifest, digest) = (image.manifest(), image.digest());
        let entry = ClientEntry::new(sealer.host(), command, &image, Answers::gather(&sealer, manifest, &given)?)?;
        let config = config_for(&manifest.name)?;
        let (name, version, tools) = (&manifest.name, &manifest.version, manifest.definitions.tool_names());
        config.iter().try_for_each(|config| config.write(&sealer, &entry, &Pin::of(&image)))?;
        let config = config.map(|config| config.path.display().to_string());
        if output::is_json() {
            return output::data(
                &json!({"name": name, "version": version, "digest": digest, "tools": tools, "entry": entry, "config": config, "unmet": entry.answers.unmet}),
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
        entry.advice().into_iter().for_each(|line| output::note(one_line(&line)));
        Ok(())
    }
}
