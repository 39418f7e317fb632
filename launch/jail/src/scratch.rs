//! Throwaway folders: the only kind that a step or an unsigned server can be given.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::StatVfsMountFlags;
use sealcask_manifests::{IoContext, Result};

use crate::remove_tree;

const PREFIX: &str = "sealcask-scratch-";

/// An empty private folder that is removed when it is dropped.
#[derive(Debug)]
pub struct Scratch {
    /// Its parent is ours too, and stays closed to others whatever a step does to this one's mode.
    folder: PathBuf,
    /// Tells other processes that the folder is not left over from one that was killed.
    _in_use: File,
}

impl Scratch {
    /// Makes one in the system's temporary folder, or in `/var/tmp` if programs cannot run from there.
    pub fn new() -> Result<Self> {
        let usual = std::env::temp_dir();
        let forbids_programs =
            rustix::fs::statvfs(&usual).is_ok_and(|fs| fs.f_flag.contains(StatVfsMountFlags::NOEXEC));
        Self::new_in(if forbids_programs { Path::new("/var/tmp") } else { &usual })
    }

    fn new_in(parent: &Path) -> Result<Self> {
        let make = || {
            DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
            let parent = parent.canonicalize()?;
            remove_leftovers(&parent);
            let outer = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent)?;
            let in_use = File::open(outer.path())?;
            in_use.lock_shared()?;
            fs::create_dir(outer.path().join("files"))?;
            fs::set_permissions(outer.path().join("files"), Permissions::from_mode(0o755))?;
            std::io::Result::Ok(Self { folder: outer.keep().join("files"), _in_use: in_use })
        };
        make().cannot("make a scratch folder in", parent)
    }

    /// Whether `path` lies in a scratch folder of any process.
    pub fn holds(path: &Path) -> bool {
        path.parent().into_iter().flatten().any(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is tried again as a leftover.
        let _ = self.folder.parent().map(remove_tree);
    }
}

fn remove_leftovers(parent: &Path) {
    // A new one is not locked for a moment.
    let is_settled = |time: std::time::SystemTime| time.elapsed().is_ok_and(|age| age > Duration::from_secs(600));
    let is_ours = |found: fs::Metadata| {
        found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.modified().is_ok_and(is_settled)
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(is_ours)
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = remove_tree(&entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_killed_process_leaves_a_folder_only_until_the_next_one_runs() {
        let parent = tempfile::tempdir().unwrap();
        let live = Scratch::new_in(parent.path()).unwrap();
        let left_over = parent.path().join(format!("{PREFIX}killed"));
        fs::create_dir(&left_over).unwrap();
        for folder in [&left_over, live.path().parent().unwrap()] {
            File::open(folder).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        drop(Scratch::new_in(parent.path()).unwrap());
        assert!(live.path().exists());
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);
    }
}
