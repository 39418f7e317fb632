//! Whether a lock still describes a project, whose `package.json` and lockfile can change while the spec does not.

use std::path::Path;

use sealcask_manifests::{Layer, Lock, LockedPackage, Origin, Result, Source, Spec};
use serde_json::Value;

use super::foreign::ForeignLock;
use super::graph::{self, location_of};
use super::name::{Requirement, satisfies};
use super::package_json::{DEPENDENCY_KEYS, Need, PackageJson};
use super::project::{Lockfile, Project};
use crate::ecosystem::{FURNISHED_SINCE, stale};

pub(super) fn check_project(spec: &Spec, folder: &Path, lock: &Lock) -> Result<()> {
    if !matches!(spec.source, Source::Path(_)) {
        return Ok(());
    }
    let overridden = spec.constraints.iter().chain(&spec.with).map(|text| Ok(Requirement::parse(text)?.name));
    let overridden: Vec<String> = overridden.collect::<Result<_>>()?;
    for locked in lock.platforms.values() {
        let Some(project) = Project::as_in(locked, spec, folder)? else { return Ok(()) };
        // One that is itself behind package.json says nothing, since npm resolved past it.
        let is_current = |lockfile: &Value| {
            DEPENDENCY_KEYS.iter().all(|key| lockfile["packages"][&project.server][key] == *project.metadata.get(key))
        };
        let (lockfile, foreign) = match lock.packing_rules >= FURNISHED_SINCE {
            true => match project.lockfile()? {
                Some(Lockfile::Npms(lockfile)) => (Some(lockfile), None),
                Some(Lockfile::Foreign(foreign)) => (None, Some(foreign)),
                None => (None, None),
            },
            false => (project.npms_lockfile()?, None),
        };
        let lockfile = lockfile.filter(is_current).unwrap_or_default();
        let app: Vec<&LockedPackage> = locked.packages.iter().filter(|package| package.layer == Layer::App).collect();
        for member in app.iter().filter(|package| package.origin == Origin::Project) {
            let metadata = project.metadata_of(member)?;
            check_member(member, &metadata, &app, &overridden)?;
            foreign.iter().try_for_each(|foreign| check_direct(member, &metadata, foreign, &overridden))?;
        }
        // A constraint may move any package away from the project's own pins.
        if overridden.is_empty() {
            app.iter().try_for_each(|package| check_pin(package, &lockfile))?;
            let all = app
                .iter()
                .copied()
                .chain(&locked.toolchain)
                .filter(|it| it.layer == Layer::App && it.origin == Origin::Registry);
            if let Some((foreign, moved)) = foreign
                .iter()
                .flat_map(|it| all.clone().map(move |package| (it, package)))
                .find(|(it, package)| it.contradicts(&package.purl))
            {
                return Err(stale(format!("{} no longer pins {}", foreign.file, moved.purl.label())));
            }
        }
    }
    Ok(())
}

fn check_member(
    member: &LockedPackage,
    metadata: &PackageJson,
    app: &[&LockedPackage],
    overridden: &[String],
) -> Result<()> {
    let direct = || app.iter().filter(|package| member.dependencies.contains(&package.purl));
    let folder_name =
        |package: &'_ LockedPackage| graph::split(location_of(&package.path)).map(|(_, name)| name.to_owned());
    let declared = metadata.dependencies();
    for (name, (wanted, need)) in declared.iter().filter(|(name, _)| !overridden.iter().any(|other| other == *name)) {
        let range =
            wanted.strip_prefix("npm:").and_then(|alias| alias.rsplit_once('@')).map_or(*wanted, |(_, range)| range);
        let fits = |package: &&LockedPackage| {
            let is_range = !range.contains([':', '/']) && package.origin == Origin::Registry;
            folder_name(package).as_deref() == Some(*name)
                && !(is_range && satisfies(&package.purl.version, range) == Some(false))
        };
        let is_needed = *need == Need::Required && metadata.get("dependencies").get(*name).is_some();
        if is_needed && !direct().any(fits) {
            return Err(stale(format!("the project needs `{name}`, and the lock has no release of it that fits")));
        }
    }
    let is_declared = |package: &LockedPackage| {
        folder_name(package).is_some_and(|name| declared.contains_key(name.as_str()) || overridden.contains(&name))
    };
    // A workspace's root need not declare its members.
    let dropped = direct()
        .filter(|package| package.origin != Origin::Project || member.file.is_some())
        .find(|package| !direct().any(|copy| copy.purl == package.purl && is_declared(copy)));
    dropped.map_or(Ok(()), |package| Err(stale(format!("the project no longer needs {}", package.purl.label()))))
}

fn check_direct(
    member: &LockedPackage,
    metadata: &PackageJson,
    foreign: &ForeignLock,
    overridden: &[String],
) -> Result<()> {
    let required = metadata
        .dependencies()
        .into_iter()
        .filter(|(name, (_, need))| *need == Need::Required && !overridden.iter().any(|it| it == name));
    let mut pinned = required.filter_map(|(name, (wanted, _))| {
        foreign.release_for(member.file.as_deref().unwrap_or_default(), name, wanted)
    });
    let is_other = |(name, version): &(&str, &str)| {
        member.dependencies.iter().all(|purl| (&*purl.name, &*purl.version) != (*name, *version))
    };
    pinned
        .find(is_other)
        .map_or(Ok(()), |(name, version)| Err(stale(format!("{} has {version} for `{name}`", foreign.file))))
}

fn check_pin(package: &LockedPackage, lockfile: &Value) -> Result<()> {
    let pinned = lockfile["packages"][location_of(&package.path)]["version"].as_str();
    match pinned.filter(|version| package.origin == Origin::Registry && *version != package.purl.version) {
        Some(version) => Err(stale(format!("the project's lockfile has {version} for {}", package.purl.label()))
            .help("if the project's lockfile is behind its package.json, run `npm install` first")),
        None => Ok(()),
    }
}
