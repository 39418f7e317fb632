//! The node runtime: which one, and which of its files.

use nodejs_semver::Range;
use sealcask_manifests::layout::RUNTIME;
use sealcask_manifests::{Error, Layer, LockedPackage, LockedPlatform, Platform, Result, Spec};
use sealcask_tree::{Node, Tree};
use url::Url;

use super::name::satisfies;
use super::package_json::PackageJson;
use crate::{Sources, base, conda, elf};

pub(super) const NODE: &str = "/cask/runtime/bin/node";
pub(super) const NPM: &str = "/cask/runtime/lib/node_modules/npm";
const PACKAGE: &str = "nodejs";

/// Long-term releases, the most wanted first.
const MAJORS: [&str; 5] = ["24", "22", "26", "20", "18"];

/// The runtime among a platform's packages.
pub(super) fn pinned_in(locked: &LockedPlatform) -> Vec<LockedPackage> {
    let is_runtime = |package: &&LockedPackage| package.layer == Layer::Runtime && package.path.as_str() == RUNTIME;
    locked.packages.iter().filter(is_runtime).cloned().collect()
}

pub(super) fn version_in(runtime: &[LockedPackage]) -> Option<&str> {
    runtime.iter().find(|package| package.purl.name == PACKAGE).map(|package| package.purl.version.as_str())
}

/// The start of the version that the spec asks for, as in `22` or `22.11`.
pub(super) fn asked_by(spec: &Spec) -> Result<Option<&str>> {
    let Some(runtime) = spec.runtime.as_deref() else { return Ok(None) };
    let is_version = |version: &str| version.split('.').all(|part| part.parse::<u16>().is_ok());
    match runtime.split_once('@').unwrap_or((runtime, "")) {
        ("node" | "nodejs", "") => Ok(None),
        ("node" | "nodejs", version) if is_version(version) => Ok(Some(version)),
        _ => Err(Error::malformed(format!("`{runtime}` is not a runtime for an npm package"))
            .help(format!("write it as in `runtime = \"node@{}\"`", MAJORS[0]))),
    }
}

/// The start of the version that suits `engines` best.
pub(super) fn suited_to(engines: Option<&str>) -> &'static str {
    let range = engines.and_then(|range| Range::parse(range).ok()).unwrap_or_else(Range::any);
    let suits = |major: &&str| Range::parse(format!("^{major}.0.0")).is_ok_and(|releases| range.allows_any(&releases));
    MAJORS.into_iter().find(suits).unwrap_or(MAJORS[0])
}

/// Whether the runtime that was pinned before can stay.
pub(super) fn still_suits(runtime: &[LockedPackage], asked: Option<&str>, engines: Option<&str>) -> bool {
    let wanted = asked.or(engines).unwrap_or("*");
    version_in(runtime).is_some_and(|version| satisfies(version, wanted) != Some(false))
}

pub(super) fn solve(sources: &Sources, version: Option<&str>, platform: Platform) -> Result<Vec<LockedPackage>> {
    sources.conda.solve(&[&format!("{PACKAGE}={}", version.unwrap_or(MAJORS[0]))], platform, RUNTIME)
}

/// node with npm and every library, for the steps that run in the jail.
pub(super) fn with_npm(sources: &Sources, runtime: &[LockedPackage]) -> Result<Tree> {
    conda::merge_used(&mut runtime.to_vec(), unpack(sources, runtime)?, |_| true)
}

pub(super) fn unpack(sources: &Sources, runtime: &[LockedPackage]) -> Result<Vec<Tree>> {
    sources.conda.unpack(runtime, is_wanted)
}

fn is_wanted(name: &str) -> bool {
    match name.strip_prefix("lib/node_modules/npm/") {
        Some(file) => !file.starts_with("docs/") && !file.starts_with("man/") && !file.ends_with(".md"),
        None => {
            name == "bin/node"
                || name.strip_prefix("lib/").is_some_and(|file| file.contains(".so") && !file.contains('/'))
        }
    }
}

/// node and the libraries that it loads. Packages that give none of them are dropped from `runtime`.
pub(super) fn lay_out(
    sources: &Sources,
    runtime: &mut Vec<LockedPackage>,
    base: &Tree,
    platform: Platform,
) -> Result<Tree> {
    let whole = Tree::merged([base.clone(), with_npm(sources, runtime)?])?;
    if whole.get(NODE).is_none() {
        return Err(Error::malformed("the lock has no node runtime").help("run `sealcask lock --update`"));
    }
    let needed = elf::needed_closure(&whole, platform, [NODE.parse()?])?;
    let mut tree = conda::merge_used(runtime, unpack(sources, runtime)?, |path| needed.contains(path))?;
    // Where this OpenSSL looks for its roots.
    tree.insert(format!("{RUNTIME}/ssl/cert.pem").parse()?, Node::link(base::CA_ROOTS))?;
    Ok(tree)
}

pub(super) fn npm_version(tools: &Tree) -> Result<String> {
    Ok(PackageJson::parse(&npm_file(tools, "package.json")?)?.text("version").unwrap_or_default().to_owned())
}

/// The registry that this npm uses when it is told of none, read from its own table of settings.
pub(super) fn default_registry(sources: &Sources, runtime: &[LockedPackage]) -> Result<Url> {
    let tools = with_npm(sources, runtime)?;
    let table = npm_file(&tools, "node_modules/@npmcli/config/lib/definitions/definitions.js")
        .or_else(|_| npm_file(&tools, "lib/utils/config/definitions.js"))?;
    let table = String::from_utf8_lossy(&table);
    let address =
        table.split_once("('registry', {").and_then(|(_, rest)| rest.split_once("default: '")?.1.split('\'').next());
    address.and_then(|address| address.parse().ok()).ok_or_else(|| {
        Error::other("cannot tell which registry npm uses by default").help("set `registry` in your .npmrc")
    })
}

fn npm_file(tools: &Tree, name: &str) -> Result<Vec<u8>> {
    let content = tools.get(&format!("{NPM}/{name}")).and_then(Node::content);
    content
        .ok_or_else(|| Error::other("this node comes without a usable npm").help("set another `runtime` in the spec"))?
        .bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runtime_follows_engines() {
        for (engines, major) in [(">=18", "24"), ("^20.10 || ^22", "22"), (">=25", "26"), ("<21", "20"), ("junk", "24")]
        {
            assert_eq!(suited_to(Some(engines)), major, "{engines}");
        }
    }
}
