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
    "share/man/", "share/perl", "share/zsh/",
];

/// One entry of `programs`: a conda match spec and, after a colon, one of that package's helper programs.
struct ProgramEntry<'a> {
    match_spec: &'a str,
    helper: Option<&'a str>,
}

impl<'a> ProgramEntry<'a> {
    fn all_in(spec: &'a Spec) -> impl Iterator<Item = Self> {
        spec.programs.iter().map(|entry| match entry.split_once(':').filter(|_| !entry.contains("::")) {
            Some((match_spec, helper)) => Self { match_spec, helper: Some(helper) },
            None => Self { match_spec: entry, helper: None },
        })
    }

    fn name(&self) -> &'a str {
        conda::name_in(self.match_spec)
    }

    /// Helpers come only when named: git's alone would add 60 MiB of TLS and Unicode libraries to every launch.
    fn covers(&self, path: &TreePath) -> bool {
        match self.helper {
            Some(helper) => path.file_name() == helper,
            None => !path.is_within(&format!("{PREFIX}/libexec")) && !path.file_name().ends_with("-shell"),
        }
    }
}

pub(crate) fn is_program(package: &LockedPackage) -> bool {
    package.path.as_str() == PREFIX
}

pub(crate) fn resolve(sources: &Sources, request: &Request<'_>) -> Result<Vec<LockedPackage>> {
    let previous = request.previous.iter().flat_map(|previous| &previous.packages);
    let pinned: Vec<LockedPackage> = previous.filter(|package| is_program(package)).cloned().collect();
    // An entry with a version or a helper is not a package's name, so a changed spec has it solved again.
    let is_pinned = |name: &str| pinned.iter().any(|package| package.purl.name == name);
    let still_holds = request.is_same_spec && ProgramEntry::all_in(request.spec).all(|wanted| is_pinned(wanted.name()));
    if still_holds || request.spec.programs.iter().all(|entry| is_pinned(entry)) {
        return Ok(needed_by(request.spec, pinned));
    }
    let specs: Vec<&str> = ProgramEntry::all_in(request.spec).map(|wanted| wanted.match_spec).collect();
    Ok(needed_by(request.spec, sources.conda.solve(&specs, request.platform, PREFIX)?))
}

/// Less the interpreters, and whatever only they need.
fn needed_by(spec: &Spec, packages: Vec<LockedPackage>) -> Vec<LockedPackage> {
    conda::needed_by(ProgramEntry::all_in(spec).map(|wanted| wanted.name()), packages, |name| {
        !INTERPRETERS.contains(&name)
    })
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
    let trees = sources
        .conda
        .unpack(packages, |name| !name.ends_with(".a") && !LEFT_OUT.iter().any(|folder| name.starts_with(folder)))?;
    let whole = Tree::merged(trees.clone())?;

    let (mut native, mut data) = (Vec::new(), BTreeSet::new());
    for wanted in ProgramEntry::all_in(spec).filter(|wanted| !conda::is_in_base(wanted.name())) {
        let own = packages.iter().zip(&trees).filter(|(package, _)| package.purl.name == wanted.name());
        let count_before = native.len();
        for (path, _) in own.flat_map(|(_, tree)| tree.iter()).filter(|(path, _)| wanted.covers(path)) {
            let Some(content) = whole.resolve(path.as_str()).and_then(|(_, node)| node.content()) else { continue };
            if elf::is_native(content, platform)? {
                native.push(path.clone());
            } else if is_data(path) && content.head(2)? != b"#!" {
                data.insert(path.clone());
            }
        }
        if native.len() == count_before {
            let lacking = wanted.helper.map_or("or library".to_owned(), |helper| format!("`{helper}`"));
            return Err(Error::other(format!("conda-forge's `{}` has no native program {lacking}", wanted.name()))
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
            tree.insert(link.parse()?, Node::link(target))?;
        }
    }
    Ok(())
}
