//! A spec's `programs`: conda-forge packages, cut down to their native programs and what those load.

use std::collections::BTreeSet;

use sealcask_manifests::{Error, LockedPackage, Platform, Result, Spec, TreePath, layout};
use sealcask_tree::{Node, Tree};

use crate::base::CA_ROOTS;
use crate::ecosystem::Request;
use crate::{Sources, conda, elf};

/// A prefix of their own, so that their libraries need not agree with the runtime's.
const PREFIX: &str = "/cask/runtime/programs";
const LIBRARY_FOLDER: &str = "/usr/lib64";

/// Programs depend on these for their helper scripts, which are left out.
const INTERPRETERS: [&str; 4] = ["bash", "perl", "python", "tk"];

#[rustfmt::skip]
const LEFT_OUT: &[&str] = &[
    "include/", "man/", "share/bash-completion/", "share/doc/", "share/fish/", "share/info/", "share/locale/",
    "share/man/", "share/zsh/",
];

pub(crate) fn is_program(package: &LockedPackage) -> bool {
    package.path.as_str() == PREFIX
}

pub(crate) fn resolve(sources: &Sources, request: &Request<'_>) -> Result<Vec<LockedPackage>> {
    let wanted = &request.spec.programs;
    let previous = request.previous.iter().flat_map(|previous| &previous.packages);
    let pinned: Vec<LockedPackage> = previous.filter(|package| is_program(package)).cloned().collect();
    // An entry with a version is not a package's name, so it is solved again.
    if wanted.iter().all(|name| pinned.iter().any(|package| package.purl.name == *name)) {
        return Ok(needed_by(request.spec, pinned));
    }
    let specs: Vec<&str> = wanted.iter().map(String::as_str).collect();
    Ok(needed_by(request.spec, conda::solve(sources, &specs, request.platform, PREFIX)?))
}

fn names(spec: &Spec) -> BTreeSet<&str> {
    spec.programs.iter().map(|entry| conda::name_in(entry)).collect()
}

/// Less the interpreters, and whatever only they need.
fn needed_by(spec: &Spec, mut packages: Vec<LockedPackage>) -> Vec<LockedPackage> {
    let mut pending: Vec<&str> = names(spec).into_iter().collect();
    let mut needed = BTreeSet::new();
    while let Some(name) = pending.pop() {
        if let Some(package) =
            packages.iter().find(|package| package.purl.name == name).filter(|_| needed.insert(name.to_owned()))
        {
            pending.extend(
                package.dependencies.iter().map(|purl| purl.name.as_str()).filter(|name| !INTERPRETERS.contains(name)),
            );
        }
    }
    packages.retain(|package| needed.contains(&package.purl.name));
    packages
}

/// Adds the programs to `tree`, which holds all else. Packages that give no file are dropped.
pub(crate) fn add_to(
    tree: &mut Tree,
    sources: &Sources,
    spec: &Spec,
    platform: Platform,
    packages: &mut Vec<LockedPackage>,
) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    let trees = conda::unpack_all(sources, packages, |name| {
        !name.ends_with(".a") && !LEFT_OUT.iter().any(|folder| name.starts_with(folder))
    })?;
    let mut whole = Tree::default();
    trees.iter().try_for_each(|tree| whole.merge(tree.clone()))?;

    let (mut native, mut data) = (Vec::new(), BTreeSet::new());
    for name in names(spec) {
        let own = packages.iter().zip(&trees).find(|(package, _)| package.purl.name == name).map(|(_, tree)| tree);
        let count_before = native.len();
        for (path, _) in own.into_iter().flat_map(Tree::iter) {
            let Some(content) = whole.resolve(path.as_str()).and_then(|(_, node)| node.content()) else { continue };
            if elf::is_native(content, platform)? {
                native.push(path.clone());
            } else if is_data(path) && content.head(2)? != b"#!" {
                data.insert(path.clone());
            }
        }
        if native.len() == count_before && !crate::base::provides(name) {
            return Err(Error::other(format!("conda-forge's `{name}` has no native program or library"))
                .help("name in `programs` the package that holds the program itself; scripts cannot be added"));
        }
    }
    let loaded = elf::needed_closure(&whole, platform, native.iter().cloned())?;
    tree.merge(conda::merge_used(packages, trees, |path| loaded.contains(path) || data.contains(path))?)?;
    link(tree, &native, &loaded)
}

fn is_data(path: &TreePath) -> bool {
    path.below(PREFIX).is_some_and(|name| name.starts_with("share/") || name.starts_with("etc/"))
}

/// Puts programs on `PATH` and, if a library was asked for, libraries on the loader's path. Nothing is replaced.
fn link(tree: &mut Tree, asked_for: &[TreePath], loaded: &BTreeSet<TreePath>) -> Result<()> {
    let is_in =
        |folder: &str, path: &TreePath| path.parent().is_some_and(|parent| parent.below(PREFIX) == Some(folder));
    let programs = asked_for.iter().filter(|path| is_in("bin", path));
    let offers_library = asked_for.iter().any(|path| is_in("lib", path));
    let libraries = loaded.iter().filter(|path| offers_library && is_in("lib", path));
    let links = programs
        .map(|path| (format!("{}/bin/{}", layout::RUNTIME, path.file_name()), path.as_str()))
        .chain(libraries.map(|path| (format!("{LIBRARY_FOLDER}/{}", path.file_name()), path.as_str())))
        .chain(["cert.pem", "cacert.pem"].map(|name| (format!("{PREFIX}/ssl/{name}"), CA_ROOTS)));
    for (link, target) in links {
        if tree.get(&link).is_none() {
            tree.insert(link.parse()?, Node::Link { target: target.to_owned() })?;
        }
    }
    Ok(())
}
