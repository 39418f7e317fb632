//! The files of a project that may be packed.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use sealcask_manifests::{Error, IoContext, Result, TreePath, bounds};
use sealcask_places::Places;
use sealcask_tree::{Node, Spool, Tree};

use crate::local_file;
use crate::private_files::{self, OwnFolders};

const NEVER_ENTERED: [&str; 2] = ["__pycache__", "node_modules"];

/// What is in a project, less hidden files, virtual environments and what its or its workspace's `.gitignore` files name.
pub(super) struct Files<'a> {
    /// No link may lead out of this folder.
    boundary: &'a Path,
    by_name: BTreeMap<String, PathBuf>,
}

impl<'a> Files<'a> {
    pub(super) fn list(folder: &Path, boundary: &'a Path, places: &Places) -> Result<Self> {
        let own = walk(folder, boundary)?;
        let (visible, own_folders) = (visible(folder, &own, boundary)?, OwnFolders::in_project(places, folder));
        let is_left_out = |path: &PathBuf| {
            let real = path.canonicalize().ok().filter(|real| real.starts_with(boundary));
            real.is_some_and(|real| !visible.contains(&real) || own_folders.hold(&real))
        };
        let mut files = Self { boundary, by_name: BTreeMap::new() };
        for path in own.into_iter().filter(|path| !is_left_out(path)) {
            let name = path.strip_prefix(folder).ok().and_then(Path::to_str).ok_or_else(|| {
                Error::malformed(format!("the name of {} is not UTF-8", path.display()))
                    .help("rename it, or list it in .gitignore")
            })?;
            files.by_name.insert(name.to_owned(), path.clone());
        }
        Ok(files)
    }

    pub(super) fn extend(&mut self, more: BTreeMap<String, PathBuf>) {
        self.by_name.extend(more);
    }

    pub(super) fn names(&self) -> BTreeSet<String> {
        self.by_name.keys().cloned().collect()
    }

    /// Reads each file that `place` gives a place below `root`, unless it is private. A link becomes a copy.
    pub(super) fn read(&self, root: &TreePath, place: impl Fn(&str) -> Option<String>, spool: &Spool) -> Result<Tree> {
        let mut tree = Tree::default();
        for (name, path) in &self.by_name {
            let Some(place) = place(name) else { continue };
            let real = path.canonicalize().cannot("read", path)?;
            let Ok(real_name) = real.strip_prefix(self.boundary) else {
                return Err(Error::refused(format!("`{name}` is a link that leads out of the project"))
                    .in_file(path)
                    .help("copy what it leads to into the project, or list it in .gitignore"));
            };
            let content = local_file::read(&real, spool)?;
            if !private_files::is_private(name, &content)?
                && !private_files::is_private(&real_name.to_string_lossy(), &content)?
            {
                let executable = real.metadata().cannot("read", path)?.permissions().mode() & 0o100 != 0;
                tree.insert(root.join(&place)?, Node::File { executable, content })?;
            }
        }
        Ok(tree)
    }
}

/// What is reached with no link, so that a link or a member of a workspace cannot get around an ignore rule.
///
/// A folder that is itself hidden or ignored was asked for by name, and only its own rules count.
fn visible(folder: &Path, own: &[PathBuf], boundary: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut files = if folder == boundary { BTreeSet::new() } else { BTreeSet::from_iter(walk(boundary, boundary)?) };
    if !files.iter().any(|file| file.starts_with(folder)) {
        files.extend(own.iter().cloned());
    }
    Ok(files)
}

/// Every file, and each link that leads nowhere or out of `boundary`, which is an error only if it is to be packed.
///
/// The user's global ignore rules do not count, since a colleague's would differ.
fn walk(folder: &Path, boundary: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        let mut walker = WalkBuilder::new(&folder);
        walker
            .standard_filters(false)
            .hidden(true)
            .git_ignore(true)
            .require_git(false)
            .filter_entry(|entry| may_hold_source(entry.path()));
        for entry in walker.build() {
            let entry = entry.map_err(|cause| Error::other("cannot list the project").with("cause", cause))?;
            match entry.path().canonicalize() {
                Ok(real) if real.is_dir() && real.starts_with(boundary) => {
                    let is_loop = || {
                        entry
                            .path()
                            .ancestors()
                            .skip(1)
                            .any(|up| up.canonicalize().is_ok_and(|up| up.starts_with(&real)))
                    };
                    if entry.path_is_symlink() && entry.depth() > 0 && !is_loop() {
                        folders.push(entry.into_path());
                    }
                }
                _ => files.push(entry.into_path()),
            }
            bounds::check_file_count(files.len())?;
        }
    }
    Ok(files)
}

pub(super) fn may_hold_source(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !NEVER_ENTERED.contains(&&*name) && !name.ends_with(".egg-info") && !path.join("pyvenv.cfg").exists()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_or_workspace_gets_around_what_is_hidden_ignored_or_ours() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for file in ["a/data/kept", "a/data/token", "a/by-root", "a/.secrets/key", "a/audit/log", "ignored/b/own"] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        fs::write(root.join(".gitignore"), "by-root\nignored").unwrap();
        fs::write(root.join("a/.gitignore"), "token").unwrap();
        symlink("data", root.join("a/alias")).unwrap();
        symlink(".secrets", root.join("a/shown")).unwrap();
        let [config, store, state, audit, cache] = [(); 5].map(|()| root.join("a/audit"));
        let places = Places { config, store, state, audit, cache };
        let names = |project: &str| Vec::from_iter(Files::list(&root.join(project), &root, &places).unwrap().names());
        assert_eq!(names("a"), ["alias/kept", "data/kept"]);
        assert_eq!(names("ignored/b"), ["own"]);
    }
}
