//! The fleet's bundle of the package that an entry asks for.

use std::collections::BTreeMap;

use sealcask_host::{Fleet, Host, Pin};
use sealcask_manifests::layout::APP;
use sealcask_manifests::{Entry, EntryKind, Manifest, PackageRange, Source, Spec};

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
    format!("{ecosystem}:{name}").parse().is_ok_and(|range: PackageRange| range.matches(&manifest.server))
        && starts(manifest, wanted.bin.as_deref())
}

/// With no `command`, it is the one that `npx` or `uvx` picks: that named like the package, or else its only one.
fn starts(manifest: &Manifest, command: Option<&str>) -> bool {
    let (package, commands) = (&manifest.server.name, commands_of(manifest));
    // A package with no command is started by `python -m`, and so with no program.
    let program = manifest.entry_point.iter().find(|word| word.starts_with(APP) && !word.ends_with("/bin/python"));
    let is_started = |file: &String| Some(file) == program;
    if let Some(command) = command {
        let is_its_file = || program.is_some_and(|program| program.ends_with(&format!("/{command}")));
        return commands.get(command).map_or_else(is_its_file, is_started);
    }
    let plain = |name: &str| name.rsplit('/').next().unwrap_or(name).to_lowercase().replace(['_', '.'], "-");
    let folder = format!("{APP}/node_modules/{package}/");
    match commands.iter().find(|(name, _)| plain(name) == plain(package)) {
        Some((_, file)) => is_started(file),
        None => commands.values().filter(|file| file.starts_with(&folder)).all(is_started),
    }
}

/// The file that each command starts. npm links it, and Python installs a script.
fn commands_of(manifest: &Manifest) -> BTreeMap<&str, String> {
    let commands =
        manifest.files.iter().filter_map(|Entry { path, kind }| match (path.below(APP)?.rsplit_once('/')?, kind) {
            (("node_modules/.bin", command), EntryKind::Link { target }) => {
                Some((command, format!("{APP}/node_modules/{}", target.strip_prefix("../")?)))
            }
            (("bin", command), _) => Some((command, path.to_string())),
            _ => None,
        });
    commands.collect()
}
