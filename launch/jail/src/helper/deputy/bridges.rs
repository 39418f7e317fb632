//! Moving a file between two write grants. Each is a mount, and the kernel moves nothing from one mount to another.
//!
//! So init also holds each granted folder by way of one mount of the folder that they all lie in. That mount is attached
//! nowhere, and only these descriptors lead to it.

use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, StatVfsMountFlags};

use crate::helper::idmap::IdmappedTrees;
use crate::helper::mounts::host_tree;
use crate::setup::{Mount, Source};

/// By each folder's path inside.
#[derive(Default)]
pub(crate) struct Bridges(Vec<(PathBuf, OwnedFd)>);

/// A host's folder, and the mounts of the granted folders that lie in it on its own file system.
pub(crate) fn spans(mounts: &[Mount]) -> Vec<(PathBuf, Vec<(&Path, &Path)>)> {
    let mut by_device = BTreeMap::<u64, Vec<(&Path, &Path)>>::new();
    for mount in mounts.iter().filter(|mount| mount.access.write) {
        if let Source::Granted(host) = &mount.source
            && let Some(folder) = host.path().metadata().ok().filter(|found| found.is_dir())
        {
            by_device.entry(folder.dev()).or_default().push((host.path(), mount.target.path()));
        }
    }
    let span = |folders: Vec<(&Path, &Path)>| {
        let holds_all = |top: &&Path| folders.iter().all(|(host, _)| host.starts_with(top));
        folders.get(1)?.0.ancestors().find(holds_all).map(Path::to_owned)
    };
    by_device.into_values().filter_map(|folders| Some((span(folders.clone())?, folders))).collect()
}

impl Bridges {
    /// Where one cannot be built, a move fails as it does between two disks.
    pub(crate) fn build(mounts: &[Mount], idmapped: &mut IdmappedTrees) -> Self {
        let mut bridges = Vec::new();
        for (top, folders) in spans(mounts) {
            let Ok(tree) = host_tree(&top, idmapped) else { continue };
            let open = |(host, inside): (&Path, &Path)| {
                Some((inside.to_owned(), below(&tree, host.strip_prefix(&top).ok()?)?))
            };
            bridges.extend(folders.into_iter().filter_map(open));
        }
        Self(bridges)
    }

    /// The very folder that `held` is, on the bridge. `path` is its path inside.
    pub(super) fn find(&self, path: &Path, held: BorrowedFd<'_>) -> Option<OwnedFd> {
        let is_writable = !rustix::fs::fstatvfs(held).ok()?.f_flag.contains(StatVfsMountFlags::RDONLY);
        let identity = |folder: BorrowedFd<'_>| rustix::fs::fstat(folder).ok().map(|stat| (stat.st_dev, stat.st_ino));
        let wanted = identity(held).filter(|_| is_writable)?;
        let mut found = self.0.iter().filter_map(|(inside, folder)| below(folder, path.strip_prefix(inside).ok()?));
        found.find(|folder| identity(std::os::fd::AsFd::as_fd(folder)) == Some(wanted))
    }
}

fn below(folder: &OwnedFd, path: &Path) -> Option<OwnedFd> {
    let (flags, resolve) =
        (OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS);
    rustix::fs::openat2(folder, Path::new(".").join(path), flags, Mode::empty(), resolve | ResolveFlags::NO_XDEV).ok()
}
