//! Python alone, for an app that comes with its dependencies.

use pep440_rs::Version;
use sealcask_manifests::{LockedPackage, Purl, Result};
use sealcask_tree::{Content, Tree};

use super::metadata::Metadata;
use super::target::Target;
use super::{lay_out, runtime};
use crate::Sources;
use crate::ecosystem::{Layout, Request};

pub(crate) fn resolve_runtime(
    sources: &Sources,
    request: &Request<'_>,
    requires: Option<&str>,
    app: &Tree,
) -> Result<Vec<LockedPackage>> {
    let has_extensions = |version: &Version| {
        let ending = format!(".cpython-3{}-{}-linux-gnu.so", version.release()[1], request.platform.machine());
        app.files().any(|(path, _)| path.as_str().ends_with(&ending))
    };
    let version = match request.spec.runtime.as_deref().filter(|runtime| *runtime != "python") {
        Some(asked) => runtime::requested(asked)?,
        None => runtime::choose(&requires.and_then(|text| text.parse().ok()).unwrap_or_default(), has_extensions)?,
    };
    runtime::keep_or_solve(sources, &version, request.platform, request.previous.map_or(&[], |it| &it.packages))
}

/// Gives the interpreter too.
pub(crate) fn lay_out_runtime(
    sources: &Sources,
    layout: &Layout<'_>,
    packages: &mut Vec<LockedPackage>,
    app: &Tree,
) -> Result<(Tree, String)> {
    let target = Target::of(layout.platform, packages)?;
    let mut tree = runtime::lay_out(sources, &target, packages)?;
    lay_out::finish(sources, layout, &target, &mut tree, app)?;
    Ok((tree, target.interpreter()))
}

/// The package, and its licence, whose `METADATA` this is.
pub(crate) fn identify(metadata: &Content) -> Option<(Purl, Option<String>)> {
    let Metadata { release, license, .. } = Metadata::parse(&metadata.head(1 << 20).ok()?).ok()?;
    Some((release.purl(), license))
}
