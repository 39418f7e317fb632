//! `sealcask lock`

use sealcask_manifests::{Lock, Result};
use sealcask_sealer::Project;
use serde_json::json;

use crate::output;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub(crate) struct LockArgs {
    /// Resolve afresh instead of keeping the existing pins
    #[arg(long)]
    update: bool,
    /// Exit 113 unless the lock matches the spec; offline, and writes nothing
    #[arg(long, conflicts_with = "update")]
    check: bool,
}

impl LockArgs {
    pub(super) fn run(self) -> Result<()> {
        let project = Project::open_here()?;
        let (lock, changed) = match self.check {
            true => (project.fresh_lock()?, false),
            false => Terminal::default().sealer(false)?.lock_project(&project, self.update)?,
        };
        let tools = lock.definitions.tool_names();
        let (name, version) = (&lock.name, &lock.server.version);
        output::data(
            &json!({"name": name, "version": version, "lock_digest": lock.digest()?, "changed": changed, "tools": tools}),
        )?;
        let (file, server) = (Lock::FILE_NAME, lock.server.label());
        output::note(match changed {
            true => {
                format!("Wrote {file}: {server}, {} tool(s). Next: sealcask build -o {}.cask", tools.len(), lock.name)
            }
            false => format!("{file} is up to date: {server}"),
        });
        Ok(())
    }
}
