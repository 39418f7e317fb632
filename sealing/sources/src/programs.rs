//! A spec's `programs`: conda-forge packages, cut down to their native programs and what those load.

use std::collections::BTreeSet;

use sealcask_jail::Scratch;
use sealcask_manifests::programs::{SHELL, WITH_A_SHELL};
use sealcask_manifests::{Error, LockedPackage, Platform, Result, Spec, TreePath};
use sealcask_tree::Tree;

use crate::base::{self, CA_ROOTS};
use crate::ecosystem::Request;
use crate::{Sources, conda, elf};

/// A prefix of their own, so that their libraries need not agree with the runtime's.
pub(crate) const PREFIX: &str = "/cask/runtime/programs";
pub(crate) const BIN: &str = "/cask/runtime/bin";
pub(crate) const LIBRARY_FOLDER: &str = "/usr/lib64";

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
    fn all_in(entries: &[&'a str]) -> impl Iterator<Item = Self> {
        entries.iter().map(|entry| match entry.split_once(':').filter(|_| !entry.contains("::")) {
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

pub(crate) fn entries_of(spec: &Spec) -> Vec<&str> {
    spec.programs.iter().map(String::as_str).chain(WITH_A_SHELL.into_iter().filter(|_| spec.shell)).collect()
}

/// A root in which a step can run the programs of `entries`, from [`BIN`]. None of it is packed.
pub(crate) fn root_with(sources: &Sources, entries: &[&str]) -> Result<Scratch> {
    let (mut tree, root) = (base::tree(sources, Platform::HOST)?, Scratch::new()?);
    add_to(&mut tree, sources, entries, Platform::HOST, &mut solve(sources, entries, Platform::HOST)?)?;
    tree.write_to(root.path()).map(|()| root)
}

pub(crate) fn resolve(sources: &Sources, request: &Request<'_>) -> Result<Vec<LockedPackage>> {
    let entries = &entries_of(request.spec);
    let previous = request.previous.iter().flat_map(|previous| &previous.packages);
    let pinned: Vec<LockedPackage> = previous.filter(|package| is_program(package)).cloned().collect();
    // An entry with a version or a helper is not a package's name, so a changed spec has it solved again.
    let is_pinned = |name: &str| pinned.iter().any(|package| package.purl.name == name);
    let still_holds = request.is_same_spec && ProgramEntry::all_in(entries).all(|wanted| is_pinned(wanted.name()));
    if still_holds || entries.iter().all(|entry| is_pinned(entry)) {
        return Ok(needed_by(entries, pinned));
    }
    solve(sources, entries, request.platform)
}

fn solve(sources: &Sources, entries: &[&str], platform: Platform) -> Result<Vec<LockedPackage>> {
    let specs: Vec<&str> = ProgramEntry::all_in(entries).map(|wanted| wanted.match_spec).collect();
    Ok(needed_by(entries, sources.conda.solve(&specs, platform, PREFIX)?))
}

/// Less the interpreters, and whatever only they need.
fn needed_by(entries: &[&str], packages: Vec<LockedPackage>) -> Vec<LockedPackage> {
    conda::needed_by(ProgramEntry::all_in(entries).map(|wanted| wanted.name()), packages, |name| {
        !INTERPRETERS.contains(&name)
    })
}

/// Adds the programs to `tree`, which holds all else. Packages that give no file are dropped.
pub(crate) fn add_to(
    tree: &mut Tree,
    sources: &Sources,
    entries: &[&str],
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
    for wanted in ProgramEntry::all_in(entries).filter(|wanted| !conda::is_in_base(wanted.name())) {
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
    // A shell's tools come with libraries of their own, which are not for the app to find.
    let is_for_shell =
        |package: &LockedPackage| entries.contains(&SHELL) && WITH_A_SHELL.contains(&&*package.purl.name);
    let tools = packages.iter().zip(&trees).filter(|(package, _)| is_for_shell(package)).map(|(_, tree)| tree);
    native.retain(|path| !is_in("lib", path) || tools.clone().all(|tree| tree.get(path.as_str()).is_none()));
    let loaded = elf::needed_closure(&whole, platform, native.iter().cloned())?;
    tree.merge(conda::merge_used(packages, trees, |path| loaded.contains(path) || data.contains(path))?)?;
    link(tree, &native, &loaded)
}

fn is_in(folder: &str, path: &TreePath) -> bool {
    path.parent().is_some_and(|parent| parent.below(PREFIX) == Some(folder))
}

fn is_data(path: &TreePath) -> bool {
    path.below(PREFIX).is_some_and(|name| name.starts_with("share/") || name.starts_with("etc/"))
}

/// Puts programs on `PATH` and, if a library was asked for, libraries on the loader's path. Nothing is replaced.
fn link(tree: &mut Tree, asked_for: &[TreePath], loaded: &BTreeSet<TreePath>) -> Result<()> {
    let programs = asked_for.iter().filter(|path| is_in("bin", path));
    let offers_library = asked_for.iter().any(|path| is_in("lib", path));
    let libraries = loaded.iter().filter(|path| offers_library && is_in("lib", path));
    let links = programs
        .map(|path| (format!("{BIN}/{}", path.file_name()), path.as_str()))
        .chain(libraries.map(|path| (format!("{LIBRARY_FOLDER}/{}", path.file_name()), path.as_str())))
        .chain(["cert.pem", "cacert.pem"].map(|name| (format!("{PREFIX}/ssl/{name}"), CA_ROOTS)));
    tree.add_links(links)
}
