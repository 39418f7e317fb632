//! Python servers: `pypi:` sources, and `path:` for a Python project.
//!
//! uv chooses the versions. Everything else is done here: picking and fetching files, laying wheels out, bytecode.

mod builder;
mod bytecode;
mod chooser;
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
mod source_tree;
mod target;
mod uv;
mod wheel;

use std::path::Path;

use sealcask_manifests::{Error, LockedPackage, Origin, Result, Source, Spec, layout};
use sealcask_tree::Content;

pub(crate) use self::freshness::check_project;
use self::index::Indexes;
pub(crate) use self::lay_out::lay_out;
use self::project::Project;
use self::requirement::{Release, Requirement};
pub(crate) use self::resolve::{resolve, variables};
use crate::{Sources, ecosystem};

/// Whether the project in `folder` is to be sealed as a Python one. Beside a `package.json`, `runtime` decides.
pub(crate) fn is_project(spec: &Spec, folder: &Path) -> bool {
    let asks_for_python = spec.runtime.as_ref().is_some_and(|runtime| runtime.starts_with("python"));
    asks_for_python || (project::has_settings(folder) && !folder.join("package.json").exists())
}

pub(crate) fn fetch_afresh(sources: &Sources, spec: &Spec, folder: &Path, package: &LockedPackage) -> Result<Content> {
    let indexes = Subject::open(spec, folder)?.indexes(sources, folder)?;
    indexes.obtain(package, |remote| sources.fetch_unpinned(&package.purl.label(), &remote()?))
}

/// The server itself.
enum Subject<'a> {
    Published(Requirement),
    Project(Box<Project<'a>>),
}

impl<'a> Subject<'a> {
    fn open(spec: &'a Spec, folder: &Path) -> Result<Self> {
        match &spec.source {
            Source::Pypi(request) => requirement::parse_request(request).map(Self::Published),
            Source::Path(path) => Ok(Self::Project(Box::new(Project::open(spec, &folder.join(path))?))),
            Source::Npm(_) | Source::Binary(_) => Err(Error::malformed("the source is not a Python one")),
        }
    }

    /// `folder` is the spec's.
    fn indexes<'s>(&self, sources: &'s Sources, folder: &Path) -> Result<Indexes<'s>> {
        match self {
            Self::Published(_) => Indexes::new(sources, &[folder], Default::default()),
            Self::Project(project) => Indexes::new(sources, &project.settings_folders(), project.index_pins()),
        }
    }
}

/// A package of the app, with no file chosen yet.
fn app_package(release: &Release) -> Result<LockedPackage> {
    Ok(ecosystem::app_package(release.purl(), layout::APP.parse()?, Origin::Registry))
}
