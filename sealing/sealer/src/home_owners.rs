//! What a name's homes must be told before another bundle is sealed under it.

use std::collections::BTreeMap;
use std::path::Path;

use sealcask_manifests::{Result, Source};
use sealcask_supervisor::{Homes, State};
use sealcask_verifier::TrustedManifest;

use crate::kept_specs::KeptSpecs;
use crate::project::Project;
use crate::sealer::Sealer;

pub(crate) fn keep_homes_with_their_owners(sealer: &Sealer, new: &TrustedManifest, source: &Source) -> Result<()> {
    let (host, manifest) = (sealer.host(), new.manifest());
    let (name, kept) = (&manifest.name, KeptSpecs::of(host, &manifest.name));
    // The kept spec outlives a `remove`, as the home does.
    let last_lock = Project::open(&kept.editable).and_then(|project| project.read_lock()).ok().flatten();
    host.names().settle_homes(name, last_lock.as_ref().map(|lock| &lock.server))?;

    if let Some(program) = program_of(source) {
        let program_in = |folder: &Path| program_of(&Project::open(folder).ok()?.spec.source);
        let known = |digest| Some((digest, program_in(&kept.of_bundle(digest))?));
        let mut programs: BTreeMap<_, _> = kept.digests()?.into_iter().filter_map(known).collect();
        let installed = host.names().get(name)?.and_then(|binding| programs.get(&binding.digest).cloned());
        let earlier = installed.or_else(|| program_in(&kept.editable));
        if let Some(earlier) = earlier.filter(|_| programs.values().any(|other| *other != program)) {
            programs.entry(new.digest()).or_insert(program);
            Homes::of(host.places(), name).tell_apart(&manifest.server, programs, &earlier)?;
        }
    }
    if State::new(host.places(), name, None).has_only_others_homes(new)? {
        sealer.dialogue().warning(&format!(
            "the home of `{name}` belongs to another signer or package, so this bundle starts with an empty one; \
             to hand it over, run `sealcask run {name} --inherit-state` once"
        ));
    }
    Ok(())
}

/// A `binary:` source has no package's name, so it goes by its place, less the version numbers and any login.
fn program_of(source: &Source) -> Option<String> {
    let Source::Binary(place) = source.without_credentials() else { return None };
    let place = if place.contains("://") { place.split(['?', '#']).next()? } else { &place };
    Some(place.chars().filter(|character| !character.is_ascii_digit() && *character != '.').collect())
}
