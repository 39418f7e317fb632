//! `man`: manual pages, made from the same text as `--help`.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, Command};
use clap_mangen::Man;
use sealcask_manifests::{IoContext, Result};
use sealcask_places::{Access, write_atomically};

use crate::output;

const EXIT_STATUS: &str = ".SH \"EXIT STATUS\"
.TP\n0, 1, 2\nSuccess, other failure, wrong usage. run passes on the server's own status.
.TP\n110\nUnsigned.
.TP\n111\nNo valid signature from a trusted signer.
.TP\n112\nContent does not match its hash.
.TP\n113\nRefused by policy, or a gate failed.
.TP\n114\nMalformed, or past a limit.
.TP\n115\nThis host cannot build the jail.\n";

#[derive(Args)]
pub(crate) struct ManArgs {
    /// Write that page, and one for each command, into this folder
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

impl ManArgs {
    pub(super) fn run(self, root: Command) -> Result<()> {
        let mut command = root.disable_help_subcommand(true);
        command.build();
        let Some(folder) = self.output else { return output::write_stdout(&page(&command)?) };
        fs::create_dir_all(&folder).cannot("make", &folder)?;
        write_pages(&command, &folder)
    }
}

fn write_pages(command: &Command, folder: &Path) -> Result<()> {
    write_atomically(&folder.join(Man::new(command.clone()).get_filename()), &page(command)?, Access::Shared)?;
    command.get_subcommands().filter(|it| !it.is_hide_set()).try_for_each(|it| write_pages(it, folder))
}

fn page(command: &Command) -> Result<Vec<u8>> {
    let mut roff = Vec::new();
    let source = concat!("sealcask ", env!("CARGO_PKG_VERSION"));
    Man::new(command.clone()).source(source).render(&mut roff).cannot("write", "the manual")?;
    Ok([&roff, EXIT_STATUS.as_bytes()].concat())
}
