//! `sealcask lock`

use sealcask_manifests::{Lock, Result};
use sealcask_places::Places;
use sealcask_sources::Network;
use serde_json::json;

use super::project::working_folder;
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
                format!("Wrote {file}: {server}, {} tools. Next: sealcask build -o {}.cask", tools.len(), lock.name)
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
        let mut lock = sealer.lock(&project.spec, &project.folder, previous.as_ref().filter(|_| !self.update))?;
        if let Some(previous) = previous.as_ref().filter(|previous| differs_only_in_time(previous, &lock)) {
            lock.resolved_as_of = previous.resolved_as_of;
        }
        let changed = previous.as_ref() != Some(&lock);
        if changed {
            project.write_lock(&lock)?;
        }
        Ok((lock, changed))
    }
}

/// An update that finds nothing new leaves the lock, and so the bundle's digest, alone.
fn differs_only_in_time(previous: &Lock, lock: &Lock) -> bool {
    previous.resolved_as_of < lock.resolved_as_of
        && *previous == Lock { resolved_as_of: previous.resolved_as_of, ..lock.clone() }
}
