//! `sealcask adopt`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use sealcask_adopt::{AdoptOptions, Outcomes, SummaryRow, adopt, undo};
use sealcask_clients::GrantChange;
use sealcask_manifests::{Error, ErrorKind, Result};
use serde_json::json;

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct AdoptArgs {
    /// The config [default: every one found, of this user and of the project in this folder]
    config: Option<PathBuf>,
    /// Ask nothing
    #[arg(short, long)]
    yes: bool,
    /// Show what would change, and download, start and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Restore the config as it was before it was adopted
    #[arg(long, conflicts_with_all = ["shared", "grant"])]
    undo: bool,
    /// Others use the config too: put nothing of this machine's in it, and its specs and locks beside it
    #[arg(long, requires = "config")]
    shared: bool,
    /// Change what an entry is granted, as in `files=read:~/notes`, `api=net:api.example.com:443` or `api=no-env:X`
    #[arg(long, value_name = "ENTRY=GRANT")]
    grant: Vec<String>,
}

impl AdoptArgs {
    pub(super) fn run(self) -> Result<ExitCode> {
        let Self { config, dry_run, shared, .. } = self;
        let sealer = Terminal::new(self.yes).sealer(false)?;
        if self.undo {
            return Ok(output::exit_code(
                undo(sealer.host(), config.as_deref(), dry_run, &**sealer.dialogue())?.failure,
            ));
        }
        let grants = self.grant.iter().map(|grant| parse_grant(grant)).collect::<Result<_>>()?;
        let Outcomes { done: rows, failure } = adopt(&sealer, &AdoptOptions { config, dry_run, shared, grants })?;
        let cells = |it: &SummaryRow| {
            [format!("{}:{}", it.config, it.line), it.entry.clone(), it.status.into(), it.detail.clone()]
        };
        output::data(&json!({"entries": rows}))?;
        let table = output::table(["CONFIG", "ENTRY", "STATUS", "DETAIL"], rows.iter().map(cells));
        output::report(if rows.is_empty() { "no server entries" } else { &table })?;
        Ok(output::exit_code(failure))
    }
}

fn parse_grant(text: &str) -> Result<(String, GrantChange)> {
    let no_entry = || Error::usage("`--grant` names no entry").help("write ENTRY=GRANT, as in `files=read:~/notes`");
    let (entry, grant) = text.split_once('=').ok_or_else(no_entry)?;
    let change = grant.parse().map_err(|error: Error| error.with_kind(ErrorKind::Usage))?;
    Ok((entry.to_owned(), change))
}
