//! `sealcask adopt`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use sealcask_adopt::{AdoptOptions, SummaryRow, adopt, undo};
use sealcask_manifests::Result;

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct AdoptArgs {
    /// The config [default: every one found, of this user and of the project in this folder]
    config: Option<PathBuf>,
    /// Ask nothing. What a checkout's config grants beyond the checkout must be named with --grant
    #[arg(short, long)]
    yes: bool,
    /// Show what would change, and download, start and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Restore the config as it was before it was adopted
    #[arg(long, conflicts_with_all = ["shared", "move_secrets", "grant", "only", "skip"])]
    undo: bool,
    /// Others use the config too: put nothing of this machine's in it, and its specs and locks beside it
    #[arg(long, requires = "config")]
    shared: bool,
    /// Move the sealed entries' secrets out of the config, into the desktop's keyring
    #[arg(long, conflicts_with = "shared")]
    move_secrets: bool,
    /// Change what an entry is granted, as in `files=read:~/notes`, `api=net:api.example.com:443` or `api=no-env:X`
    #[arg(long, value_name = "ENTRY=GRANT", allow_hyphen_values = true)]
    grant: Vec<String>,
    /// Convert only this entry
    #[arg(long, value_name = "ENTRY", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave this entry as it is
    #[arg(long, value_name = "ENTRY", value_delimiter = ',')]
    skip: Vec<String>,
}

impl AdoptArgs {
    pub(super) fn run(self) -> Result<ExitCode> {
        let Self { config, dry_run, shared, move_secrets, .. } = self;
        let sealer = Terminal::new(self.yes).sealer(false)?;
        if self.undo {
            return output::conclude(
                "restored",
                &undo(sealer.host(), config.as_deref(), dry_run, &**sealer.dialogue())?,
            );
        }
        let rows = adopt(
            &sealer,
            &AdoptOptions {
                config,
                dry_run,
                shared,
                move_secrets,
                grants: self.grant,
                only: self.only,
                skip: self.skip,
            },
        )?;
        let cells = |it: &SummaryRow| {
            [format!("{}:{}", it.config, it.line), it.entry.clone(), it.status.into(), it.detail.clone()]
        };
        let table = output::table(["CONFIG", "ENTRY", "STATUS", "DETAIL"], rows.done.iter().map(cells));
        output::report(if rows.done.is_empty() { "no server entries" } else { &table })?;
        output::conclude("entries", &rows)
    }
}
