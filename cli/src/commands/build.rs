//! `sealcask build`

use std::path::PathBuf;

use sealcask_manifests::{Platform, Result, shell};
use sealcask_sealer::{Locked, Project};
use serde_json::json;

use crate::output;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub(crate) struct BuildArgs {
    /// Where to write the bundle [default: NAME.cask]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Use only the download cache
    #[arg(long)]
    offline: bool,
    /// linux/amd64 or linux/arm64 [default: this machine's, or the lock's only one]
    #[arg(long)]
    platform: Option<Platform>,
}

impl BuildArgs {
    pub(super) fn run(self) -> Result<()> {
        let locked = Locked::of(Project::open_here()?)?;
        let file = self.output.unwrap_or_else(|| format!("{}.cask", locked.spec.name).into());
        let (platform, digest) =
            Terminal::default().sealer(self.offline)?.build_project(&locked, self.platform, &file)?;
        let (name, version, file) = (&locked.lock.name, &locked.lock.server.version, file.display().to_string());
        output::data(&json!({"name": name, "version": version, "platform": platform, "digest": digest, "file": file}))?;
        output::note(format_args!(
            "Built {name} {version} for {platform}. Next: sealcask sign {} --key KEY",
            shell::file(&file)
        ));
        output::report(digest)
    }
}
