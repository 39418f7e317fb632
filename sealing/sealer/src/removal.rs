//! Uninstalling a name.

use std::collections::BTreeSet;

use sealcask_host::Host;
use sealcask_manifests::{Error, IoContext, Name, Result, Sha256};
use sealcask_supervisor::Homes;
use sealcask_verifier::Image;
use serde::Serialize;

use crate::kept_specs::KeptSpecs;

#[derive(Default, Serialize)]
pub struct Removal {
    /// False if the name was removed earlier, or only ever run from its file, and so there was only something to purge.
    pub uninstalled: bool,
    /// The kinds of thing that a purge found and deleted.
    pub purged: Vec<&'static str>,
    pub freed_bytes: u64,
    /// Bundles that stay in the store because they are running.
    pub in_use: Vec<Sha256>,
    /// Bundles that stay in the store because a config pins them.
    pub pinned: Vec<Sha256>,
}

/// Deletes the name and its bundles, but for those in `pinned` that are not revoked.
/// With `purge`, all else that is kept for it goes too.
pub fn remove(host: &Host, name: &Name, purge: bool, pinned: impl Fn() -> Result<BTreeSet<Sha256>>) -> Result<Removal> {
    let (names, store) = (host.names(), host.store());
    let (turn, binding) = (names.turn()?, names.get(name)?);
    let mut bundles = stored_under(host, name)?;
    bundles.extend(binding.iter().flat_map(|binding| [Some(binding.digest), binding.previous]).flatten());
    let purged = if purge { purge_all(host, name, &bundles)? } else { Vec::new() };
    if binding.is_some() || purged.is_empty() {
        names.require(name).and_then(|_| turn.remove(name))?;
    }
    drop(turn);
    let revoked = host.revoked_among(&bundles);
    let collected = host.collect(|| Ok(&(&store.digests()? - &bundles) | &(&pinned()? - &revoked)))?;
    let (in_use, pinned) = (&store.digests()? & &bundles).into_iter().partition(|it| collected.in_use.contains(it));
    Ok(Removal { uninstalled: binding.is_some(), purged, freed_bytes: collected.freed_bytes, in_use, pinned })
}

/// The specs go last: they tell which seals were this name's, should the purge be cut short.
fn purge_all(host: &Host, name: &Name, bundles: &BTreeSet<Sha256>) -> Result<Vec<&'static str>> {
    let (kept, secrets) = (KeptSpecs::of(host, name), host.places().secrets_of(name));
    let sealed = bundles | &kept.digests()?;
    let running = || {
        Error::refused(format!("`{name}` is running, so nothing was removed"))
            .help("stop it, or quit the client or gateway that started it, and run this again")
    };
    for digest in bundles {
        if host.store().is_in_use(digest)? {
            return Err(running());
        }
    }
    let had_home = Homes::of(host.places(), name).purge()?.ok_or_else(running)?;
    let [had_grants, had_logs] = host.purge_allowances_and_logs(name)?;
    let found = [
        ("home", had_home),
        ("remembered grants", had_grants),
        ("logs", had_logs),
        ("approvals", host.purge_approvals(name)?),
        ("own seals", host.own_seals().edit(|seals| seals.retain(|digest, _| !sealed.contains(digest)))?),
        ("secrets", secrets.exists()),
        ("specs", kept.editable.exists()),
    ];
    sealcask_jail::remove_tree(&secrets).cannot("remove", &secrets)?;
    sealcask_jail::remove_tree(&kept.editable).cannot("remove", &kept.editable)?;
    Ok(found.into_iter().filter(|(_, existed)| *existed).map(|(what, _)| what).collect())
}

/// A bundle too damaged to tell its name is left for `gc`.
fn stored_under(host: &Host, name: &Name) -> Result<BTreeSet<Sha256>> {
    let load = |digest: &Sha256| Image::load(&host.store().open(digest)?, *digest);
    let mut digests = host.store().digests()?;
    digests.retain(|digest| load(digest).is_ok_and(|image| image.manifest().name == *name));
    Ok(digests)
}
