//! `sealcask remove`

use clap::Args;
use sealcask_adopt::pinned_digests;
use sealcask_host::Host;
use sealcask_manifests::{ByteSize, Name, Result};

use crate::output;

#[derive(Args)]
pub(crate) struct RemoveArgs {
    /// An installed name
    name: Name,
    /// Also delete the server's home, with every instance of it, its approvals, its specs and your own seals of it
    #[arg(long)]
    purge: bool,
}

impl RemoveArgs {
    pub(super) fn run(self) -> Result<()> {
        let (host, name) = (Host::of_this_user()?, &self.name);
        let removal = sealcask_sealer::remove(&host, name, self.purge, || pinned_digests(&host))?;
        removal.purged.iter().for_each(|what| output::note(format!("deleted the {what} of `{name}`")));
        if removal.uninstalled {
            output::note(format!("removed `{name}` and freed {}", ByteSize(removal.freed_bytes).rounded()));
        }
        for (digests, reason) in [(&removal.in_use, "it is running"), (&removal.pinned, "a client's config pins it")] {
            for digest in digests {
                output::note(format!("kept {name}@{digest}: {reason}; `sealcask gc` deletes it after that"));
            }
        }
        output::data(&removal)
    }
}
