//! A project's own build step: on a copy of what git would check out, in a jail with no network and no host file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sealcask_jail::{Scratch, Step};
use sealcask_manifests::layout::{APP, RUNTIME};
use sealcask_manifests::{Build, Error, Layer, LockedPackage, LockedPlatform, Origin, Platform, Result, Spec};
use sealcask_tree::Node;
use walkdir::WalkDir;

use super::app::App;
use super::graph::path_of;
use super::package_json::PackageJson;
use super::project::{Contents, Project};
use super::registry::Registry;
use super::scripts;
use crate::ecosystem::{Layout, Purpose};
use crate::own_files::{OwnFiles, report_left_out};
use crate::private_files;
use crate::{base, toolchain};

const USUAL_SCRIPTS: [&str; 3] = ["build", "prepare", "prepack"];
/// A step of a script that names one of these only sets up the developer's checkout.
const HOOK_INSTALLERS: [&str; 4] = ["husky", "git-hooks", "lefthook", "hooksPath"];
/// Scripts call one another through the project's package manager, and npm can do that for any.
const AS_NPM: &str = r#"#!/bin/sh
case "$1" in run | exec) shift ;; esac
word=$1; shift
if npm pkg get "scripts.$word" --workspaces=false | grep -q '^"'; then exec npm run "$word" -- "$@"; fi
case "$word" in -* | install | workspace*) echo "only a script or a command can be run this way" >&2; exit 127 ;; esac
exec "$word" "$@"
"#;
const NOT_FOUND: i32 = 127;
const WITHOUT: &str = "to pack the files as you have built them, write `build = false` in the spec";

/// The script that builds the package, if it is to be built.
pub(super) fn script_of<'a>(spec: &'a Spec, metadata: &PackageJson, is_server: bool) -> Option<&'a str> {
    let has = |name: &&str| {
        metadata.get("scripts")[*name]
            .as_str()
            .is_some_and(|line| line.split("&&").any(|step| HOOK_INSTALLERS.iter().all(|word| !step.contains(word))))
    };
    match &spec.build {
        Some(Build::Wanted(false)) => None,
        Some(Build::Script(name)) if is_server => Some(name),
        _ => USUAL_SCRIPTS.into_iter().find(has),
    }
}

/// The lock says so by pinning the project among its tools.
pub(crate) fn is_built(locked: &LockedPlatform) -> bool {
    locked.toolchain.iter().any(|package| package.origin == Origin::Project)
}

/// The project's folder after its build, if it has one.
pub(super) fn run(
    registry: &Registry<'_>,
    layout: &Layout<'_>,
    project: &Project,
    locked: &mut LockedPlatform,
) -> Result<Option<Scratch>> {
    if !is_built(locked) {
        return Ok(None);
    }
    // What it makes is taken to be the same on every platform, so this machine's tools serve for any.
    let built = match layout.host {
        Some(host) if is_built(host) => build(registry, layout, project, host)?,
        None => layout.may_run("the project's build step").map(|_| None)?,
        Some(_) => None,
    };
    if built.is_none() {
        locked.toolchain.retain(|tool| tool.layer != Layer::App && !layout.spec.build_scripts.is_empty());
    }
    Ok(built)
}

fn build(
    registry: &Registry<'_>,
    layout: &Layout<'_>,
    project: &Project,
    host: &LockedPlatform,
) -> Result<Option<Scratch>> {
    let (sources, root, work) = (registry.sources, Scratch::new()?, Scratch::new()?);
    let app = checked_out(registry, project, host)?;
    scripts::write_app(&app.tree, &work)?;
    let base = base::lay_out(sources, &base::pinned_in(&host.packages), Platform::HOST)?;
    let mut tools = scripts::build_root(sources, &base, host)?;
    for name in ["pnpm", "yarn"] {
        let content = sources.spool.add_bytes(AS_NPM.as_bytes())?;
        tools.insert(format!("{RUNTIME}/bin/{name}").parse()?, Node::File { executable: true, content })?;
    }
    tools.write_to(root.path())?;
    for (folder, script) in in_order(&app, layout.spec, &project.server) {
        let label = app.packages[folder][0].purl.label();
        sources.progress.status(&format!("running the {script} script of {label}"));
        let output = Step::new(&root, [&format!("{RUNTIME}/bin/npm"), "run", "--workspaces=false", "--", script])
            .writable(APP, &work)
            .working_folder(path_of(folder)?.as_str())
            .envs(toolchain::env())
            .env("PATH", format!("{RUNTIME}/bin:{}/bin", toolchain::PREFIX))
            .envs([("CI", "true"), ("npm_config_offline", "true"), ("npm_config_update_notifier", "false")])
            .run()?;
        let is_unasked = layout.spec.build.is_none() && layout.purpose == Purpose::Lock;
        if output.status.code() == Some(NOT_FOUND) && is_unasked {
            sources.progress.warning(&format!(
                "the {script} script of {label} needs a program that the project does not depend on, so the files are \
                 packed as you have built them; `build = false` says so"
            ));
            return Ok(None);
        }
        if !output.status.success() {
            return Err(Error::other(format!("the {script} script of {label} failed"))
                .with("output", toolchain::last_lines(&output))
                .help("it runs with no network, on the files that git does not ignore and with the project's dependencies")
                .help(WITHOUT));
        }
    }
    check_links(work.path()).map(|()| Some(work))
}

/// What the build has left is read outside the jail, where a link could lead to a file of the user's.
fn check_links(work: &Path) -> Result<()> {
    let mut links = WalkDir::new(work).into_iter().flatten().filter(|entry| entry.path_is_symlink());
    links.find(|link| link.path().canonicalize().is_ok_and(|real| !real.starts_with(work))).map_or(Ok(()), |link| {
        let name = link.path().strip_prefix(work).unwrap_or(link.path()).display();
        Err(Error::refused(format!("the build made `{name}`, a link that leads out of the project")).help(WITHOUT))
    })
}

/// The project's sources, with all that it needs for development.
fn checked_out(registry: &Registry<'_>, project: &Project, host: &LockedPlatform) -> Result<App> {
    let sources = registry.sources;
    let packages: Vec<LockedPackage> = host.toolchain.iter().filter(|tool| tool.layer == Layer::App).cloned().collect();
    let needed: BTreeSet<&str> = packages.iter().filter_map(|package| package.file.as_deref()).collect();
    let members = project.workspace()?.0.into_iter().map(|member| member.folder);
    let is_idle = |folder: &String| needed.iter().all(|it| it != folder && !it.starts_with(&format!("{folder}/")));
    let idle: Vec<PathBuf> = members.filter(is_idle).map(|folder| project.folder.join(folder)).collect();
    let files = OwnFiles::list(&project.folder, &sources.places, Some(&project.folder), move |path| {
        !idle.iter().any(|it| it == path)
    })?;
    let unexpected = files.left_out.iter().filter(|name| !private_files::has_private_name(name)).cloned();
    report_left_out(
        unexpected.collect(),
        "they may be secrets, or are links to no file of the project",
        &*sources.progress,
    );
    let mut app = App::unpack(registry, Some(&project.at(&project.folder, Contents::Nothing)), packages)?;
    app.tree.merge(files.read(&APP.parse()?, &sources.spool)?)?;
    app.drop_foreign(Platform::HOST)?;
    app.link_commands(&sources.spool).map(|()| app)
}

/// The folders to build, each after those that it needs.
fn in_order<'a>(app: &'a App, spec: &'a Spec, server: &str) -> Vec<(&'a str, &'a str)> {
    let own = || app.packages.iter().filter(|(_, copies)| copies[0].origin == Origin::Project);
    let reach = |folder: &'a String| {
        let (mut pending, mut reached) = (vec![folder], BTreeSet::new());
        while let Some(next) = pending.pop() {
            if reached.insert(next) {
                let needs = &app.packages[next][0].dependencies;
                pending.extend(own().filter(|(_, copies)| needs.contains(&copies[0].purl)).map(|(folder, _)| folder));
            }
        }
        reached
    };
    // The root's own tools may be members too, but what only they need is not the server's to build.
    let wanted = own().find(|(folder, _)| *folder == server).map(|(folder, _)| reach(folder)).unwrap_or_default();
    let mut folders: Vec<&String> =
        own().map(|(folder, _)| folder).filter(|it| server.is_empty() || wanted.contains(it)).collect();
    folders.sort_by_key(|folder| (*folder == server, reach(folder).len()));
    let with_script =
        |folder: &'a String| Some((folder.as_str(), script_of(spec, &app.graph.packages[folder], folder == server)?));
    folders.into_iter().filter_map(with_script).collect()
}

/// `error` is about what only the build needs.
pub(super) fn explain(error: Error) -> Error {
    error.context("cannot choose the packages for the project's build step").help(WITHOUT)
}
