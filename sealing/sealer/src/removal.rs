//! `sealcask remove`

use std::collections::BTreeSet;

use clap::Args;
use sealcask_bundle::{Names, Store};
use sealcask_manifests::{ByteSize, Name, Result, Sha256};
use sealcask_places::Places;
use sealcask_supervisor::{Approvals, State};
use sealcask_verifier::Image;

use super::gc;
use crate::output;

#[derive(Args)]
pub(crate) struct RemoveArgs {
    /// An installed name
    name: Name,
    /// Also delete the server's home, with every instance of it, and its approvals
    #[arg(long)]
    purge: bool,
}

impl RemoveArgs {
    pub(super) fn run(self) -> Result<()> {
        let (places, name) = (Places::from_env()?, &self.name);
        let (names, store) = (Names::new(&places), Store::new(&places));
        if self.purge && purge(&places, name)? {
            // A bundle that was removed earlier, or only ever run from its file, has nothing else here.
            if names.get(name)?.is_none() {
                return Ok(());
            }
        }
        let binding = names.require(name)?;
        let mut bundles = stored_under(&store, name)?;
        bundles.extend([binding.digest].into_iter().chain(binding.previous));
        names.remove(name)?;
        let is_unwanted =
            |digest: &Sha256| Ok(bundles.contains(digest) && !gc::wanted_digests(&places)?.contains(digest));
        let collected = store.collect(is_unwanted)?;
        output::note(format!("removed `{name}` and freed {}", ByteSize(collected.freed_bytes).rounded()));
        for digest in store.digests()?.intersection(&bundles) {
            let reason = if collected.in_use.contains(digest) { "it is running" } else { "an adopted config pins it" };
            output::note(format!("kept {name}@{digest}: {reason}; `sealcask gc` deletes it after that"));
        }
        Ok(())
    }
}

/// Tells whether there was anything to delete.
fn purge(places: &Places, name: &Name) -> Result<bool> {
    let mut found = false;
    for (what, existed) in [("home", State::purge(places, name)?), ("approvals", Approvals::purge(places, name)?)] {
        if existed {
            output::note(format!("deleted the {what} of `{name}`"));
            found = true;
        }
    }
    Ok(found)
}

/// A bundle too damaged to tell its name is left for `gc`.
fn stored_under(store: &Store, name: &Name) -> Result<BTreeSet<Sha256>> {
    let load = |digest: &Sha256| Image::load(&store.open(digest)?, *digest);
    let mut digests = store.digests()?;
    digests.retain(|digest| load(digest).is_ok_and(|image| image.manifest().name == *name));
    Ok(digests)
}
