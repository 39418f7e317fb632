//! Where the server itself comes from.

use std::path::Path;

use sealcask_jail::Scratch;
use sealcask_manifests::{Error, Result, Source, Spec};

use super::index::Indexes;
use super::project::Project;
use super::requirement::{self, Requirement};
use crate::Sources;

pub(super) enum ServerSource<'a> {
    Published(Requirement),
    Project(Box<Project<'a>>),
}

impl<'a> ServerSource<'a> {
    pub(super) fn open(spec: &'a Spec, folder: &Path) -> Result<Self> {
        match &spec.source {
            Source::Pypi(request) => requirement::parse_request(request).map(Self::Published),
            Source::Path(path) => Ok(Self::Project(Box::new(Project::open(spec, &folder.join(path))?))),
            _ => Err(Error::malformed("the source is not a Python one")),
        }
    }

    /// `folder` is the spec's.
    pub(super) fn settings_folders<'f>(&'f self, folder: &'f Path) -> Vec<&'f Path> {
        match self {
            // A stranger's settings do not choose the user's index.
            Self::Project(project) if !Scratch::holds(project.root()) => project.settings_folders(),
            _ => vec![folder],
        }
    }

    pub(super) fn indexes<'s>(&self, sources: &'s Sources, folder: &Path) -> Result<Indexes<'s>> {
        let pins = if let Self::Project(project) = self { project.index_pins() } else { Default::default() };
        Indexes::new(sources, &self.settings_folders(folder), pins)
    }
}
