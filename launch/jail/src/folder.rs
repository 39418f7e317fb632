//! Walking a folder that a jailed program has written to, and may still be changing.

use std::collections::HashSet;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;

/// The bytes that `folder` takes on disk. Every entry counts for at least a sector, so that empty files add up.
pub fn disk_usage(folder: &Path) -> io::Result<u64> {
    let (mut bytes, mut linked) = (0, HashSet::new());
    walk(folder, Mode::RUSR | Mode::XUSR, |_, _, stat| {
        let is_new = stat.st_nlink < 2 || linked.insert(stat.st_ino);
        bytes += 512 * if is_new { (stat.st_blocks as u64).max(1) } else { 1 };
        Ok(())
    })?;
    Ok(bytes)
}

/// Removes `folder`, even if parts of it were made read-only. It is no error if it is not there.
pub fn remove_tree(folder: &Path) -> io::Result<()> {
    let removed = std::fs::remove_dir_all(folder).or_else(|_| {
        walk(folder, Mode::RWXU, |_, _, _| Ok(()))?;
        std::fs::remove_dir_all(folder)
    });
    removed.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

/// Makes `id` the user and group of `folder` and all in it.
pub(crate) fn give_away(folder: &Path, id: u32) -> io::Result<()> {
    let (user, group) = (Some(Uid::from_raw(id)), Some(Gid::from_raw(id)));
    walk(folder, Mode::empty(), |parent, name, stat| match stat.st_uid == id {
        true => Ok(()),
        false => rustix::fs::chownat(parent, name, user, group, AtFlags::SYMLINK_NOFOLLOW),
    })?;
    Ok(rustix::fs::chownat(CWD, folder, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Visits all that is below `top` and follows no link. A folder that lacks the `needed` mode bits is given them.
fn walk(
    top: &Path,
    needed: Mode,
    mut visit: impl FnMut(BorrowedFd<'_>, &CStr, &Stat) -> Result<(), Errno>,
) -> io::Result<()> {
    let mut open = vec![enter(CWD, top, needed)?];
    while let Some(folder) = open.last_mut() {
        let Some(entry) = folder.next().transpose()? else {
            open.pop();
            continue;
        };
        let (parent, name) = (folder.fd()?, entry.file_name());
        if name == c"." || name == c".." {
            continue;
        }
        let below = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).and_then(|stat| {
            visit(parent, name, &stat)?;
            FileType::from_raw_mode(stat.st_mode).is_dir().then(|| enter(parent, name, needed)).transpose()
        });
        match below {
            Ok(below) => open.extend(below),
            // It was removed or replaced meanwhile.
            Err(Errno::NOENT | Errno::NOTDIR) => {}
            Err(cause) => return Err(cause.into()),
        }
    }
    Ok(())
}

fn enter(parent: impl AsFd, name: impl rustix::path::Arg, needed: Mode) -> Result<Dir, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = rustix::fs::openat(parent, name, flags | OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?;
    let mode = Mode::from_raw_mode(rustix::fs::fstat(&folder)?.st_mode);
    if !mode.contains(needed) {
        // By descriptor, since the name may be a link by now.
        rustix::fs::chmod(format!("/proc/self/fd/{}", folder.as_raw_fd()), mode | needed)?;
    }
    Dir::new(rustix::fs::openat(folder, ".", flags, Mode::empty())?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    #[test]
    fn closed_folders_are_counted_and_removed_but_links_are_not_followed() {
        let base = tempfile::tempdir().unwrap();
        let (home, outside) = (base.path().join("home"), base.path().join("outside"));
        fs::create_dir_all(home.join("closed")).unwrap();
        fs::create_dir(&outside).unwrap();
        let noise: Vec<u8> = (0..1_u32 << 18).flat_map(|n| n.wrapping_mul(0x9e37_79b9).to_le_bytes()).collect();
        fs::write(outside.join("file"), &noise).unwrap();
        fs::write(home.join("closed/file"), &noise).unwrap();
        fs::hard_link(home.join("closed/file"), home.join("again")).unwrap();
        symlink(&outside, home.join("link")).unwrap();
        fs::set_permissions(home.join("closed"), fs::Permissions::from_mode(0o000)).unwrap();
        assert_eq!(disk_usage(&home).unwrap() >> 20, 1);
        remove_tree(&home).unwrap();
        assert!(!home.exists() && outside.join("file").exists());
    }
}
