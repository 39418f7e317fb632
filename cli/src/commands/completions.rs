//! `completions`: a shell's completion script.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use sealcask_manifests::Result;

use crate::commands::Cli;
use crate::output;

#[derive(Args)]
pub(crate) struct CompletionsArgs {
    shell: Shell,
}

impl CompletionsArgs {
    pub(super) fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sealcask", &mut script);
        output::write_stdout(&script)
    }
}
