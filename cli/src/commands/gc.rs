//! `sealcask gc`

use std::collections::BTreeSet;

use clap::Args;
use sealcask_bundle::{Names, Store};
use sealcask_manifests::{ByteSize, Result, Sha256};
use sealcask_places::Places;

use crate::output;

#[derive(Args)]
#[command(
    after_help = "Kept: each name's bundle and the one before it, those that adopted configs pin, and those in use."
)]
pub(crate) struct GcArgs {
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

impl GcArgs {
    pub(super) fn run(self) -> Result<()> {
        let places = Places::from_env()?;
        let collected = Store::new(&places).collect(|digest| Ok(!wanted_digests(&places)?.contains(digest)))?;
        if self.json {
            return output::report_json(&collected);
        }
        for digest in &collected.in_use {
            output::note(format!("kept {digest}, which is in use"));
        }
        let freed = ByteSize(collected.freed_bytes).rounded();
        output::report(format!("removed {} bundle(s) and freed {freed}", collected.removed.len()))
    }
}

pub(super) fn wanted_digests(places: &Places) -> Result<BTreeSet<Sha256>> {
    Ok(&Names::new(places).digests()? | &crate::commands::adopt::pinned_digests(places)?)
}
