//! `sealcask gateway`

use std::path::PathBuf;

use clap::Args;
use sealcask_host::Host;
use sealcask_manifests::Result;
use sealcask_supervisor::Console;

use crate::output;

#[derive(Args)]
pub(crate) struct GatewayArgs {
    /// The TOML file that names the servers, their grants and the routes between them
    file: PathBuf,
}

impl GatewayArgs {
    pub(super) fn run(self) -> Result<()> {
        Host::of_this_user()?.gateway(&self.file, |text| output::warning(text))?.serve(Console::standard()?)
    }
}
