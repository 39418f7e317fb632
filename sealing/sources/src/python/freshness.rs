//! Whether a lock still describes the spec's package, or the user's own project, whose files it does not pin.

use std::path::Path;

use pep508_rs::{ExtraName, MarkerEnvironment};
use sealcask_manifests::{Layer, Lock, LockedPackage, Origin, Purl, Result, Spec};

use super::metadata::Metadata;
use super::project::Project;
use super::project::locals::file_reference;
use super::requirement::{self, Release, Requirement};
use super::server_source::ServerSource;
use super::target::Target;
use crate::ecosystem::{FURNISHED_SINCE, stale};

/// It is offline and runs nothing, so a project that only its build backend understands is taken as it was locked.
pub(super) fn check_project(spec: &Spec, folder: &Path, lock: &Lock) -> Result<()> {
    let project = match ServerSource::open(spec, folder)? {
        ServerSource::Project(project) => project,
        ServerSource::Published(wanted) if satisfies(&Release::of(&lock.server)?, &wanted) => return Ok(()),
        ServerSource::Published(_) => {
            return Err(stale(format!("its server, {}, is not what the spec names", lock.server.label())));
        }
    };
    let uv_lock = project.uv_lock()?.filter(|theirs| theirs.is_uvs() || lock.packing_rules >= FURNISHED_SINCE);
    for (platform, locked) in &lock.platforms {
        let target = Target::of(*platform, &locked.packages)?;
        let app: Vec<&LockedPackage> = locked.packages.iter().filter(|package| package.layer == Layer::App).collect();
        let mut members = Vec::new();
        for package in &app {
            if package.origin == Origin::Project {
                let metadata = project.declared_in(package.file.as_deref().unwrap_or_default())?;
                members.extend(metadata.map(|metadata| (*package, metadata)));
            } else if let Some(theirs) = uv_lock.as_ref().filter(|theirs| theirs.check(package).is_err()) {
                return Err(stale(format!("{} no longer pins {}", theirs.file, package.purl.label())));
            }
        }
        check_members(spec, &project, &members, &target.markers()?, &app)?;
    }
    Ok(())
}

fn satisfies(release: &Release, wanted: &Requirement) -> bool {
    release.name == wanted.name && requirement::specifiers(wanted).contains(&release.version)
}

/// `members` are the locked packages that come from the project, with what each declares now.
fn check_members(
    spec: &Spec,
    project: &Project<'_>,
    members: &[(&LockedPackage, Metadata)],
    markers: &MarkerEnvironment,
    app: &[&LockedPackage],
) -> Result<()> {
    let overruled = [project.uv_setting("override-dependencies"), project.uv_setting("exclude-dependencies")].concat();
    let overruled = overruled.into_iter().chain(spec.exclude.iter().map(String::as_str));
    let overruled: Vec<_> = overruled.filter_map(|text| Some(requirement::parse(text).ok()?.name)).collect();
    let locked: Vec<Release> = app.iter().map(|package| Release::of(&package.purl)).collect::<Result<_>>()?;
    let asked = asked_for(spec, members, markers);
    for (package, metadata) in members {
        if metadata.release.purl() != package.purl {
            return Err(stale(format!("the project is now {}", metadata.release.purl().label())));
        }
        let mut needed = applying(metadata, markers, &extras_in(&asked, metadata));
        let is_met = |wanted: &Requirement| locked.iter().any(|release| satisfies(release, wanted));
        if let Some(wanted) = needed.iter().find(|wanted| !overruled.contains(&wanted.name) && !is_met(wanted)) {
            return Err(stale(format!("the project now requires {wanted}")));
        }
        // A package whose requirements cannot be read here may have asked for any extra.
        let is_unread = |other: &LockedPackage| members.iter().all(|(member, _)| member.purl != other.purl);
        if app.iter().any(|other| other.dependencies.contains(&package.purl) && is_unread(other)) {
            let all: Vec<ExtraName> = metadata.extras.iter().filter_map(|extra| extra.parse().ok()).collect();
            needed.extend(applying(metadata, markers, &all));
        }
        let is_needed = |purl: &&Purl| needed.iter().any(|wanted| wanted.name.as_ref() == purl.name);
        if let Some(dropped) = package.dependencies.iter().find(|purl| !is_needed(purl)) {
            return Err(stale(format!("the project no longer needs {}", dropped.label())));
        }
    }
    Ok(())
}

/// The requirements of the spec and the members that apply, with those that their extras turn on.
fn asked_for(spec: &Spec, members: &[(&LockedPackage, Metadata)], markers: &MarkerEnvironment) -> Vec<Requirement> {
    let mut asked: Vec<Requirement> =
        spec.with.iter().filter_map(|text| requirement::parse_request(text).ok()).collect();
    loop {
        let found = members.iter().flat_map(|(_, member)| applying(member, markers, &extras_in(&asked, member)));
        let further: Vec<Requirement> = found.filter(|wanted| !asked.contains(wanted)).collect();
        if further.is_empty() {
            return asked;
        }
        asked.extend(further);
    }
}

fn extras_in(asked: &[Requirement], member: &Metadata) -> Vec<ExtraName> {
    asked.iter().filter(|wanted| wanted.name == member.release.name).flat_map(|wanted| wanted.extras.clone()).collect()
}

/// One that names a file counts by its name: the file's hash checks the rest.
fn applying(member: &Metadata, markers: &MarkerEnvironment, extras: &[ExtraName]) -> Vec<Requirement> {
    let plain = member.requires.iter().map(|text| file_reference(text).map_or(text.clone(), |(plain, _)| plain));
    let parsed = plain.filter_map(|text| requirement::parse(&text).ok());
    parsed.filter(|wanted| wanted.evaluate_markers(markers, extras)).collect()
}
