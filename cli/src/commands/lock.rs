//! `sealcask lock`

use sealcask_manifests::{Lock, Result};
use sealcask_places::Places;
use sealcask_sources::Network;
use serde_json::json;

use super::project::{unless_only_later, working_folder};
use super::{Project, Sealer};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Resolve afresh instead of keeping the existing pins
    #[arg(long)]
    update: bool,
    /// Exit 113 unless the lock matches the spec; offline, and writes nothing
    #[arg(long, conflicts_with = "update")]
    check: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let project = Project::open(&working_folder()?)?;
        let (lock, changed) = if self.check { (project.fresh_lock()?, false) } else { self.lock(&project)? };
        let tools = lock.definitions.tool_names();
        if self.json {
            let (name, version) = (&lock.name, &lock.server.version);
            return output::report_json(
                &json!({"name": name, "version": version, "lock_digest": lock.digest()?, "changed": changed, "tools": tools}),
            );
        }
        let (file, server) = (Lock::FILE_NAME, lock.server.label());
        output::note(match changed {
            true => {
                format!("Wrote {file}: {server}, {} tool(s). Next: sealcask build -o {}.cask", tools.len(), lock.name)
            }
            false => format!("{file} is up to date: {server}"),
        });
        Ok(())
    }

    fn lock(&self, project: &Project) -> Result<(Lock, bool)> {
        let previous = match project.read_lock() {
            // Replacing it is what was asked for.
            Err(_) if self.update => None,
            previous => previous?,
        };
        let sealer = Sealer::new(&Places::from_env()?, Network::Online)?;
        let lock = sealer.lock(&project.spec, &project.folder, previous.as_ref().filter(|_| !self.update))?;
        let lock = unless_only_later(lock, previous.as_ref());
        let changed = previous.as_ref() != Some(&lock);
        if changed {
            project.write_lock(&lock)?;
        }
        Ok((lock, changed))
    }
}
