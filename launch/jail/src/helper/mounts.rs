//! Making each mount, detached: it is seen nowhere until the root takes it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};
use sealcask_manifests::layout::USER_ID;

use super::idmap::IdmappedTrees;
use crate::setup::{Access, Mount, Source};
use crate::setup_error::{During, SetupResult, Stage};
use crate::sys;

const PAGE_BYTES: u64 = 4096;

/// A mount and its tree. A link or a bare folder has none.
pub(super) type Detached<'a> = (&'a Mount, Option<OwnedFd>);

/// The tmpfs that a bundle is copied into.
pub(super) fn empty_root() -> io::Result<OwnedFd> {
    let huge = if free_huge_pages_go_to_a_hypervisor() { "never" } else { "within_size" };
    let options = [("mode", "755"), ("nr_inodes", "0"), ("huge", huge)];
    // Huge pages speed up the copy and the runtime's page faults, but a kernel may be built without them.
    new_file_system("tmpfs", &options).or_else(|_| new_file_system("tmpfs", &options[..2]))
}

/// Then each must be faulted back in, which costs three times as much as small pages that the guest has kept.
fn free_huge_pages_go_to_a_hypervisor() -> bool {
    const HUGE_PAGE_ORDER: u32 = 9;
    // Free blocks of this order and up are handed back. It is out of range if none are, and at zero all pages are.
    let order = std::fs::read_to_string("/sys/module/page_reporting/parameters/page_reporting_order");
    order.is_ok_and(|order| order.trim().parse().is_ok_and(|order: u32| (1..=HUGE_PAGE_ORDER).contains(&order)))
}

pub(super) fn host_tree(path: &Path, idmapped: &mut IdmappedTrees) -> io::Result<OwnedFd> {
    idmapped.take(path).map_or_else(|| clone_tree(&open_host_path(path)?), Ok)
}

pub(super) fn detach_all<'a>(mounts: &'a [Mount], idmapped: &mut IdmappedTrees) -> SetupResult<Vec<Detached<'a>>> {
    let mut detached = Vec::new();
    for mount in mounts {
        let target = mount.target.path();
        let tree = match &mount.source {
            Source::Granted(path) | Source::Own(path) => {
                Some(host_tree(path.path(), idmapped).during_at(Stage::Mounts, path.path())?)
            }
            Source::Device => Some(host_tree(target, idmapped).during_at(Stage::Mounts, target)?),
            Source::Memory(bytes) => Some(writable_tmpfs(*bytes).during_at(Stage::Mounts, target)?),
            // Init, which the program may not trace, is hidden from it.
            Source::Proc => Some(new_file_system("proc", &[("hidepid", "invisible")]).during(Stage::Proc)?),
            Source::File(_) | Source::Link(_) | Source::WorkingFolder => None,
        };
        detached.push((mount, tree));
    }
    detach_files(&mut detached).during(Stage::Mounts)?;
    for (mount, tree) in &detached {
        let Some(tree) = tree else { continue };
        let mut flags = restrictions(mount.access);
        flags.set(MountAttrFlags::MOUNT_ATTR_NODEV, !matches!(mount.source, Source::Device));
        sys::restrict_mounts(tree.as_fd(), flags).during_at(Stage::Mounts, mount.target.path())?;
    }
    Ok(detached)
}

pub(super) fn restrictions(access: Access) -> MountAttrFlags {
    let mut flags = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    flags.set(MountAttrFlags::MOUNT_ATTR_RDONLY, !access.write);
    flags.set(MountAttrFlags::MOUNT_ATTR_NOEXEC, !access.execute);
    flags
}

/// Writes the in-memory files to one tmpfs, and makes a mount of each.
fn detach_files(detached: &mut [Detached<'_>]) -> io::Result<()> {
    if !detached.iter().any(|(mount, _)| matches!(mount.source, Source::File(_))) {
        return Ok(());
    }
    // Most kernels clone only from a mount that is attached. Our copy of the host's /dev has served its purpose.
    let shelf = new_file_system("tmpfs", &[])?;
    attach(&shelf, &open_host_path(Path::new("/dev"))?)?;
    for (index, (mount, tree)) in detached.iter_mut().enumerate() {
        if let Source::File(content) = &mount.source {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
            let mode = Mode::from(if mount.access.execute { 0o500 } else { 0o400 });
            let mut file = File::from(rustix::fs::openat(&shelf, index.to_string(), flags, mode)?);
            // libpq and ssh refuse a secret that others could read.
            std::os::unix::fs::fchown(&file, Some(USER_ID), Some(USER_ID))?;
            file.write_all(content)?;
            *tree = Some(clone_tree(&file)?);
        }
    }
    Ok(())
}

/// The path was checked with its links resolved, so a link on the way now means that someone has swapped it.
pub(super) fn open_host_path(path: &Path) -> io::Result<OwnedFd> {
    open_without_links(CWD, path)
}

/// If `path` itself is a link, that link is opened.
pub(super) fn open_without_links(folder: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

pub(super) fn clone_tree(opened: &impl AsFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    Ok(rustix::mount::open_tree(opened, "", flags)?)
}

pub(super) fn attach(tree: &OwnedFd, point: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(tree, "", point, "", flags)?)
}

fn writable_tmpfs(bytes: Option<u64>) -> io::Result<OwnedFd> {
    let owner = USER_ID.to_string();
    let mut options = vec![("mode", "700"), ("uid", &owner), ("gid", &owner)];
    // To the kernel a size of zero means no limit. Empty files take memory too, so their number is bounded as well.
    let bounds = bytes.map(|bytes| bytes.clamp(PAGE_BYTES, 1 << 50));
    let bounds = bounds.map(|bytes| (bytes.to_string(), (bytes / PAGE_BYTES + 1024).to_string()));
    if let Some((size, inodes)) = &bounds {
        options.extend([("size", size.as_str()), ("nr_inodes", inodes)]);
    }
    new_file_system("tmpfs", &options)
}

pub(super) fn new_file_system(kind: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        rustix::mount::fsconfig_set_string(&context, *key, *value)?;
    }
    rustix::mount::fsconfig_create(&context)?;
    Ok(rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?)
}

/// Something else may have taken the socket's place since the launch was planned.
pub(super) fn is_granted_socket((mount, tree): &Detached<'_>) -> bool {
    let stat = tree.as_ref().filter(|_| mount.access.connect).and_then(|tree| rustix::fs::fstat(tree).ok());
    stat.is_some_and(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_socket())
}
