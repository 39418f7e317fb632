//! Running the install scripts that `build_scripts` names: in a jail with no network and no host file.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_jail::{Scratch, Step};
use sealcask_manifests::layout::{APP, RUNTIME};
use sealcask_manifests::{Error, LockedPackage, LockedPlatform, Result, Sha256, TreePath, text};
use sealcask_tree::{Node, Tree, read_folder};

use super::app::App;
use super::graph::{self, location_of, path_of};
use super::node;
use crate::ecosystem::{Layout, Request};
use crate::{Sources, conda, toolchain};

/// node-gyp needs a Python, and node's headers include zlib's.
const BESIDE_COMPILERS: [&str; 2] = ["python=3.12", "zlib"];
const NPM_COMMANDS: [(&str, &str); 3] =
    [("node-gyp", "node_modules/node-gyp/bin/node-gyp.js"), ("npm", "bin/npm-cli.js"), ("npx", "bin/npx-cli.js")];

/// What node-gyp and make leave on the way to an addon.
const LEFTOVER_ENDINGS: [&str; 8] =
    [".o", ".a", ".ar-file-list", ".mk", "Makefile", "/config.gypi", ".stamp", "/gyp-mac-tool"];
const LEFTOVER_FOLDERS: [&str; 6] =
    ["/.deps/", "/obj.target/", "/obj/", "/obj.host/", "/node_gyp_bins/", "/__pycache__/"];

/// conda-forge's part of the toolchain.
pub(super) fn toolchain(sources: &Sources, request: &Request<'_>, builds_project: bool) -> Result<Vec<LockedPackage>> {
    let (pinned, compiles) =
        (request.previous.map(tools_in).unwrap_or_default(), !request.spec.build_scripts.is_empty());
    match (compiles, builds_project) {
        (false, false) => Ok(Vec::new()),
        _ if !pinned.is_empty() && toolchain::has_compiler(&pinned) == compiles => Ok(pinned),
        (true, _) => toolchain::solve(sources, request.platform, &BESIDE_COMPILERS),
        (false, true) => toolchain::solve_without_compiler(sources, request.platform),
    }
}

fn tools_in(locked: &LockedPlatform) -> Vec<LockedPackage> {
    locked.toolchain.iter().filter(|tool| tool.purl.ecosystem == conda::ECOSYSTEM).cloned().collect()
}

/// Writes the app at the top of `work`.
pub(super) fn write_app(tree: &Tree, work: &Scratch) -> Result<()> {
    let mut at_top = Tree::default();
    for (path, node) in tree.below(APP) {
        at_top.insert(format!("/{}", location_of(path)).parse()?, node.clone())?;
    }
    at_top.write_to(work.path())
}

impl App {
    /// Builds the packages that the spec names, and records what each made.
    pub(super) fn build(&mut self, sources: &Sources, layout: &Layout<'_>, locked: &LockedPlatform) -> Result<()> {
        let locations = self.to_build(sources, &layout.spec.build_scripts)?;
        if locations.is_empty() || !layout.may_run("`build_scripts`")? {
            return Ok(());
        }
        sources.progress.status("unpacking the toolchain");
        let (root, work) = (Scratch::new()?, Scratch::new()?);
        build_root(sources, layout.base, locked)?.write_to(root.path())?;
        write_app(&self.tree, &work)?;
        for location in &locations {
            self.run_scripts(sources, location, &root, &work)?;
        }
        let after = read_folder(work.path(), &APP.parse()?, &sources.spool)?;
        locations.iter().try_for_each(|location| self.take_output(&after, location))
    }

    /// Each comes after those that it depends on.
    fn to_build(&self, sources: &Sources, names: &BTreeSet<String>) -> Result<Vec<String>> {
        let all = || self.packages.iter().filter_map(|(location, copies)| Some((location, &copies.first()?.purl.name)));
        for name in names.iter().filter(|name| all().all(|(_, known)| known != *name)) {
            let guess = text::nearest(name, all().map(|(_, known)| known.as_str()));
            let guess = guess.map_or(String::new(), |known| format!("; did you mean `{known}`?"));
            sources.progress.warning(&format!("`build_scripts` names `{name}`, which the app does not hold{guess}"));
        }
        let mut ranked = Vec::new();
        for (location, _) in all().filter(|(_, name)| names.contains(*name)) {
            if !self.install_scripts(location)?.is_empty() {
                ranked.push((self.graph.reachable(vec![location], |_| true).len(), location.clone()));
            }
        }
        ranked.sort();
        Ok(ranked.into_iter().map(|(_, location)| location).collect())
    }

    fn run_scripts(&self, sources: &Sources, location: &str, root: &Scratch, work: &Scratch) -> Result<()> {
        let (folder, purl) = (path_of(location)?, &self.packages[location][0].purl);
        let parents = std::iter::successors(Some(location), |at| graph::split(at).map(|(parent, _)| parent));
        let commands: Vec<String> = parents.map(|at| format!("{APP}/{}", graph::child(at, ".bin"))).collect();
        for (event, script) in self.install_scripts(location)? {
            sources.progress.status(&format!("running the {event} script of {}", purl.label()));
            let step = Step::new(root, ["/bin/sh", "-c", script]).writable(APP, work).working_folder(folder.as_str());
            let output = step
                .envs(toolchain::env())
                .env("PATH", format!("{RUNTIME}/bin:{}:{}/bin", commands.join(":"), toolchain::PREFIX))
                .env("CPATH", format!("{RUNTIME}/include:{}/include", toolchain::PREFIX))
                .envs([("npm_config_nodedir", RUNTIME), ("npm_config_build_from_source", "true"), ("JOBS", "max")])
                .envs([("npm_package_name", &purl.name), ("npm_package_version", &purl.version)])
                .envs([("npm_lifecycle_event", event), ("npm_node_execpath", node::NODE), ("INIT_CWD", APP)])
                .run()?;
            if !output.status.success() {
                return Err(Error::other(format!("the {event} script of {} failed", purl.label()))
                    .with("script", script)
                    .with("output", toolchain::last_lines(&output))
                    .help("it runs with no network, so it must build from the sources in its package")
                    .help("an older addon may need an older node, as with `runtime = \"node@22\"` in the spec"));
            }
        }
        Ok(())
    }

    /// Takes the package's new and changed files. What its script did anywhere else is dropped.
    fn take_output(&mut self, after: &Tree, location: &str) -> Result<()> {
        let folder = path_of(location)?;
        let mut built = BTreeMap::new();
        for (path, node) in self.files_of(after, location)? {
            let file = path.below(folder.as_str()).unwrap_or_default();
            if self.tree.get(path.as_str()) == Some(node) || is_leftover(file) {
                continue;
            }
            built.insert(file.to_owned(), fingerprint(after, path, node, &folder)?);
            self.tree.insert(path.clone(), node.clone())?;
        }
        self.packages.get_mut(location).into_iter().flatten().for_each(|package| package.built = Some(built.clone()));
        Ok(())
    }
}

fn is_leftover(file: &str) -> bool {
    let file = format!("/{file}");
    let is_in_gyp_folder = file.starts_with("/build/") || file.contains("node-addon-api/");
    file.contains("/node_modules/")
        || (is_in_gyp_folder
            && (LEFTOVER_ENDINGS.iter().any(|ending| file.ends_with(ending))
                || LEFTOVER_FOLDERS.iter().any(|folder| file.contains(folder))))
}

fn fingerprint(after: &Tree, path: &TreePath, node: &Node, package: &TreePath) -> Result<Sha256> {
    let stays_inside = || after.resolve(path.as_str()).is_some_and(|(target, _)| target.is_within(package.as_str()));
    match node {
        Node::File { content, .. } => Ok(content.sha256()),
        Node::Link { target } if stays_inside() => Ok(Sha256::of(target.as_bytes())),
        _ => Err(Error::malformed(format!(
            "an install script made `{}`, a link that leads out of its package",
            location_of(path)
        ))
        .help("take the package out of `build_scripts`")),
    }
}

pub(super) fn build_root(sources: &Sources, base: &Tree, locked: &LockedPlatform) -> Result<Tree> {
    let runtime = node::pinned_in(locked);
    let tools = [base.clone(), toolchain::unpack(sources, &tools_in(locked))?, node::with_npm(sources, &runtime)?];
    let compiled_against = if toolchain::has_compiler(&locked.toolchain) { &runtime[..] } else { &[] };
    let headers = sources.conda.unpack(compiled_against, |name| name.starts_with("include/"))?;
    let mut root = Tree::merged(tools.into_iter().chain(headers))?;
    for (command, script) in NPM_COMMANDS {
        root.insert(format!("{RUNTIME}/bin/{command}").parse()?, Node::link(format!("{}/{script}", node::NPM)))?;
    }
    Ok(root)
}
