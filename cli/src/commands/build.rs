//! `sealcask build`

use std::path::PathBuf;

use sealcask_manifests::{Error, Lock, Platform, Result, Spec};
use sealcask_places::{Access, AtomicFile, Places};
use sealcask_sources::Network;
use serde_json::json;

use super::project::working_folder;
use super::{Project, Sealer};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write the bundle [default: NAME.cask]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Use only the download cache
    #[arg(long)]
    offline: bool,
    /// linux/amd64 or linux/arm64 [default: this machine's, or the lock's only one]
    #[arg(long)]
    platform: Option<Platform>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let project = Project::open(&working_folder()?)?;
        let (Project { spec, folder }, lock) = (&project, project.fresh_lock()?);
        let file = self.output.unwrap_or_else(|| format!("{}.cask", spec.name).into());
        if [Spec::FILE_NAME, Lock::FILE_NAME].iter().any(|input| file.file_name().is_some_and(|name| name == *input)) {
            return Err(Error::usage(format!("the bundle would replace {}", file.display())).help("name a .cask file"));
        }
        // A folder that cannot be written to should not cost a whole build to find.
        drop(AtomicFile::create(&file, Access::Shared)?);
        let only = spec.platforms.first().filter(|_| spec.platforms.len() == 1);
        let platform = self.platform.or(only.copied()).unwrap_or(Platform::HOST);
        let network = if self.offline { Network::Offline } else { Network::Online };
        let digest = Sealer::new(&Places::from_env()?, network)?.build(spec, folder, &lock, platform, &file)?;
        let (name, version, file) = (&lock.name, &lock.server.version, file.display().to_string());
        if self.json {
            return output::report_json(
                &json!({"name": name, "version": version, "platform": platform, "digest": digest, "file": file}),
            );
        }
        output::note(format_args!("Built {name} {version} for {platform}. Next: sealcask sign {file} --key KEY"));
        output::report(digest)
    }
}
