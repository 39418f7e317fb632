//! `completions`: a shell's completion script.

use clap::{Args, Command};
use clap_complete::Shell;
use sealcask_manifests::Result;

use crate::output;

#[derive(Args)]
pub(crate) struct CompletionsArgs {
    shell: Shell,
}

impl CompletionsArgs {
    pub(super) fn run(self, mut root: Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "sealcask", &mut script);
        output::write_stdout(&script)
    }
}
