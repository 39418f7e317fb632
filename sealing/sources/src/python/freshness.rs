//! Whether a lock still describes the spec's package, or the user's own project, whose files it does not pin.

use std::path::Path;

use sealcask_manifests::{Layer, Lock, LockedPackage, Origin, Result, Spec};

use super::metadata::Metadata;
use super::project::Project;
use super::requirement::{self, Release, Requirement};
use super::server_source::ServerSource;
use super::target::Target;
use crate::ecosystem::stale;

/// It is offline and runs nothing, so a project that only its build backend understands is taken as it was locked.
pub(super) fn check_project(spec: &Spec, folder: &Path, lock: &Lock) -> Result<()> {
    let project = match ServerSource::open(spec, folder)? {
        ServerSource::Project(project) => project,
        ServerSource::Published(wanted) if satisfies(&Release::of(&lock.server)?, &wanted) => return Ok(()),
        ServerSource::Published(_) => {
            return Err(stale(format!("its server, {}, is not what the spec names", lock.server.label())));
        }
    };
    let uv_lock = project.uv_lock()?;
    for (platform, locked) in &lock.platforms {
        let target = Target::of(*platform, &locked.packages)?;
        let app: Vec<&LockedPackage> = locked.packages.iter().filter(|package| package.layer == Layer::App).collect();
        let releases: Vec<Release> = app.iter().map(|package| Release::of(&package.purl)).collect::<Result<_>>()?;
        for package in &app {
            if package.origin == Origin::Project {
                let Some(metadata) = project.declared_in(package.file.as_deref().unwrap_or_default())? else {
                    continue;
                };
                if metadata.release.purl() != package.purl {
                    return Err(stale(format!("the project is now {}", metadata.release.purl().label())));
                }
                check_requirements(spec, &project, &metadata, &target, &releases)?;
            } else if uv_lock.as_ref().is_some_and(|uv_lock| uv_lock.check(package).is_err()) {
                return Err(stale(format!("uv.lock no longer pins {}", package.purl.label())));
            }
        }
    }
    Ok(())
}

fn satisfies(release: &Release, wanted: &Requirement) -> bool {
    release.name == wanted.name && requirement::specifiers(wanted).contains(&release.version)
}

fn check_requirements(
    spec: &Spec,
    project: &Project<'_>,
    metadata: &Metadata,
    target: &Target,
    locked: &[Release],
) -> Result<()> {
    let markers = target.markers()?;
    let overruled = [project.uv_setting("override-dependencies"), project.uv_setting("exclude-dependencies")].concat();
    let overruled = overruled.into_iter().chain(spec.exclude.iter().map(String::as_str));
    let overruled: Vec<_> = overruled.filter_map(|text| Some(requirement::parse(text).ok()?.name)).collect();
    // A requirement that names a file is checked by that file's hash.
    let wanted = metadata.requires.iter().filter_map(|text| requirement::parse(text).ok());
    for wanted in wanted.filter(|wanted| wanted.evaluate_markers(&markers, &[]) && !overruled.contains(&wanted.name)) {
        if !locked.iter().any(|release| satisfies(release, &wanted)) {
            return Err(stale(format!("the project now requires {wanted}")));
        }
    }
    Ok(())
}
