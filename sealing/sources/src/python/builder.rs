//! Choosing and pinning what source packages are built with.

use pep508_rs::PackageName;
use sealcask_manifests::{Error, Layer, LockedPackage, Result, TreePath};
use sealcask_tree::Tree;

use super::chooser::Chooser;
use super::index::Indexes;
use super::metadata::Metadata;
use super::requirement::Requirement;
use super::runtime;
use super::source_tree::{BuildRoot, SourceTree};
use super::target::Target;
use super::uv::Question;
use super::wheel::Wheel;
use crate::{Sources, base, conda, toolchain};

/// At lock time, it learns what source packages need, and gathers the lock's `toolchain`.
pub(super) struct Builder<'a> {
    chooser: &'a Chooser<'a>,
    previous: &'a [LockedPackage],
    tools: Vec<LockedPackage>,
    wheels: Vec<LockedPackage>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(chooser: &'a Chooser<'a>, previous: &'a [LockedPackage]) -> Self {
        Self { chooser, previous, tools: Vec::new(), wheels: Vec::new() }
    }

    /// Asks the package's build backend, in a jail with no network.
    pub(super) fn describe(&mut self, source: &SourceTree) -> Result<Metadata> {
        let Chooser { indexes, target, .. } = self.chooser;
        target.check_runs_here("build a source package")?;
        self.choose_tools(source)?;
        let tools = tools_tree(indexes.sources, &base::tree(indexes.sources, target.platform)?, &self.tools)?;

        let mut requirements = source.build_requirements()?;
        let mut wheels = self.choose_wheels(&requirements)?;
        let root_with = |wheels: &[LockedPackage]| {
            indexes.sources.vet(wheels.iter().map(|wheel| &wheel.purl))?;
            BuildRoot::new(indexes, target, &tools, wheels)
        };
        let mut root = root_with(&wheels)?;
        let further = root.further_requirements(source)?;
        if !further.is_empty() {
            requirements.extend(further);
            wheels = self.choose_wheels(&requirements)?;
            root = root_with(&wheels)?;
        }
        let metadata = root.metadata(source)?;

        let folder = folder_for(&metadata.release.name)?;
        self.wheels.retain(|wheel| wheel.path != folder);
        self.wheels.extend(wheels.into_iter().map(|wheel| LockedPackage {
            layer: Layer::of(&folder),
            path: folder.clone(),
            ..wheel
        }));
        Ok(metadata)
    }

    /// What `packages` are built with.
    pub(super) fn into_toolchain(mut self, packages: &[LockedPackage]) -> Vec<LockedPackage> {
        self.wheels.retain(|wheel| packages.iter().any(|package| package.purl.name == wheel.path.file_name()));
        [self.tools, self.wheels].concat()
    }

    fn choose_tools(&mut self, source: &SourceTree) -> Result<()> {
        let Chooser { indexes, target, .. } = self.chooser;
        let python = runtime::match_spec(&target.python);
        let pinned_for = Target::of(target.platform, self.previous);
        if self.tools.is_empty() && pinned_for.is_ok_and(|pinned_for| pinned_for.python == target.python) {
            self.tools.extend(self.previous.iter().filter(|tool| tool.purl.ecosystem == conda::ECOSYSTEM).cloned());
        }
        if source.needs_compiler() && !toolchain::has_compiler(&self.tools) {
            self.tools = toolchain::solve(indexes.sources, target.platform, &[&python])?;
        } else if self.tools.is_empty() {
            self.tools = indexes.sources.conda.solve(&[&python], target.platform, toolchain::PREFIX)?;
        }
        Ok(())
    }

    fn choose_wheels(&self, requirements: &[Requirement]) -> Result<Vec<LockedPackage>> {
        if requirements.is_empty() {
            return Ok(Vec::new());
        }
        let question = Question { requirements: requirements.to_vec(), ..Question::preferring(self.previous) };
        let answer = self
            .chooser
            .uv
            .resolve(&question)
            .map_err(|error| error.context("cannot choose its build requirements"))?;
        self.chooser.pin_all(&answer, &question, self.previous)
    }
}

/// Builds the package `name` with what the lock's `toolchain` pins for it.
pub(super) fn build(
    indexes: &Indexes<'_>,
    target: &Target,
    base: &Tree,
    toolchain: &[LockedPackage],
    name: &PackageName,
    source: &SourceTree,
) -> Result<Wheel> {
    target.check_runs_here("build a source package")?;
    indexes.sources.progress.status(&format!("building {name}"));
    let folder = folder_for(name)?;
    let (tools, mut wheels): (Vec<_>, Vec<_>) =
        toolchain.iter().cloned().partition(|package| package.purl.ecosystem == conda::ECOSYSTEM);
    if tools.is_empty() {
        return Err(Error::malformed(format!("the lock has no toolchain to build `{name}` with"))
            .help("run `sealcask lock --update`"));
    }
    wheels.retain(|wheel| wheel.path == folder);
    BuildRoot::new(indexes, target, &tools_tree(indexes.sources, base, &tools)?, &wheels)?.build(source)
}

/// The path by which the lock tells whose build requirement a wheel is.
fn folder_for(name: &PackageName) -> Result<TreePath> {
    format!("/cask/build/{name}").parse()
}

fn tools_tree(sources: &Sources, base: &Tree, tools: &[LockedPackage]) -> Result<Tree> {
    Tree::merged([base.clone(), toolchain::unpack(sources, tools)?])
}
