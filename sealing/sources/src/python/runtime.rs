//! The Python runtime: which version, and which of its files a server can use.

use pep440_rs::{Operator, Version, VersionSpecifiers};
use sealcask_jail::Scratch;
use sealcask_manifests::{Error, LockedPackage, Platform, Result, TreePath, layout};
use sealcask_tree::{Node, Spool, Tree};

use super::target::Target;
use crate::base::CA_ROOTS;
use crate::{Sources, conda, elf};

/// The minor versions of Python 3 that are chosen unasked, best first. Most wheels exist for the first.
const PREFERRED_MINORS: [u64; 5] = [12, 13, 14, 11, 10];
const OLDEST_MINOR: u64 = 9;

/// Parts of the standard library that need a desktop, test Python itself, or install packages.
#[rustfmt::skip]
const LEFT_OUT: &[&str] = &[
    "config-3", "ensurepip/", "idlelib/", "lib2to3/tests/", "site-packages/", "test/", "tkinter/", "turtle.py",
    "turtledemo/", "venv/scripts/", "lib-dynload/_ctypes_test", "lib-dynload/_test", "lib-dynload/_tkinter",
    "lib-dynload/_xxtest", "lib-dynload/xx",
];

/// The version that a spec's `runtime` asks for, as in `3.12` or `3.12.4`.
pub(super) fn requested(runtime: &str) -> Result<Version> {
    let version = runtime.strip_prefix("python@").and_then(|version| version.parse::<Version>().ok());
    let is_supported =
        |version: &Version| matches!(version.release(), [3, minor] | [3, minor, _] if *minor >= OLDEST_MINOR);
    version.filter(is_supported).ok_or_else(|| {
        Error::malformed(format!("`{runtime}` is not a runtime for a Python server"))
            .help(format!("write `runtime = \"python@3.12\"`, or another version from 3.{OLDEST_MINOR} on"))
    })
}

/// The best version that `requires` allows and, if there is one, that `has_wheel` too.
pub(super) fn choose(requires: &VersionSpecifiers, has_wheel: impl Fn(&Version) -> bool) -> Result<Version> {
    // conda-forge's latest patch release is the one that gets picked.
    let candidates = PREFERRED_MINORS.map(|minor| Version::new([3, minor, 99]));
    // Like uv, fall back to ignoring upper bounds, which are mostly guesses.
    let meets_lower_bounds = |version: &&Version| {
        let is_upper = |operator: &Operator| matches!(operator, Operator::LessThan | Operator::LessThanEqual);
        requires.iter().all(|specifier| is_upper(specifier.operator()) || specifier.contains(version))
    };
    let allowed = || candidates.iter().filter(|version| requires.contains(version));
    let best = allowed().find(|version| has_wheel(version)).or_else(|| allowed().next());
    let best = best.or_else(|| candidates.iter().find(meets_lower_bounds)).ok_or_else(|| {
        Error::other(format!("the server requires Python {requires}, which none of the usual versions meets"))
            .help("name one in the spec, as in `runtime = \"python@3.12.4\"`")
    })?;
    Ok(Version::new(&best.release()[..2]))
}

/// The conda match spec for the ordinary build of `version`, not the free-threaded one.
pub(super) fn match_spec(version: &Version) -> String {
    match version.release() {
        [3, minor, ..] if *minor >= 13 => format!("python {version}.* *_cp3{minor}"),
        _ => format!("python {version}.* *_cpython"),
    }
}

/// The runtime among `previous`, if it is of `version`.
pub(super) fn keep_or_solve(
    sources: &Sources,
    version: &Version,
    platform: Platform,
    previous: &[LockedPackage],
) -> Result<Vec<LockedPackage>> {
    let pinned: Vec<LockedPackage> =
        previous.iter().filter(|package| package.path.as_str() == layout::RUNTIME).cloned().collect();
    if Target::of(platform, &pinned).is_ok_and(|target| target.python.release().starts_with(version.release())) {
        return Ok(pinned);
    }
    solve(sources, version, platform)
}

pub(super) fn solve(sources: &Sources, version: &Version, platform: Platform) -> Result<Vec<LockedPackage>> {
    let mut packages = sources.conda.solve(&[&match_spec(version)], platform, layout::RUNTIME)?;
    // Nothing of these is kept, so they need not be downloaded.
    packages.retain(|package| package.purl.name != "tk" && !package.purl.name.starts_with("ld_impl"));
    Ok(packages)
}

/// The interpreter, its standard library and the libraries that they load. Packages that give nothing are dropped.
pub(super) fn lay_out(sources: &Sources, target: &Target, packages: &mut Vec<LockedPackage>) -> Result<Tree> {
    let trees = sources.conda.unpack(packages, may_be_used)?;
    let whole = Tree::merged(trees.clone())?;

    let library = format!("{}/lib/{}", layout::RUNTIME, target.python_name());
    let extensions = whole.below(&format!("{library}/lib-dynload")).map(|(path, _)| path.clone());
    let loaded = elf::needed_closure(&whole, target.platform, extensions.chain([target.interpreter().parse()?]))?;
    let mut tree = conda::merge_used(packages, trees, |path| path.is_within(&library) || loaded.contains(path))?;

    // OpenSSL and zoneinfo look for their data below the prefix that they were built for.
    let runtime: TreePath = layout::RUNTIME.parse()?;
    for (link, target) in [("ssl/cert.pem", CA_ROOTS), ("share/zoneinfo", "/usr/share/zoneinfo")] {
        tree.insert(runtime.join(link)?, Node::link(target))?;
    }
    Ok(tree)
}

/// Makes `ctypes.util.find_library` find the bundle's libraries.
pub(super) fn teach_find_library(tree: &mut Tree, target: &Target, spool: &Spool) -> Result<()> {
    let path = format!("{}/lib/{}/ctypes/util.py", layout::RUNTIME, target.python_name());
    let Some(own) = tree.get(&path).and_then(Node::content) else { return Ok(()) };
    let taught = [&own.bytes()?[..], b"\n\n", include_bytes!("find_library.py")].concat();
    tree.insert(path.parse()?, Node::file(spool, taught)?)
}

fn may_be_used(relative: &str) -> bool {
    match relative.strip_prefix("lib/python3.").and_then(|rest| rest.split_once('/')) {
        Some((_, module)) => !module.contains("__pycache__") && !LEFT_OUT.iter().any(|start| module.starts_with(start)),
        None => relative.starts_with("bin/python3.") || (relative.starts_with("lib/lib") && relative.contains(".so")),
    }
}

/// A root for a step in the jail.
pub(super) fn root_with(parts: &[&Tree]) -> Result<Scratch> {
    let root = Scratch::new()?;
    Tree::merged(parts.iter().copied().cloned())?.write_to(root.path())?;
    Ok(root)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runtime_follows_requires_python() {
        let chosen = |requires: &str| choose(&requires.parse().unwrap(), |_| true).map(|version| version.to_string());
        for (requires, expected) in [(">=3.8", "3.12"), (">=3.13.2", "3.13"), ("~=3.10.0", "3.10"), ("<3.12", "3.11")] {
            assert_eq!(chosen(requires).unwrap(), expected);
        }
        assert!(chosen(">=4").unwrap_err().to_string().contains("runtime = "));
        assert_eq!(
            choose(&VersionSpecifiers::empty(), |version| version.release()[1] == 14).unwrap().to_string(),
            "3.14"
        );
    }
}
