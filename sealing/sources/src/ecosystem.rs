//! What every kind of source must do: choose packages, and lay them out.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use sealcask_manifests::{
    Error, IoContext, Layer, Lock, LockedPackage, LockedPlatform, Name, Origin, Platform, Purl, Result, Source, Spec,
    TreePath, VariableName,
};
use sealcask_tree::{Content, Tree};

use crate::{Sources, binary, npm, python};

/// What to choose packages for.
pub(crate) struct Request<'a> {
    pub(crate) spec: &'a Spec,
    /// Where the spec is.
    pub(crate) folder: &'a Path,
    pub(crate) platform: Platform,
    /// No package of the app may be newer.
    pub(crate) as_of: Timestamp,
    /// Pins to keep where the spec allows.
    pub(crate) previous: Option<&'a LockedPlatform>,
    /// Whether those were made from this very spec.
    pub(crate) is_same_spec: bool,
}

pub(crate) struct Resolved {
    pub(crate) server: Purl,
    pub(crate) resolver: String,
    /// The runtime and the app.
    pub(crate) locked: LockedPlatform,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Lock,
    Build,
}

/// What to lay packages out for.
pub(crate) struct Layout<'a> {
    pub(crate) spec: &'a Spec,
    pub(crate) folder: &'a Path,
    pub(crate) platform: Platform,
    pub(crate) server: &'a Purl,
    pub(crate) base: &'a Tree,
    pub(crate) purpose: Purpose,
}

impl Layout<'_> {
    /// Whether to do `step`, which runs the target's code. A lock can do without it; a bundle would be another one.
    pub(crate) fn may_run(&self, step: &str) -> Result<bool> {
        let platform = self.platform;
        if platform == Platform::HOST || self.purpose == Purpose::Lock {
            return Ok(platform == Platform::HOST);
        }
        Err(Error::other(format!("this {} machine cannot build the bundle for {platform}", Platform::HOST))
            .with("cause", format!("{step} must run {platform} code"))
            .help(format!("build it on a {platform} machine")))
    }
}

/// A package of the app, of which nothing more is known yet.
pub(crate) fn app_package(purl: Purl, path: TreePath, origin: Origin) -> LockedPackage {
    LockedPackage {
        purl,
        layer: Layer::App,
        path,
        origin,
        file: None,
        hash: None,
        size: None,
        license: None,
        dependencies: Default::default(),
        install_scripts: false,
        native_code: false,
        built: None,
    }
}

pub(crate) fn resolve(sources: &Sources, request: &Request<'_>) -> Result<Resolved> {
    match Kind::of(request.spec, request.folder) {
        Kind::Npm => npm::resolve(sources, request),
        Kind::Python => python::resolve(sources, request),
        Kind::Binary => binary::resolve(sources, request),
    }
}

/// The runtime and the app. What only their files can tell is written into `locked`.
pub(crate) fn lay_out(sources: &Sources, layout: &Layout<'_>, locked: &mut LockedPlatform) -> Result<Tree> {
    match Kind::of(layout.spec, layout.folder) {
        Kind::Npm => npm::lay_out(sources, layout, locked),
        Kind::Python => python::lay_out(sources, layout, locked),
        Kind::Binary => binary::lay_out(sources, layout, locked),
    }
}

/// The variables that this kind of server needs, beyond what every bundle has.
pub(crate) fn variables(spec: &Spec, folder: &Path) -> Result<BTreeMap<VariableName, String>> {
    match Kind::of(spec, folder) {
        Kind::Python => python::variables(),
        Kind::Npm | Kind::Binary => Ok(BTreeMap::new()),
    }
}

/// Downloads `server`, a package of `locked`, whatever the cache holds.
pub(crate) fn fetch_afresh(
    sources: &Sources,
    spec: &Spec,
    folder: &Path,
    locked: &LockedPlatform,
    server: &LockedPackage,
) -> Result<Option<Content>> {
    match spec.source {
        Source::Npm(_) => npm::fetch_afresh(sources, folder, locked, server).map(Some),
        Source::Pypi(_) => python::fetch_afresh(sources, spec, folder, server).map(Some),
        Source::Path(_) | Source::Binary(_) => Ok(None),
    }
}

/// Whether laying out runs anything in the jail.
pub(crate) fn needs_jail(spec: &Spec, folder: &Path) -> bool {
    matches!(Kind::of(spec, folder), Kind::Python) || !spec.build_scripts.is_empty()
}

/// Does the part of [`lay_out`] that need not wait for the base, so that it finds that done.
pub(crate) fn prepare(sources: &Sources, spec: &Spec, folder: &Path, locked: &LockedPlatform) -> Result<()> {
    match Kind::of(spec, folder) {
        Kind::Npm => npm::prepare(sources, locked),
        Kind::Python | Kind::Binary => Ok(()),
    }
}

enum Kind {
    Npm,
    Python,
    Binary,
}

impl Kind {
    fn of(spec: &Spec, folder: &Path) -> Self {
        match &spec.source {
            Source::Pypi(_) => Self::Python,
            Source::Path(path) if python::is_project(spec, &folder.join(path)) => Self::Python,
            Source::Npm(_) | Source::Path(_) => Self::Npm,
            Source::Binary(_) => Self::Binary,
        }
    }
}

/// Refuses a lock that the user's own project has moved on from.
pub(crate) fn check_project(spec: &Spec, folder: &Path, lock: &Lock) -> Result<()> {
    match Kind::of(spec, folder) {
        Kind::Npm => npm::check_project(spec, folder, lock),
        Kind::Python => python::check_project(spec, folder, lock),
        Kind::Binary => Ok(()),
    }
}

/// A name for the bundle of `source`, which is refused if it is not well formed. Nothing is downloaded.
pub fn default_name(source: &Source, folder: &Path) -> Result<Name> {
    let text = match source {
        Source::Npm(requirement) => npm::name_in(requirement)?,
        Source::Pypi(requirement) => requirement.split(['[', '<', '>', '=', '!', '~', '@', ';']).take(1).collect(),
        Source::Path(path) => {
            let project = folder.join(path).canonicalize().cannot("open", folder.join(path))?;
            npm::name_of_project(&project)?
                .unwrap_or_else(|| project.file_name().unwrap_or_default().display().to_string())
        }
        Source::Binary(address) => {
            let file = address.split(['?', '#']).take(1).flat_map(|path| path.rsplit('/')).take(1);
            file.flat_map(|file| file.split(['.', '_'])).take(1).collect()
        }
    };
    Name::derived_from(&text).ok_or_else(|| {
        Error::usage(format!("cannot make a name of `{}`", source.without_credentials())).help("give one with `--name`")
    })
}
