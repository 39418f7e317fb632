//! `sealcask update`

use std::process::ExitCode;

use clap::Args;
use sealcask_adopt::{Additions, UpdateOptions, update};
use sealcask_manifests::{Browser, Name, Result};

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct UpdateArgs {
    /// The bundle [default: every one]
    name: Option<Name>,
    /// Take the version and the `before` out of the spec, or go to the highest version tag
    #[arg(long)]
    latest: bool,
    /// Add a shell and the usual file and text tools, and keep the other pins
    #[arg(long, requires = "name")]
    shell: bool,
    /// Add a headless browser, likewise: chromium
    #[arg(long, requires = "name")]
    browser: Option<Browser>,
    /// Add a program from conda-forge, likewise
    #[arg(long, value_delimiter = ',', requires = "name")]
    program: Vec<String>,
    /// With --yes, take up changes to a local source that its server could have written
    #[arg(long, requires = "name")]
    accept_changes: bool,
    /// Ask nothing
    #[arg(short, long)]
    yes: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl UpdateArgs {
    pub(super) fn run(self) -> Result<ExitCode> {
        let Self { name, latest, dry_run, accept_changes, shell, browser, .. } = self;
        let additions = Additions { shell, browser, programs: self.program.into_iter().collect() };
        let options = UpdateOptions { name, latest, dry_run, accept_changes, additions };
        output::conclude("bundles", &update(&Terminal::new(self.yes).sealer(false)?, &options)?)
    }
}
