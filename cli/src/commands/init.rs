//! `sealcask init`

use std::io::Write;

use sealcask_manifests::{Error, IoContext, Result, Spec};
use sealcask_places::{Access, AtomicFile};

use super::project::working_folder;
use super::spec_args::{SpecArgs, introduce};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    spec: SpecArgs,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let spec = self.spec.into_spec()?;
        let path = working_folder()?.join(Spec::FILE_NAME);
        let mut file = AtomicFile::create(&path, Access::Shared)?;
        file.write_all(spec.to_text()?.as_bytes()).cannot("write", &path)?;
        if !file.commit_if_absent()? {
            return Err(Error::other(format!("{} already exists", path.display()))
                .help("edit it, or run `sealcask init` in another folder"));
        }
        introduce(&spec);
        output::note(format_args!("Wrote {}. Next: sealcask lock", Spec::FILE_NAME));
        Ok(())
    }
}
