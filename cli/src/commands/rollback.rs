//! `sealcask rollback`

use std::process::ExitCode;

use clap::Args;
use sealcask_adopt::roll_back;
use sealcask_manifests::{Name, Result};

use crate::output;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct RollbackArgs {
    /// The bundle
    name: Name,
}

impl RollbackArgs {
    pub(super) fn run(self) -> Result<ExitCode> {
        output::conclude("bundles", &roll_back(&Terminal::default().sealer(false)?, &self.name)?)
    }
}
