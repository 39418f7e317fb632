//! `sealcask update`

use std::process::ExitCode;

use clap::Args;
use sealcask_adopt::{UpdateOptions, update};
use sealcask_manifests::{Name, Result};

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct UpdateArgs {
    /// The bundle [default: every one]
    name: Option<Name>,
    /// Take the version and the `before` out of the spec, and so go to the latest release
    #[arg(long)]
    latest: bool,
    /// Ask nothing
    #[arg(short, long)]
    yes: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl UpdateArgs {
    pub(super) fn run(self) -> Result<ExitCode> {
        let options = UpdateOptions { name: self.name, latest: self.latest, dry_run: self.dry_run };
        output::conclude("bundles", &update(&Terminal::new(self.yes).sealer(false)?, &options)?)
    }
}
