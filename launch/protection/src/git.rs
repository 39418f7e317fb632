//! Where a git repository keeps what git runs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::GitConfig;
use crate::git_config::read_plain_file;

/// The hooks that can stop or change what git does, by githooks(5).
#[rustfmt::skip]
pub(crate) const DECIDING_HOOKS: &[&str] = &[
    "applypatch-msg", "commit-msg", "pre-applypatch", "pre-commit", "pre-merge-commit", "pre-push", "pre-rebase",
    "pre-receive", "prepare-commit-msg", "reference-transaction", "update",
];

pub(crate) const LATER_HOOKS: &[&str] =
    &["post-applypatch", "post-checkout", "post-commit", "post-merge", "post-receive", "post-rewrite", "post-update"];

pub(crate) struct Repository {
    /// Its own git folder, and the one that it shares with other worktrees.
    pub(crate) folders: [PathBuf; 2],
    pub(crate) config: GitConfig,
}

impl Repository {
    pub(crate) fn at(worktree: &Path, home: &Path) -> Option<Self> {
        let mut own = worktree.join(".git");
        if !own.metadata().ok()?.is_dir() {
            own = worktree.join(path_in(&own, b"gitdir: ")?);
        }
        let common = path_in(&own.join("commondir"), b"").map_or(own.clone(), |common| own.join(common));
        let config = GitConfig::read([common.join("config"), own.join("config.worktree")], home);
        Some(Self { folders: [own, common], config })
    }

    pub(crate) fn usual_hook_folder(&self) -> PathBuf {
        self.folders[1].join("hooks")
    }
}

fn path_in(file: &Path, label: &[u8]) -> Option<PathBuf> {
    Some(OsStr::from_bytes(read_plain_file(file)?.strip_prefix(label)?.trim_ascii_end()).into())
}

/// Where a linked worktree keeps its history, and its index. A server can write the `.git` file, so it must be named in turn.
pub fn git_folders_of_linked(worktree: &Path) -> Option<[PathBuf; 2]> {
    let named_in = |file: &Path, prefix: &str| {
        let text = String::from_utf8(read_plain_file(file)?).ok()?;
        file.with_file_name(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    let pointer = worktree.join(".git");
    let own = named_in(&pointer, "gitdir:").filter(|own| !own.starts_with(worktree))?;
    let main = own.parent().filter(|all| all.ends_with("worktrees"))?.parent()?;
    let is_repository = main.join("HEAD").is_file() && main.join("objects").is_dir();
    (is_repository && named_in(&own.join("gitdir"), "")? == pointer).then(|| [main.to_owned(), own.clone()])
}
