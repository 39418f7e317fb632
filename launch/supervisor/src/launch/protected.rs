//! The parts of a writable project from which the user's own tools would run code: `.git` and client configs.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use sealcask_places::client_configs;

use super::host_path::HostPath;

/// The search is on the path of every launch, so it is bounded.
const MAX_DEPTH: usize = 2;
const MAX_FOLDERS: usize = 200;

/// Finds them in `folder` and in the projects just below it. For one that is a link, its target is given too.
pub(super) fn find(folder: &Path) -> Vec<PathBuf> {
    let configs = client_configs::PROJECT.iter().filter_map(|config| config.split('/').next());
    let names: Vec<&str> = configs.chain([".git"]).collect();
    let mut found: Vec<PathBuf> = names.iter().map(|name| folder.join(name)).filter(|path| exists(path)).collect();
    let mut waiting: VecDeque<_> = subfolders(folder).map(|below| (below, 1)).take(MAX_FOLDERS).collect();
    let mut budget = MAX_FOLDERS - waiting.len();
    while let Some((below, depth)) = waiting.pop_front() {
        found.extend(names.iter().map(|name| below.join(name)).filter(|path| exists(path)));
        if depth < MAX_DEPTH && budget > 0 {
            let before = waiting.len();
            waiting.extend(subfolders(&below).map(|deeper| (deeper, depth + 1)).take(budget));
            budget -= waiting.len() - before;
        }
    }
    let configs = client_configs::PROJECT.iter().map(|config| folder.join(config));
    let links = found.iter().cloned().chain(configs).filter(|path| path.is_symlink() && path.exists());
    let targets: Vec<PathBuf> = links.map(|link| HostPath::resolve(&link).real).collect();
    [found, targets].concat()
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    const MAX_ENTRIES: usize = 1000;
    let may_be_project = |name: &OsStr| !name.as_encoded_bytes().starts_with(b".") && name != "node_modules";
    let entries = fs::read_dir(folder).into_iter().flatten().take(MAX_ENTRIES).flatten();
    entries
        .filter(move |entry| entry.file_type().is_ok_and(|kind| kind.is_dir()) && may_be_project(&entry.file_name()))
        .map(|entry| entry.path())
}
