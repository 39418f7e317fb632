//! Choosing the server's release, its runtime and every package.

use std::collections::BTreeSet;

use sealcask_manifests::{
    Error, Integrity, Layer, LockedPackage, LockedPlatform, Origin, Platform, Purl, Result, Source,
};
use sealcask_tree::Tree;
use sha1::{Digest, Sha1};

use super::foreign::ForeignLock;
use super::graph::{self, app_package, location_of};
use super::name::{ECOSYSTEM, Requirement, satisfies};
use super::npmrc::Npmrc;
use super::package_json::PackageJson;
use super::package_lock::Chosen;
use super::project::{Lockfile, Project};
use super::registry::Registry;
use super::resolver_input::ResolverInput;
use super::{build_step, node, resolver, scripts, seed, tarball};
use crate::ecosystem::{Request, Resolved};
use crate::{Sources, base, parallel};

pub(super) fn resolve(sources: &Sources, request: &Request<'_>) -> Result<Resolved> {
    let spec = request.spec;
    let asked_node = node::asked_by(spec)?;
    let project = Project::named_by(spec, request.folder)?;
    let pinned_runtime = request.previous.map(node::pinned_in).unwrap_or_default();
    let registry =
        Registry::new(sources, Npmrc::for_spec(spec, request.folder)?, || match node::version_in(&pinned_runtime) {
            Some(_) => node::default_registry(sources, &pinned_runtime),
            None => node::default_registry(sources, &node::solve(sources, asked_node, Platform::HOST)?),
        });
    let lockfile = project.as_ref().map(Project::lockfile).transpose()?.flatten();
    let resolution =
        Resolution { request, registry: &registry, project: project.as_ref(), lockfile: lockfile.as_ref() };
    let requirement = if let Source::Npm(text) = &spec.source { Some(Requirement::parse(text)?) } else { None };
    // What cannot be sealed is refused before a runtime is fetched for it.
    let builds = resolution.needs_build()?;

    let (mut root, (server, runtime, tools)) = parallel::both(
        || resolution.host_base(),
        || {
            let (server, metadata) = resolution.choose_server(requirement.as_ref())?;
            let runtime = resolution.choose_runtime(&server, &metadata, &pinned_runtime)?;
            let tools = resolution.host_tools(&runtime)?;
            Ok((server, runtime, tools))
        },
    )?;
    let resolver = format!("npm {}", node::npm_version(&tools)?);
    root.merge(tools)?;
    let mut packages = resolution.choose_packages(&root, &server, resolution.pins(), false)?;
    let server = match &project {
        Some(project) => match packages.iter().find(|package| project.is_server(package)) {
            Some(member) => member.purl.clone(),
            None => packages.push_mut(app_package(server, "", Origin::Project)?).purl.clone(),
        },
        // A constraint may have moved it.
        None => installed(&packages, &server.name).map_or(server, |package| package.purl.clone()),
    };
    let mut toolchain = scripts::toolchain(sources, request, builds)?;
    if builds {
        toolchain.extend(resolution.choose_build_tools(&root, &server, &packages).map_err(build_step::explain)?);
    }
    packages.extend(runtime);
    Ok(Resolved { server, resolver, locked: LockedPlatform { entry_point: Vec::new(), packages, toolchain } })
}

/// The package at the top of `node_modules` that has `name` there.
pub(super) fn installed<'a>(packages: &'a [LockedPackage], name: &str) -> Option<&'a LockedPackage> {
    let location = graph::child("", name);
    packages.iter().find(|package| location_of(&package.path) == location)
}

struct Resolution<'a> {
    request: &'a Request<'a>,
    registry: &'a Registry<'a>,
    project: Option<&'a Project>,
    lockfile: Option<&'a Lockfile>,
}

impl Resolution<'_> {
    fn pins(&self) -> &[LockedPackage] {
        self.request.previous.map_or(&[], |previous| &previous.packages)
    }

    fn choose_server(&self, requirement: Option<&Requirement>) -> Result<(Purl, PackageJson)> {
        let Some(requirement @ Requirement { name, wanted }) = requirement else {
            let metadata = self.project.map(|project| project.metadata.clone()).unwrap_or_default();
            return Ok((metadata.purl(self.request.spec.name.as_str()), metadata));
        };
        let still_fits = |pin: &&LockedPackage| {
            pin.purl.name == *name
                && (["", "latest"].contains(&wanted.as_str()) || satisfies(&pin.purl.version, wanted) == Some(true))
        };
        if let Some(pin) = installed(self.pins(), name).filter(still_fits) {
            let unpacked = tarball::unpack(self.registry.sources, pin, &self.registry.fetch(pin)?)?;
            return Ok((pin.purl.clone(), unpacked.metadata));
        }
        self.registry.sources.progress.status(&format!("looking up {name}"));
        let (version, metadata) = self.registry.release(requirement, self.request)?;
        Ok((Purl::new(ECOSYSTEM, name, &version), metadata))
    }

    fn choose_runtime(
        &self,
        server: &Purl,
        metadata: &PackageJson,
        pinned: &[LockedPackage],
    ) -> Result<Vec<LockedPackage>> {
        let (sources, asked, engines) =
            (self.registry.sources, node::asked_by(self.request.spec)?, metadata.node_range());
        if node::still_suits(pinned, asked, engines) {
            return Ok(pinned.to_vec());
        }
        let runtime = node::solve(sources, asked.or(Some(node::suited_to(engines))), self.request.platform)?;
        if let (false, Some(engines), Some(version)) =
            (node::still_suits(&runtime, None, engines), engines, node::version_in(&runtime))
        {
            let name = &server.name;
            sources
                .progress
                .warning(&format!("{name} asks for node {engines} and gets {version}; `runtime` sets another"));
        }
        Ok(runtime)
    }

    fn host_base(&self) -> Result<Tree> {
        let pinned = base::pinned_in(self.pins());
        if pinned.is_empty() || self.request.platform != Platform::HOST {
            return base::tree(self.registry.sources, Platform::HOST);
        }
        base::lay_out(self.registry.sources, &pinned, Platform::HOST)
    }

    /// npm picks releases by the node that it runs on, so that is the bundle's, or this machine's build of it.
    fn host_tools(&self, runtime: &[LockedPackage]) -> Result<Tree> {
        let sources = self.registry.sources;
        if self.request.platform == Platform::HOST {
            return node::with_npm(sources, runtime);
        }
        let major = node::version_in(runtime).and_then(|version| version.split('.').next());
        node::with_npm(sources, &node::solve(sources, major, Platform::HOST)?)
    }

    fn needs_build(&self) -> Result<bool> {
        let (spec, Some(project)) = (self.request.spec, self.project) else { return Ok(false) };
        let folders = project.members(&BTreeSet::new(), false)?.folders;
        let has_step =
            folders.iter().any(|(folder, it)| build_step::script_of(spec, it, *folder == project.server).is_some());
        let runs_here = spec.platforms.is_empty() || spec.platforms.contains(&Platform::HOST);
        if has_step && !runs_here {
            let warning =
                format!("`platforms` lacks {}, so the files are packed as you have built them", Platform::HOST);
            self.registry.sources.progress.warning(&warning);
        }
        Ok(has_step && runs_here)
    }

    /// The project with its development dependencies. Left to choose, they agree with the app's `packages`.
    fn choose_build_tools(&self, root: &Tree, server: &Purl, packages: &[LockedPackage]) -> Result<Vec<LockedPackage>> {
        let previous = self.request.previous.filter(|previous| build_step::is_built(previous));
        let mut tools = self.choose_packages(root, server, previous.map_or(packages, |it| &it.toolchain), true)?;
        tools.extend(packages.iter().filter(|it| it.origin == Origin::Project && it.file.is_none()).cloned());
        Ok(tools)
    }

    fn choose_packages(
        &self,
        root: &Tree,
        server: &Purl,
        pins: &[LockedPackage],
        is_for_build: bool,
    ) -> Result<Vec<LockedPackage>> {
        let Self { request, registry, project, .. } = *self;
        let (sources, lockfile, mut further) = (registry.sources, self.starting_lockfile(pins)?, BTreeSet::new());
        let is_alone = |project: &Project| {
            let folders = project.members(&further, is_for_build).map(|members| members.folders);
            folders.is_ok_and(|all| all.iter().all(|(folder, it)| folder.is_empty() && it.dependencies().is_empty()))
        };
        if request.spec.with.is_empty() && project.is_some_and(is_alone) {
            return Ok(Vec::new());
        }
        let chosen = loop {
            let input = match project {
                Some(project) => ResolverInput::of_project(
                    registry,
                    project,
                    project.members(&further, is_for_build)?,
                    self.foreign(),
                )?,
                None => ResolverInput::of_release(sources, &server.name, &server.version),
            };
            let (idle, files) = (input.idle.clone(), input.finish(request.spec, lockfile.clone())?);
            let mut answer = resolver::run(sources, request, &registry.npmrc, root, &files)?;
            match answer.leave_out(&idle) {
                needed if needed.is_empty() => break answer.choose(request.platform)?,
                needed => further.extend(needed),
            }
        };
        sources.progress.status("asking for the packages' sizes");
        parallel::each(&chosen, |chosen| self.pin(chosen, pins))
    }

    fn foreign(&self) -> Option<&ForeignLock> {
        if let Some(Lockfile::Foreign(foreign)) = self.lockfile { Some(foreign) } else { None }
    }

    fn starting_lockfile(&self, pins: &[LockedPackage]) -> Result<Option<serde_json::Value>> {
        match self.lockfile {
            Some(Lockfile::Npms(lockfile)) => return Ok(Some(seed::from_project(lockfile.clone()))),
            Some(Lockfile::Foreign(_)) => return Ok(None),
            None => {}
        }
        let siblings = self.project.map(Project::workspace).transpose()?.into_iter().flat_map(|workspace| workspace.0);
        let taken: Vec<String> = siblings.filter_map(|member| Some(graph::child("", &member.name?))).collect();
        seed::from_pins(self.registry, pins.iter().filter(|pin| !taken.iter().any(|at| at == location_of(&pin.path))))
    }

    /// Gives the package a strong hash and, where it can be known, a size.
    fn pin(&self, Chosen { package, sha1 }: &Chosen, pins: &[LockedPackage]) -> Result<LockedPackage> {
        let mut package = package.clone();
        let is_same = |pin: &&LockedPackage| {
            pin.layer == Layer::App && pin.purl == package.purl && pin.origin == Origin::Registry
        };
        // A release never changes, so its first hash stands.
        if let Some(pin) = pins.iter().find(is_same).filter(|_| package.origin == Origin::Registry) {
            (package.hash, package.size) = (pin.hash, pin.size);
        }
        match (package.origin, package.hash) {
            (Origin::Registry | Origin::File, None) => self.hash_afresh(&mut package, sha1.as_deref())?,
            (Origin::Registry, Some(_)) if package.size.is_none() => package.size = self.registry.size_of(&package)?,
            _ => {}
        }
        Ok(package)
    }

    fn hash_afresh(&self, package: &mut LockedPackage, sha1: Option<&[u8]>) -> Result<()> {
        let (sources, label) = (self.registry.sources, package.purl.label());
        let archive = match self.project.zip(package.file.as_deref()) {
            Some((project, file)) => project.read(sources, file)?,
            None => self.registry.fetch_unpinned(&package.purl)?,
        };
        if let Some(expected) = sha1
            && Sha1::digest(archive.bytes()?).as_slice() != expected
        {
            return Err(Error::mismatch(format!("{label} does not match its SHA-1"))
                .help("it has changed since it was published or pinned; find out why"));
        }
        let lack = if sha1.is_some() { "only a SHA-1" } else { "no integrity hash" };
        // Later yarns hash archives of their own making, so this holds for each of their packages.
        let label = self.foreign().map_or(label, |foreign| format!("for some tarballs, {}", foreign.file));
        sources.progress.warning(&format!("{label} has {lack}; the lock pins the SHA-256 of what was fetched now"));
        (package.hash, package.size) = (Some(Integrity::Sha256(archive.sha256())), Some(archive.size()));
        Ok(())
    }
}
