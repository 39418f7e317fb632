//! `npm:` sources and npm projects.

mod app;
mod bins;
mod build_step;
mod foreign;
mod freshness;
mod graph;
mod name;
mod node;
mod npmrc;
mod package_json;
mod package_lock;
mod packlist;
mod project;
mod prune;
mod refusal;
mod registry;
mod resolve;
mod resolver;
mod resolver_input;
mod scripts;
mod seed;
mod tarball;
mod workspace;

use std::path::{Path, PathBuf};

use sealcask_manifests::{Error, Layer, LockedPackage, LockedPlatform, Origin, Platform, Purl, Result, Source, Spec};
use sealcask_tree::{Content, Tree};
use serde_json::json;

use crate::attestations::Attesting;
use crate::ecosystem::{Ecosystem, Layout, Request, stale};
use crate::{Sources, parallel};
use app::App;
pub(crate) use build_step::is_built;
use freshness::check_project;
use name::Requirement;
use npmrc::Npmrc;
use package_json::PackageJson;
use project::{Contents, Project};
use registry::Registry;
use resolve::resolve;

pub(crate) const NPM: Ecosystem = Ecosystem {
    users_cut_off: |spec, folder, now| Npmrc::for_spec(spec, folder)?.cut_off(now),
    resolve,
    prepare,
    lay_out,
    check_project,
    own_folders,
    variables: &[],
    path: Some("/cask/runtime/bin:/cask/app/node_modules/.bin"),
    needs_jail: false,
};

/// What to call the server that `requirement` names.
pub(crate) fn name_in(requirement: &str) -> Result<String> {
    Requirement::parse(requirement).map(|requirement| telling_part(&requirement.name))
}

/// What to call the npm project in `folder`, if there is one and it has a name.
pub(crate) fn name_of_project(folder: &Path) -> Result<Option<String>> {
    let project =
        folder.join("package.json").exists().then(|| Project::open(folder, Contents::Published)).transpose()?;
    Ok(project.and_then(|project| project.metadata.text("name").map(telling_part)))
}

/// The scope is kept only where the rest says nothing, as in `@maker/mcp`.
fn telling_part(package: &str) -> String {
    let rest = name::unscoped(package);
    if rest.split('-').all(|word| ["mcp", "server", "cli"].contains(&word)) { package } else { rest }.to_owned()
}

/// Whether `address` is the registry that npm would use in `folder` anyway.
pub(crate) fn is_usual_registry(sources: &Sources, folder: &Path, address: &str) -> Result<bool> {
    let usual = match Npmrc::of_this_user(folder)?.registry_of("")? {
        Some(set) => set,
        None => node::default_registry(sources, &node::solve(sources, None, Platform::HOST)?)?,
    };
    Ok(url::Url::parse(&format!("{}/", address.trim_end_matches('/'))).is_ok_and(|asked| asked == usual))
}

pub(crate) fn fetch_afresh(
    sources: &Sources,
    folder: &Path,
    locked: &LockedPlatform,
    package: &LockedPackage,
) -> Result<Content> {
    let runtime = node::pinned_in(locked);
    Registry::new(sources, Npmrc::of_this_user(folder)?, || node::default_registry(sources, &runtime))
        .fetch_unpinned(&package.purl)
}

pub(crate) fn with_registry<T>(
    sources: &Sources,
    spec: &Spec,
    folder: &Path,
    locked: &LockedPlatform,
    work: impl FnOnce(&dyn Attesting) -> Result<T>,
) -> Result<T> {
    let runtime = node::pinned_in(locked);
    work(&Registry::new(sources, Npmrc::for_spec(spec, folder)?, || node::default_registry(sources, &runtime)))
}

/// node alone, for an app that comes with its dependencies.
pub(crate) fn resolve_runtime(
    sources: &Sources,
    request: &Request<'_>,
    engines: Option<&str>,
) -> Result<Vec<LockedPackage>> {
    let (asked, pinned) = (node::asked_by(request.spec)?, request.previous.map(node::pinned_in).unwrap_or_default());
    if node::still_suits(&pinned, asked, engines) {
        return Ok(pinned);
    }
    node::solve(sources, asked.or(Some(node::suited_to(engines))), request.platform)
}

/// Gives the interpreter too.
pub(crate) fn lay_out_runtime(
    sources: &Sources,
    layout: &Layout<'_>,
    runtime: &mut Vec<LockedPackage>,
) -> Result<(Tree, String)> {
    Ok((node::lay_out(sources, runtime, layout.base, layout.platform)?, node::NODE.to_owned()))
}

/// The package, and its licence, whose `package.json` this is.
pub(crate) fn identify(metadata: &Content) -> Option<(Purl, Option<String>)> {
    let metadata = PackageJson::read(metadata).ok()?;
    Some((metadata.purl(metadata.text("name")?), metadata.license()))
}

fn own_folders(spec: &Spec, folder: &Path, locked: &LockedPlatform) -> Result<Vec<PathBuf>> {
    let Some(project) = Project::as_in(locked, spec, folder)? else { return Ok(Vec::new()) };
    let own = locked
        .packages
        .iter()
        .chain(&locked.toolchain)
        .filter(|it| matches!(it.origin, Origin::Project | Origin::File));
    let folders = own.map(|package| project.folder.join(package.file.as_deref().unwrap_or_default()));
    Ok([project.folder.clone()].into_iter().chain(folders).collect())
}

fn prepare(sources: &Sources, locked: &LockedPlatform) -> Result<()> {
    node::unpack(sources, &node::pinned_in(locked)).map(drop)
}

fn lay_out(sources: &Sources, layout: &Layout<'_>, locked: &mut LockedPlatform) -> Result<Tree> {
    let Layout { spec, platform, .. } = *layout;
    let project = Project::as_in(locked, spec, layout.folder)?;
    let pinned_runtime = node::pinned_in(locked);
    let npmrc = Npmrc::for_spec(spec, layout.folder)?;
    let registry = Registry::new(sources, npmrc, || node::default_registry(sources, &pinned_runtime));
    let built =
        project.as_ref().map(|project| build_step::run(&registry, layout, project, locked)).transpose()?.flatten();
    let project = project
        .map(|project| built.as_ref().map(|work| project.at(work.path(), project.contents())).unwrap_or(project));
    let packages = locked
        .packages
        .iter()
        .filter(|package| package.layer == Layer::App)
        .map(|package| LockedPackage { built: None, ..package.clone() });

    let mut runtime = pinned_runtime.clone();
    let (mut tree, mut app) = parallel::both(
        || node::lay_out(sources, &mut runtime, layout.base, platform),
        || App::unpack(&registry, project.as_ref(), packages.collect()),
    )?;
    let server = find_server(&mut app, layout, project.as_ref())?;
    app.drop_foreign(platform)?;
    app.link_commands(&sources.spool)?;
    app.build(sources, layout, locked)?;
    locked.entry_point = app.entry_point(layout, &server)?;
    locked.packages = runtime.into_iter().chain(app.describe(platform)?).collect();
    if spec.prune != Some(false) {
        app.prune(&server)?;
    }
    tree.merge(app.tree)?;
    Ok(tree)
}

/// The server's location, once it is sure that the lock has there what the spec names.
fn find_server(app: &mut App, layout: &Layout<'_>, project: Option<&Project>) -> Result<String> {
    let Layout { spec, server, .. } = *layout;
    let mut location = project.map(|project| project.server.clone()).unwrap_or_default();
    if let Source::Npm(source) = &spec.source {
        let Requirement { name, wanted } = Requirement::parse(source)?;
        if name != server.name || (!wanted.is_empty() && name::satisfies(&server.version, &wanted) == Some(false)) {
            return Err(stale(format!("its server, {}, is not what the spec names", server.label()))
                .help("check that no entry of `constraints` is at odds with the source"));
        }
        location = graph::child("", &name);
    }
    if !location.is_empty() {
        app.graph.packages.insert(String::new(), root_of(spec, &server.name)?);
    }
    if !app.packages.get(&location).into_iter().flatten().any(|package| package.purl == *server) {
        return Err(Error::malformed(format!("the lock does not hold its own server, {}", server.label()))
            .help("run `sealcask lock --update`"));
    }
    Ok(location)
}

/// What the app as a whole depends on, where it is not the server itself.
fn root_of(spec: &Spec, server: &str) -> Result<PackageJson> {
    let mut dependencies = json!({ server: "*" });
    for text in &spec.with {
        dependencies[Requirement::parse(text)?.name] = json!("*");
    }
    Ok(PackageJson([("dependencies".to_owned(), dependencies)].into_iter().collect()))
}
