//! The files that a server keeps in the user's home. Sealed, it has a home of its own and would start afresh.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use sealcask_clients::{GrantChange, RunWords};
use sealcask_manifests::{Source, shell};
use sealcask_options::Flag;

use super::grants;

/// Below these, each program has a file or folder of its own.
const SHARED_FOLDERS: [&str; 4] = [".config", ".local/share", ".local/state", ".local"];
/// What node, Python and the launchers look for whatever they run, and what can be made again.
#[rustfmt::skip]
const NOT_THE_SERVERS: [&str; 14] = [
    ".cache", ".local/bin", ".local/lib", ".node_libraries", ".node_modules", ".npm", ".npmrc", ".pydistutils.cfg",
    ".terminfo", "node_modules", "package.json", "pyproject.toml", "pyvenv.cfg", "tsconfig.json",
];

/// Where a server of this name is likely to keep files that it opens only at its first call.
pub(super) fn named_after(source: &Source) -> Vec<String> {
    let (Source::Npm(request) | Source::Pypi(request)) = source else { return Vec::new() };
    let unscoped = request.rsplit('/').next().unwrap_or(request);
    let package =
        unscoped.split(|it: char| !it.is_ascii_alphanumeric() && !"-_.".contains(it)).next().unwrap_or_default();
    let short = package.split('-').filter(|word| !["mcp", "server"].contains(word)).collect::<Vec<_>>().join("-");
    let names = [package.to_owned(), package.replace('-', "_"), short].into_iter().filter(|name| !name.is_empty());
    names
        .flat_map(|name| [".", ".config/", ".local/share/", ".local/state/"].map(|start| format!("{start}{name}")))
        .collect()
}

/// Those of the `sought` paths that the user has, and has neither granted nor said to be needless, each from `~`.
pub(super) fn unsettled(
    sought: &[String],
    home: &Path,
    (entry, words): (&str, &RunWords),
    changes: &[(String, GrantChange)],
) -> BTreeSet<String> {
    let granted = words.grants().filter(|(flag, _)| matches!(*flag, Flag::READ | Flag::WRITE)).map(|(_, path)| path);
    let dismissed = changes.iter().filter_map(|change| match change {
        (name, GrantChange::Remove(Flag::READ | Flag::WRITE, path)) if name == entry => Some(path.as_str()),
        _ => None,
    });
    // Only a grant that is spelt with `~` shows in the server's home.
    let settled: Vec<&Path> =
        granted.chain(dismissed).filter_map(|path| Path::new(path).strip_prefix("~").ok()).collect();
    let logins =
        words.grants().filter(|(flag, _)| *flag == Flag::LOGIN).filter_map(|(_, login)| login.split(':').next());
    let logins: Vec<String> = logins.map(|kind| format!(".{kind}")).collect();
    let settled: Vec<&Path> = settled.into_iter().chain(logins.iter().map(Path::new)).collect();
    let is_open = |path: &&Path| !settled.iter().any(|other| path.starts_with(other) || other.starts_with(path));
    let found = sought.iter().map(Path::new).filter(is_open).filter(|path| home.join(path).exists());
    found.filter_map(own_part).map(|part| format!("~/{}", part.display())).collect()
}

/// The grant that gives a server `path`. Capitals stand for what only the user knows.
pub(super) fn grant_of(path: &str) -> (Flag, &str) {
    match path {
        "~/.aws" => (Flag::LOGIN, "aws:default"),
        "~/.kube" => (Flag::LOGIN, "kube:CONTEXT"),
        "~/.pgpass" => (Flag::LOGIN, "pgpass:HOST:PORT:DB:USER"),
        _ => (Flag::WRITE, path),
    }
}

pub(super) fn check_none(entry: &str, found: &BTreeSet<String>) -> Result<(), String> {
    let Some(first) = found.first() else { return Ok(()) };
    let flags: Vec<String> =
        found.iter().map(|path| grant_of(path)).map(|(flag, value)| grants::spell(entry, flag, value)).collect();
    let reading = if flags.iter().any(|flag| flag.contains("=write:")) { " or `read` for `write`," } else { "" };
    Err(format!(
        "it looks for {}, which it would not find in its own home; pass `{}`,{reading} or to do without, `--grant {}`",
        Vec::from_iter(found.iter().map(String::as_str)).join(" and "),
        flags.join(" "),
        shell::word(format_args!("{entry}=no-read:{first}"))
    ))
}

/// The file or folder that holds `path` and is one program's.
fn own_part(path: &Path) -> Option<PathBuf> {
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    let shared = SHARED_FOLDERS.iter().find(|folder| path.starts_with(folder)).map_or(Path::new(""), Path::new);
    let name = path.strip_prefix(shared).ok()?.iter().next()?;
    (is_plain && !NOT_THE_SERVERS.iter().any(|other| path.starts_with(other))).then(|| shared.join(name))
}
