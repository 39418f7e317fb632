//! Python servers: `pypi:` sources, and `path:` for a Python project.
//!
//! uv chooses the versions. Everything else is done here: picking and fetching files, laying wheels out, bytecode.

mod builder;
mod bytecode;
mod chooser;
mod cut_offs;
mod distribution;
mod entry;
mod environment;
mod file_name;
mod freshness;
mod index;
mod lay_out;
mod metadata;
mod project;
mod requirement;
mod resolve;
mod runtime;
mod server_source;
mod source_tree;
mod target;
mod uv;
mod uv_program;
mod vendored;
mod wheel;

use std::path::{Path, PathBuf};

use sealcask_manifests::{LockedPackage, LockedPlatform, Origin, Result, Spec};
use sealcask_tree::Content;

pub(crate) use self::index::Pages;
use self::server_source::ServerSource;
pub(crate) use self::vendored::{identify, lay_out_runtime, resolve_runtime};
use crate::Sources;
use crate::attestations::Attesting;
use crate::base::CA_ROOTS;
use crate::ecosystem::Ecosystem;

pub(crate) const PYTHON: Ecosystem = Ecosystem {
    users_cut_off: cut_offs::users_cut_off,
    resolve: resolve::resolve,
    prepare: |_, _| Ok(()),
    lay_out: lay_out::lay_out,
    check_project: freshness::check_project,
    own_folders,
    path: None,
    variables: &[
        ("PATH", "/cask/app/bin:/cask/runtime/bin"),
        // What `-I` does for the server, these do for a Python that it starts: nothing is imported from its home.
        ("PYTHONNOUSERSITE", "1"),
        ("PYTHONSAFEPATH", "1"),
        // Otherwise httpx and requests trust certifi's own copy of the roots, which `--ca-file` does not reach.
        ("REQUESTS_CA_BUNDLE", CA_ROOTS),
        ("SSL_CERT_FILE", CA_ROOTS),
    ],
    needs_jail: true,
};

/// Whether the project in `folder` is to be sealed as a Python one. Beside a `package.json`, `runtime` decides.
pub(crate) fn is_project(spec: &Spec, folder: &Path) -> bool {
    let asks_for_python = spec.runtime.as_ref().is_some_and(|runtime| runtime.starts_with("python"));
    let is_script = spec.all_files && spec.bin.as_ref().is_some_and(|bin| bin.ends_with(".py"));
    asks_for_python || is_script || (project::has_settings(folder) && !folder.join("package.json").exists())
}

/// Whether the script says what it needs, as PEP 723 has it.
pub fn is_python_script_with_metadata(script: &Path) -> bool {
    project::script_metadata(script).is_ok_and(|block| block.is_some())
}

fn own_folders(spec: &Spec, folder: &Path, locked: &LockedPlatform) -> Result<Vec<PathBuf>> {
    let ServerSource::Project(project) = ServerSource::open(spec, folder)? else { return Ok(Vec::new()) };
    let own = locked.packages.iter().filter(|package| matches!(package.origin, Origin::Project | Origin::File));
    let folders = own.map(|package| project.locate(package.file.as_deref().unwrap_or_default().as_ref()));
    [Ok(project.root().to_owned())].into_iter().chain(folders).collect()
}

pub(crate) fn fetch_afresh(sources: &Sources, spec: &Spec, folder: &Path, package: &LockedPackage) -> Result<Content> {
    let indexes = ServerSource::open(spec, folder)?.indexes(sources, folder)?;
    indexes.obtain(package, |remote| sources.downloads.fetch_unpinned(&package.purl.label(), &remote()?))
}

pub(crate) fn with_indexes<T>(
    sources: &Sources,
    spec: &Spec,
    folder: &Path,
    work: impl FnOnce(&dyn Attesting) -> Result<T>,
) -> Result<T> {
    work(&ServerSource::open(spec, folder)?.indexes(sources, folder)?)
}
