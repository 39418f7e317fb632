//! What every kind of source must do: choose packages, and lay them out.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use sealcask_manifests::{Error, LockedPlatform, Platform, Purl, Result, Spec, VariableName};
use sealcask_tree::Tree;

use crate::Sources;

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
}

pub(crate) struct Resolved {
    pub(crate) server: Purl,
    pub(crate) resolver: String,
    /// Beyond what every bundle has.
    pub(crate) env: BTreeMap<VariableName, String>,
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

pub(crate) fn resolve(_sources: &Sources, request: &Request<'_>) -> Result<Resolved> {
    Err(unsupported(request.spec))
}

/// The runtime and the app. What only their files can tell is written into `locked`.
pub(crate) fn lay_out(_sources: &Sources, layout: &Layout<'_>, _locked: &mut LockedPlatform) -> Result<Tree> {
    Err(unsupported(layout.spec))
}

fn unsupported(spec: &Spec) -> Error {
    Error::other(format!("this sealcask cannot seal `{}`", spec.source))
}
