//! From a lock's Python packages to the runtime and the app.

use std::collections::BTreeMap;
use std::path::Path;

use rayon::prelude::*;
use sealcask_manifests::{Error, Layer, LockedPackage, LockedPlatform, Origin, Result, Sha256, layout};
use sealcask_tree::Tree;

use super::distribution::Distribution;
use super::entry::{self, Server};
use super::environment::Environment;
use super::index::Indexes;
use super::requirement::Release;
use super::server_source::ServerSource;
use super::target::Target;
use super::wheel::Wheel;
use super::{builder, bytecode, runtime};
use crate::ecosystem::{Layout, stale};
use crate::{Sources, elf, local_file, parallel};

const COMPILING: &str = "compiling bytecode";

pub(super) fn lay_out(sources: &Sources, layout: &Layout<'_>, locked: &mut LockedPlatform) -> Result<Tree> {
    // Refused before anything is fetched.
    layout.may_run(COMPILING)?;
    let (mut packages, mut runtime_packages): (Vec<_>, Vec<_>) =
        locked.packages.drain(..).partition(|package| package.layer == Layer::App);
    let target = Target::of(layout.platform, &runtime_packages)?;
    let source = ServerSource::open(layout.spec, layout.folder)?;
    let installer = Installer {
        layout,
        indexes: &source.indexes(sources, layout.folder)?,
        source: &source,
        target: &target,
        environment: Environment::at(layout::APP, &target)?,
        toolchain: &locked.toolchain,
    };
    let (mut tree, (app, entry_point)) = parallel::both(
        || runtime::lay_out(sources, &target, &mut runtime_packages),
        || installer.install_all(&mut packages),
    )?;

    finish(sources, layout, &target, &mut tree, &app)?;
    tree.merge(app)?;
    locked.packages = [runtime_packages, packages].concat();
    locked.entry_point = entry_point;
    Ok(tree)
}

/// Adds to `tree`, which is the runtime, what is made for it and for `app`.
pub(super) fn finish(
    sources: &Sources,
    layout: &Layout<'_>,
    target: &Target,
    tree: &mut Tree,
    app: &Tree,
) -> Result<()> {
    if layout.is_furnished {
        runtime::teach_find_library(tree, target, &sources.spool)?;
    }
    if layout.may_run(COMPILING)? {
        sources.progress.status(COMPILING);
        let root = runtime::root_with(&[layout.base, tree])?;
        // Apart, so that the runtime's layer does not depend on the app.
        let compile = |modules| bytecode::compile(modules, &root, target, &sources.spool);
        let (of_runtime, of_app) = rayon::join(|| compile(tree), || compile(app));
        tree.merge(of_runtime?)?;
        tree.merge(of_app?)?;
    }
    Ok(())
}

struct Installer<'a> {
    layout: &'a Layout<'a>,
    source: &'a ServerSource<'a>,
    indexes: &'a Indexes<'a>,
    target: &'a Target,
    environment: Environment,
    toolchain: &'a [LockedPackage],
}

impl Installer<'_> {
    /// The app and its entry point.
    fn install_all(&self, packages: &mut [LockedPackage]) -> Result<(Tree, Vec<String>)> {
        let sources = self.indexes.sources;
        let distributions = parallel::each(packages, |package| self.distribution(package))?;
        let mut wheels = Vec::new();
        for (package, distribution) in packages.iter_mut().zip(distributions) {
            package.install_scripts = matches!(distribution, Distribution::Source(_));
            let wheel = self.wheel(package, distribution);
            wheels.push(wheel.map_err(|error| error.context(format!("cannot install {}", package.purl.label())))?);
        }
        let trees: Vec<Tree> = packages
            .par_iter_mut()
            .zip(&wheels)
            .map(|(package, wheel)| self.install(package, wheel))
            .collect::<Result<_>>()?;

        let server = packages.iter().position(|package| package.purl == *self.layout.server);
        let server = &trees[server.ok_or_else(|| stale("it does not list the server's own package"))?];
        let skeleton = self.environment.skeleton(layout::RUNTIME, &sources.spool)?;
        // Where packages ship the same file, the last by name wins, and the server over all.
        let app = Tree::merged(trees.iter().chain([server, &skeleton]).cloned())?;
        let server = Server { name: &self.layout.server.name, files: server };
        let entry_point = entry::entry_point(self.layout.spec, &server, &app, &self.environment)?;
        Ok((app, entry_point))
    }

    fn distribution(&self, package: &LockedPackage) -> Result<Distribution> {
        let (spool, file) = (&self.indexes.sources.spool, package.file.as_deref().unwrap_or_default());
        let archive = match (package.origin, self.source) {
            (Origin::Registry, _) => self.indexes.fetch(package)?,
            (Origin::File, ServerSource::Project(project)) => {
                local_file::read_pinned(&project.locate(Path::new(file))?, package, spool)?
            }
            (Origin::Project, ServerSource::Project(project)) => {
                return project.distribution(
                    &project.locate(Path::new(file))?,
                    self.indexes.sources,
                    self.layout.is_furnished,
                );
            }
            _ => return Err(stale(format!("it does not say where {} comes from", package.purl.label()))),
        };
        Distribution::unpack(self.layout.spec, &package.purl.name, file, &archive, spool)
    }

    fn wheel(&self, package: &LockedPackage, distribution: Distribution) -> Result<Wheel> {
        let release = Release::of(&package.purl)?;
        let wheel = match distribution {
            Distribution::Wheel(wheel) => wheel,
            Distribution::Source(source) => {
                builder::build(self.indexes, self.target, self.layout.base, self.toolchain, &release.name, &source)?
            }
        };
        match wheel.metadata.check_is(&release) {
            Err(_) if package.origin == Origin::Project => Err(stale("the project's name or version has changed")),
            checked => checked.map(|()| wheel),
        }
    }

    fn install(&self, package: &mut LockedPackage, wheel: &Wheel) -> Result<Tree> {
        let tree = wheel.lay_out(&self.environment, &self.indexes.sources.spool);
        let tree = tree.map_err(|error: Error| error.context(format!("cannot install {}", package.purl.label())))?;
        package.path = self.environment.site_packages.clone();
        package.license.clone_from(&wheel.metadata.license);
        package.native_code = elf::any_is_native(tree.files().map(|(_, content)| content), self.target.platform)?;
        // A project's own files are pinned by its repository.
        package.built = (package.install_scripts && package.origin != Origin::Project).then(|| self.hashes(&tree));
        Ok(tree)
    }

    fn hashes(&self, tree: &Tree) -> BTreeMap<String, Sha256> {
        // RECORD repeats the others' hashes, and would be named as the first file to differ.
        let made = tree.files().filter(|(path, _)| !path.as_str().ends_with(".dist-info/RECORD"));
        made.map(|(path, content)| (self.environment.in_record(path), content.sha256())).collect()
    }
}
