//! No bundle may hold a package manager, with which a server could fetch and run what nobody signed, or a shell that
//! does not show as one.

use sealcask_manifests::{Error, LockedPackage, Purl, Result, TreePath};
use sealcask_tree::{Node, Tree};

const PACKAGES: [(&str, &[&str]); 3] = [
    ("npm", &["npm", "npx", "corepack", "yarn", "@yarnpkg/cli", "@yarnpkg/cli-dist", "pnpm", "@pnpm/exe", "bun"]),
    ("pypi", &["pip", "pipx", "pipenv", "uv", "poetry", "pdm", "conda"]),
    ("conda", &["pip", "uv", "conda", "mamba", "micromamba", "yarn", "pnpm", "bash", "dash", "zsh", "tcsh", "fish"]),
];

/// Native programs, by name.
const PROGRAMS: [&str; 18] = [
    "sh",
    "ash",
    "bash",
    "dash",
    "zsh",
    "ksh",
    "csh",
    "tcsh",
    "fish",
    "busybox",
    "toybox",
    "uv",
    "uvx",
    "pnpm",
    "bun",
    "micromamba",
    "apt-get",
    "apk",
];

/// Copies that are vendored under another package's name.
const SCRIPTS: [&str; 5] = ["/bin/npm-cli.js", "/bin/npx-cli.js", "/bin/yarn.js", "/bin/pnpm.cjs", "/pip/__main__.py"];

pub(crate) fn check(tree: &Tree, packages: &[LockedPackage], has_shell: bool) -> Result<()> {
    let is_forbidden = |purl: &Purl| forbids(&purl.ecosystem, &purl.name) && !(has_shell && purl.is_shell());
    let advice = "choose a release that does without it, with `before` or `constraints` in the spec";
    if let Some(package) = packages.iter().find(|package| is_forbidden(&package.purl)) {
        let needing = packages.iter().filter(|other| other.dependencies.contains(&package.purl));
        let error = Error::refused(format!(
            "{} is a package manager or a shell, which no bundle may hold",
            package.purl.label()
        ));
        let error = needing.fold(error, |error, other| error.with("needed by", other.purl.label())).help(advice);
        return Err(match package.purl.ecosystem.as_str() {
            "pypi" => {
                error.help(format!("or, if the server never uses it, add `exclude = [\"{}\"]`", package.purl.name))
            }
            _ if package.purl.is_shell() => error.help("for a shell, write `shell = true` in its place"),
            _ => error,
        });
    }
    for (path, node) in tree.iter() {
        if is_forbidden_file(path, node)? && !(has_shell && path.as_str() == crate::shell::program()) {
            return Err(Error::refused(format!("`{path}` is a package manager or a shell, which no bundle may hold"))
                .help(advice));
        }
    }
    Ok(())
}

pub(crate) fn forbids(ecosystem: &str, name: &str) -> bool {
    // Each of bun's builds is a package of its own.
    name.starts_with("@oven/bun-")
        || PACKAGES.iter().any(|(theirs, names)| ecosystem == *theirs && names.contains(&name))
}

fn is_forbidden_file(path: &TreePath, node: &Node) -> Result<bool> {
    let Some(content) = node.content() else { return Ok(false) };
    let name = path.file_name();
    Ok(SCRIPTS.iter().any(|script| path.as_str().ends_with(script))
        || (name.starts_with("pip-") && name.ends_with(".whl"))
        || (PROGRAMS.contains(&name) && content.head(4)? == b"\x7fELF"))
}
