//! `sealcask outdated`

use std::process::ExitCode;

use clap::Args;
use sealcask_adopt::{Outcomes, OutdatedRow, outdated};
use sealcask_manifests::{Name, Result};

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct OutdatedArgs {
    /// The bundle [default: every one]
    name: Option<Name>,
}

impl OutdatedArgs {
    pub(super) fn run(self) -> Result<ExitCode> {
        let Outcomes { done: rows, failure } = outdated(&Terminal::default().sealer(false)?, self.name.as_ref())?;
        output::data(&rows)?;
        if !rows.is_empty() {
            let cells = |row: OutdatedRow| {
                let wanted = if row.source_changed { format!("{} (source changed)", row.wanted) } else { row.wanted };
                [row.name.to_string(), row.current, wanted, row.latest, row.packages.to_string(), row.command]
            };
            let header = ["NAME", "CURRENT", "WANTED", "LATEST", "PACKAGES", "RUN"];
            output::report(output::table(header, rows.into_iter().map(cells)))?;
        } else if failure.is_none() {
            output::note("nothing could move");
        }
        Ok(output::exit_code(failure.map(|error| error.kind())))
    }
}
