//! The fleet's bundle of the package that an entry asks for.

use sealcask_host::{Fleet, Host, Pin};
use sealcask_manifests::{Manifest, PackageRange, Source, Spec};

pub(super) struct Approved {
    pub pin: Pin,
    /// Its package and version.
    pub label: String,
    /// The entry's spec, with what the bundle permits and holds.
    pub spec: Spec,
}

/// `None` if the user may seal it themselves. The error says why the entry stays as it is.
pub(super) fn find(host: &Host, fleet: &Fleet, wanted: &Spec) -> Result<Option<Approved>, String> {
    let trusted = fleet.pins().filter_map(|pin| host.trusted(&pin).ok()).filter(|it| is_of(it.manifest(), wanted));
    // Of two bundles of one package, the entry's name picks one.
    let Some(trusted) = trusted.min_by_key(|it| it.manifest().name != wanted.name) else {
        let may_seal = host.policies().and_then(|policies| policies.check_own_seals_allowed()).is_ok();
        let source = wanted.source.without_credentials();
        return if may_seal {
            Ok(None)
        } else {
            Err(format!("the fleet has no approved bundle of {source}; ask {}", fleet.whom_to_ask()))
        };
    };
    let (manifest, mut spec) = (trusted.manifest(), wanted.clone());
    (spec.name, spec.permissions, spec.shell) =
        (manifest.name.clone(), manifest.permissions.clone(), manifest.has_shell());
    Ok(Some(Approved { pin: Pin::of(trusted.image()), label: manifest.server.label(), spec }))
}

/// The version is the fleet's to choose. The command is not: another of the package's is another program.
fn is_of(manifest: &Manifest, wanted: &Spec) -> bool {
    let (ecosystem, name) = match &wanted.source {
        Source::Npm(request) => {
            ("npm", request.rsplit_once('@').filter(|(name, _)| !name.is_empty()).map_or(&**request, |it| it.0))
        }
        Source::Pypi(request) => {
            ("pypi", request.split(['[', '=', '<', '>', '~', '!', '@', '(', ' ']).next().unwrap_or_default())
        }
        _ => return false,
    };
    let names_it = |bin: &String| {
        name.rsplit('/').next() == Some(bin)
            || manifest.entry_point.iter().any(|word| word.split(['/', '.']).any(|part| part == bin))
    };
    format!("{ecosystem}:{name}").parse().is_ok_and(|range: PackageRange| range.matches(&manifest.server))
        && wanted.bin.iter().all(names_it)
}
