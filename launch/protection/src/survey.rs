//! The paths that matter by what names them: a link with a protected name, or a repository's config.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use sealcask_manifests::layout::HOME;
use sealcask_places::HostPath;

use crate::git::Repository;
use crate::{Reason, names};

/// The search below a grant is on the path of every launch, so it is bounded.
const MAX_FOLDERS: usize = 200;
const MAX_ENTRIES: usize = 1000;

pub(crate) struct Survey<'a> {
    home: &'a Path,
    /// The user's own `core.hooksPath`, which may be relative to each repository.
    users_hook_folders: &'a [PathBuf],
    /// Real paths, and the links on the way to them.
    pub(crate) protected: Vec<(PathBuf, Reason)>,
    /// As git spells them.
    pub(crate) hook_folders: Vec<PathBuf>,
    /// The file with which git starts to stage, and each list of patterns that its repository names, here and in the jail.
    pub(crate) lists: Vec<[PathBuf; 3]>,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(home: &'a Path, users_hook_folders: &'a [PathBuf]) -> Self {
        Self { home, users_hook_folders, protected: Vec::new(), hook_folders: Vec::new(), lists: Vec::new() }
    }

    /// `folder` is a real path.
    pub(crate) fn add_project(&mut self, folder: &Path) {
        let mut present = Vec::new();
        for name in names::RUN_CODE {
            let path = folder.join(name);
            let Ok(found) = path.symlink_metadata() else { continue };
            present.push(*name);
            if found.is_symlink() {
                self.protect(&path, Reason::RunsCode);
            }
            self.protect_targets_of_links_in(&path);
        }
        let may_exist = |name: &&str| name.split_once('/').is_none_or(|(above, _)| present.contains(&above));
        for path in names::secrets().filter(may_exist).map(|name| folder.join(name)) {
            if path.is_symlink() || path.parent().is_some_and(|above| above != folder && above.is_symlink()) {
                self.protect(&path, Reason::HoldsSecrets);
            }
        }
        if let Some(repository) = present.contains(&".git").then(|| Repository::at(folder, self.home)).flatten() {
            self.add_repository(folder, &repository);
        }
    }

    fn add_repository(&mut self, worktree: &Path, repository: &Repository) {
        let named = repository.config.hook_folders(self.home).chain(self.users_hook_folders.iter().cloned());
        let named: Vec<PathBuf> = named.map(|folder| worktree.join(folder)).collect();
        let by_name = worktree.join(".git");
        let is_elsewhere = |path: &&PathBuf| !path.starts_with(&by_name) || path.iter().any(|part| part == "..");
        for path in repository.folders.iter().chain(&repository.config.files).chain(&named).filter(is_elsewhere) {
            self.protect(path, Reason::RunsCode);
        }
        let settings = repository.config.settings.iter();
        for list in
            settings.filter(|setting| setting.is("core", "excludesfile") || setting.is("core", "attributesfile"))
        {
            let lock = HostPath::resolve(&repository.folders[0]).real.join("index.lock");
            self.lists.push([lock, worktree.join(list.path(self.home)), worktree.join(list.path(HOME.as_ref()))]);
        }
        for folder in named.into_iter().chain([repository.usual_hook_folder()]) {
            self.protect_targets_of_links_in(&folder);
            self.hook_folders.push(folder);
        }
    }

    pub(crate) fn protect(&mut self, path: &Path, reason: Reason) {
        let HostPath { real, links, .. } = HostPath::resolve(path);
        let is_python_environment = path.ends_with(".env") && real.is_dir();
        let reason = if reason == Reason::HoldsSecrets && is_python_environment { Reason::RunsCode } else { reason };
        self.protected.push((real, reason));
        self.protected.extend(links.into_iter().map(|link| (link, reason.max(Reason::RunsCode))));
    }

    fn protect_targets_of_links_in(&mut self, folder: &Path) {
        for link in entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            // One to a folder is mostly of rules or skills, or to the project itself.
            if !link.path().is_dir() {
                self.protect(&link.path(), Reason::RunsCode);
            }
        }
    }
}

/// The folders up to two levels below `folder` that may be projects.
pub(crate) fn projects_below(folder: &Path) -> Vec<PathBuf> {
    let children: Vec<PathBuf> = subfolders(folder).take(MAX_FOLDERS).collect();
    children.iter().cloned().chain(children.iter().flat_map(|child| subfolders(child))).take(MAX_FOLDERS).collect()
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let may_be_project = |name: &OsStr| !name.as_encoded_bytes().starts_with(b".") && name != "node_modules";
    entries(folder)
        .filter(move |entry| entry.file_type().is_ok_and(|kind| kind.is_dir()) && may_be_project(&entry.file_name()))
        .map(|entry| entry.path())
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().take(MAX_ENTRIES).flatten()
}
