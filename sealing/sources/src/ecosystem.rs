//! What every kind of source must do: choose packages, and lay them out.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sealcask_manifests::{
    Error, Layer, Lock, LockedPackage, LockedPlatform, Origin, Platform, Purl, Result, Spec, TreePath,
};
use sealcask_tree::Tree;

use crate::Sources;
use crate::as_of::{AsOf, UsersCutOff};

/// Raised whenever the same packages would give another tree. A lock is packed by its own rules, and so keeps its digest.
pub(crate) const PACKING_RULES: u32 = 2;
/// The rules from which a bundle holds what programs expect of a machine, and a project all that its wheel would,
/// and from which any tool's lockfile is followed.
pub(crate) const FURNISHED_SINCE: u32 = 2;

/// One kind of source.
pub(crate) struct Ecosystem {
    /// The cut-off in the user's settings for its package manager, at the given time.
    pub(crate) users_cut_off: fn(&Spec, &Path, Timestamp) -> Result<Option<UsersCutOff>>,
    pub(crate) resolve: fn(&Sources, &Request<'_>) -> Result<Resolved>,
    /// Does the part of `lay_out` that need not wait for the base, so that it finds that done.
    pub(crate) prepare: fn(&Sources, &LockedPlatform) -> Result<()>,
    /// Gives the runtime and the app, and writes into the lock what only their files can tell.
    pub(crate) lay_out: fn(&Sources, &Layout<'_>, &mut LockedPlatform) -> Result<Tree>,
    /// Refuses a lock that the user's own project has moved on from.
    pub(crate) check_project: fn(&Spec, &Path, &Lock) -> Result<()>,
    /// The root of the user's own project, and then each folder of it that the lock lists.
    pub(crate) own_folders: fn(&Spec, &Path, &LockedPlatform) -> Result<Vec<PathBuf>>,
    /// What its servers need, beyond what every bundle has.
    pub(crate) variables: &'static [(&'static str, &'static str)],
    /// The `PATH` that its launcher gives a server, if `variables` lacks it.
    pub(crate) path: Option<&'static str>,
    /// Whether laying out needs the jail even with no `build_scripts`.
    pub(crate) needs_jail: bool,
}

/// What to choose packages for.
pub(crate) struct Request<'a> {
    pub(crate) spec: &'a Spec,
    /// Where the spec is.
    pub(crate) folder: &'a Path,
    pub(crate) platform: Platform,
    /// No package of the app may be newer.
    pub(crate) as_of: AsOf,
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
    /// What the lock has for this machine.
    pub(crate) host: Option<&'a LockedPlatform>,
    pub(crate) purpose: Purpose,
    pub(crate) is_furnished: bool,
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

pub(crate) fn stale(cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("{} is out of date", Lock::FILE_NAME))
        .with("cause", cause)
        .help("run `sealcask lock`, and review what it changes")
}
