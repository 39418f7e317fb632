//! `sealcask trust refresh`

use std::path::PathBuf;

use clap::Args;
use sealcask_manifests::{Result, Sha256};
use sealcask_places::{Access, Places, read_bounded, write_atomically};
use serde_json::json;

use crate::output;

const MAX_ROOT_BYTES: u64 = 1 << 20;

#[derive(Args)]
pub(crate) struct RefreshArgs {
    /// The address of a TUF repository [default: that of Sigstore's public instance]
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
    /// That repository's root.json, if it is another instance's
    #[arg(long, value_name = "FILE", requires = "mirror")]
    root: Option<PathBuf>,
    /// Write it here, for a policy's `trusted_root`, and leave this user's as it is
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl RefreshArgs {
    pub(super) fn run(self) -> Result<()> {
        let (places, first_root) =
            (Places::from_env()?, self.root.map(|path| read_bounded(&path, MAX_ROOT_BYTES)).transpose()?);
        let root = sealcask_provenance::refresh_trusted_root(&places, self.mirror.as_deref(), first_root.as_deref())?;
        let (file, access) =
            self.output.map_or((places.trusted_root(), Access::Private), |file| (file, Access::Shared));
        write_atomically(&file, &root, access)?;
        output::note(format_args!("Wrote the trusted root to {}", file.display()));
        output::data(&json!({"file": file.display().to_string(), "digest": Sha256::of(&root)}))
    }
}
