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
use super::target::Target;
use super::wheel::Wheel;
use super::{Subject, builder, bytecode, runtime};
use crate::ecosystem::Layout;
use crate::locking::stale;
use crate::{Sources, both, elf, local_file};

pub(crate) fn lay_out(sources: &Sources, layout: &Layout<'_>, locked: &mut LockedPlatform) -> Result<Tree> {
    let may_compile = layout.may_run("compiling bytecode")?;
    let (mut packages, mut runtime_packages): (Vec<_>, Vec<_>) =
        locked.packages.drain(..).partition(|package| package.layer == Layer::App);
    let target = Target::of(layout.platform, &runtime_packages)?;
    let subject = Subject::open(layout.spec, layout.folder)?;
    let installer = Installer {
        layout,
        indexes: &subject.indexes(sources, layout.folder)?,
        subject: &subject,
        target: &target,
        environment: Environment::at(layout::APP, &target)?,
        toolchain: &locked.toolchain,
    };
    let (mut tree, (app, entry_point)) =
        both(|| runtime::lay_out(sources, &target, &mut runtime_packages), || installer.install_all(&mut packages))?;

    if may_compile {
        sources.progress.status("compiling bytecode");
        let root = runtime::root_with(&[layout.base, &tree])?;
        // Apart, so that the runtime's layer does not depend on the app.
        let compile = |modules| bytecode::compile(modules, &root, &target, &sources.spool);
        let (of_runtime, of_app) = rayon::join(|| compile(&tree), || compile(&app));
        tree.merge(of_runtime?)?;
        tree.merge(of_app?)?;
    }
    tree.merge(app)?;
    locked.packages = [runtime_packages, packages].concat();
    locked.entry_point = entry_point;
    Ok(tree)
}

struct Installer<'a> {
    layout: &'a Layout<'a>,
    subject: &'a Subject<'a>,
    indexes: &'a Indexes<'a>,
    target: &'a Target,
    environment: Environment,
    toolchain: &'a [LockedPackage],
}

impl Installer<'_> {
    /// The app and its entry point.
    fn install_all(&self, packages: &mut [LockedPackage]) -> Result<(Tree, Vec<String>)> {
        let sources = self.indexes.sources;
        let distributions = sources.each(packages, |package| self.distribution(package))?;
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
        let mut app = Tree::default();
        // Where packages ship the same file, the last by name wins, and the server over all.
        for tree in trees.iter().chain([server, &self.environment.skeleton(layout::RUNTIME, &sources.spool)?]) {
            app.merge(tree.clone())?;
        }
        let server = Server { name: &self.layout.server.name, files: server };
        let entry_point = entry::entry_point(self.layout.spec, &server, &app, &self.environment)?;
        Ok((app, entry_point))
    }

    fn distribution(&self, package: &LockedPackage) -> Result<Distribution> {
        let (spool, file) = (&self.indexes.sources.spool, package.file.as_deref().unwrap_or_default());
        let archive = match (package.origin, self.subject) {
            (Origin::Registry, _) => self.indexes.fetch(package)?,
            (Origin::File, Subject::Project(project)) => {
                local_file::read_pinned(&project.locate(Path::new(file))?, package, spool)?
            }
            (Origin::Project, Subject::Project(project)) => {
                return project.distribution(&project.locate(Path::new(file))?, self.indexes.sources);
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
        package.native_code = false;
        for content in tree.iter().filter_map(|(_, node)| node.content()) {
            package.native_code = package.native_code || elf::is_native(content, self.target.platform)?;
        }
        // A project's own files are pinned by its repository.
        package.built = (package.install_scripts && package.origin != Origin::Project).then(|| self.hashes(&tree));
        Ok(tree)
    }

    fn hashes(&self, tree: &Tree) -> BTreeMap<String, Sha256> {
        let files = tree.iter().filter_map(|(path, node)| Some((path, node.content()?)));
        // RECORD repeats the others' hashes, and would be named as the first file to differ.
        let made = files.filter(|(path, _)| !path.as_str().ends_with(".dist-info/RECORD"));
        made.map(|(path, content)| (self.environment.in_record(path), content.sha256())).collect()
    }
}
