//! `sealcask gc`

use clap::Args;
use sealcask_adopt::pinned_digests;
use sealcask_host::Host;
use sealcask_manifests::{ByteSize, Result};

use crate::output;

#[derive(Args)]
#[command(
    after_help = "Kept: each name's bundle and the one before it, those that adopted configs pin, and those in use."
)]
pub(crate) struct GcArgs {}

impl GcArgs {
    pub(super) fn run(self) -> Result<()> {
        let host = Host::of_this_user()?;
        let collected = host.collect(|| pinned_digests(&host))?;
        if output::is_json() {
            return output::report_json(&collected);
        }
        for digest in &collected.in_use {
            output::note(format!("kept {digest}, which is in use"));
        }
        let freed = ByteSize(collected.freed_bytes).rounded();
        output::report(format!("removed {} bundle(s) and freed {freed}", collected.removed.len()))
    }
}
