//! `sealcask add`

use std::path::Path;

use sealcask_jail::Scratch;
use sealcask_manifests::{Error, IoContext, Platform, Result, Source, Spec, catalog};
use sealcask_places::{Places, ensure_private_folder};
use sealcask_sources::Network;
use serde_json::json;

use super::client_entry::ClientEntry;
use super::project::{unless_only_later, working_folder};
use super::spec_args::{SpecArgs, introduce};
use super::{Project, Sealer, history_folder, kept_folder};
use crate::commands::trust::{check_may_seal, install_own, load_policies};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Accept the network and secrets that the catalog's spec asks for
    #[arg(short, long)]
    yes: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    spec: SpecArgs,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let (places, folder) = (Places::from_env()?, working_folder()?);
        let mut spec = self.spec.into_spec()?;
        spec.source = from_anywhere(spec.source, &folder)?;
        check_may_seal(&places)?;
        load_policies(&places)?.ceiling().check_permissions(&spec.permissions)?;
        sealcask_jail::probe()?;
        introduce(&spec);
        if !self.yes && asks_unbidden(&spec) && !output::confirm("Allow that?")? {
            return Err(
                Error::other("nothing was added").help("to permit less, run `sealcask init`, and edit the spec")
            );
        }

        let (sealer, kept) = (Sealer::new(&places, Network::Online)?, kept_folder(&places, &spec.name));
        let earlier = Project::open(&kept).and_then(|project| project.read_lock()).ok().flatten();
        let lock = unless_only_later(sealer.lock(&spec, &folder, None).map_err(with_flags_for_keys)?, earlier.as_ref());
        let scratch = Scratch::new()?;
        let cask = scratch.path().join("added.cask");
        sealer.build(&spec, &folder, &lock, Platform::HOST, &cask)?;
        let digest = install_own(&places, &cask)?.digest();
        ensure_private_folder(&kept)?;
        Project::save(&history_folder(&places, &spec.name, digest), &spec, &lock)?;
        Project::save(&kept, &spec, &lock)?;

        let entry = ClientEntry::new(&spec, digest)?;
        let (name, version, tools) = (&spec.name, &lock.server.version, lock.definitions.tool_names());
        if self.json {
            return output::report_json(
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

/// The spec is kept far from here, so a relative path would lose its meaning.
fn from_anywhere(source: Source, folder: &Path) -> Result<Source> {
    let absolute = |path: &str| {
        let path = folder.join(path);
        let whole = path.canonicalize().cannot("open", &path)?.into_os_string().into_string();
        whole.map_err(|_| Error::other(format!("{} is not UTF-8", path.display())).help("rename it"))
    };
    Ok(match source {
        Source::Path(path) => Source::Path(absolute(&path)?),
        Source::Binary(file) if !file.contains("://") => Source::Binary(absolute(&file)?),
        other => other,
    })
}

/// Whether the catalog gives the server network or secrets. What the user typed needs no second yes.
fn asks_unbidden(spec: &Spec) -> bool {
    let permissions = catalog::find(&spec.source).map(|entry| entry.spec.permissions);
    permissions.is_some_and(|asked| !asked.network.is_empty() || !asked.secrets.is_empty())
}

fn with_flags_for_keys(error: Error) -> Error {
    let text = error.to_string();
    match text.contains("the spec") || text.contains("[check]") {
        true => error.help("`add` takes the spec's keys as flags: see `sealcask add --help`"),
        false => error,
    }
}
