//! Whoever can write a policy decides what runs, so that may be nobody but this user and root.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, StatVfsMountFlags};
use rustix::process::{getegid, geteuid};
use sealcask_manifests::{Error, IoContext, Result};

/// Checks `file`, its folder, and the folder that it really is in. Who replaces a folder above them owns the new one.
pub(crate) fn check_none(file: &Path) -> Result<()> {
    let real = fs::canonicalize(file).cannot("read", file)?;
    for path in [Some(real.as_path()), real.parent(), file.parent()].into_iter().flatten() {
        let found = path.metadata().cannot("read", path)?;
        if ![0, geteuid().as_raw()].contains(&found.uid()) && is_mapped(found.uid()) {
            let cause = format!("{} belongs to the user with id {}", path.display(), found.uid());
            return Err(refusal(file, cause, "make it yours or root's with `chown`"));
        }
        check_mode(file, path, &found)?;
    }
    Ok(())
}

/// For a file that the user has named, which may well be a colleague's.
pub fn check_mode_alone(file: &Path) -> Result<()> {
    let found = file.metadata().cannot("read", file)?;
    if found.is_file() { check_mode(file, file, &found) } else { Ok(()) }
}

fn check_mode(file: &Path, path: &Path, found: &Metadata) -> Result<()> {
    let mode = Mode::from_raw_mode(found.mode());
    // With an access list, the group's bits are the most that anyone on that list may do.
    let has_list = || rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0_u8; 0]).is_ok();
    let is_open = mode.contains(Mode::WOTH) || (mode.contains(Mode::WGRP) && (has_list() || !is_private(found.gid())));
    let is_read_only = || rustix::fs::statvfs(path).is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY));
    if is_open && !(found.is_dir() && (mode.contains(Mode::SVTX) || is_read_only())) {
        let cause = format!("{} has mode {:o}", path.display(), found.mode() & 0o7777);
        return Err(refusal(file, cause, "close it with `chmod go-w`"));
    }
    Ok(())
}

/// Under umask 002, files are writable by a group that only their user is in.
fn is_private(group: u32) -> bool {
    let [users, groups] = ["/etc/passwd", "/etc/group"].map(|path| fs::read_to_string(path).unwrap_or_default());
    let [users, groups]: [Vec<Vec<&str>>; 2] =
        [&users, &groups].map(|text| text.lines().map(|line| line.split(':').collect()).collect());
    let (user, has) = (geteuid().as_raw(), |row: &[&str], at: usize, id: u32| row.get(at) == Some(&&*id.to_string()));
    let (ours, others): (Vec<_>, Vec<_>) = users.iter().partition(|row| has(row, 2, user) || has(row, 2, 0));
    let mut members =
        groups.iter().filter(|row| has(row, 2, group)).flat_map(|row| row.get(3)).flat_map(|it| it.split(','));
    // A directory service's groups are not in these files, and it numbers a user's own group as it does the user.
    let is_ours =
        group == 0 || (group == getegid().as_raw() && (group == user || ours.iter().any(|row| has(row, 3, group))));
    is_ours
        && !others.iter().any(|row| has(row, 3, group))
        && members.all(|member| member.is_empty() || ours.iter().any(|row| row[0] == member))
}

/// In a user namespace, root's files show as those of an id that does not exist there.
fn is_mapped(user: u32) -> bool {
    let covers = |line: &str| match line.split_whitespace().flat_map(str::parse).collect::<Vec<u64>>()[..] {
        [first, _, count] => (first..first + count).contains(&user.into()),
        _ => false,
    };
    fs::read_to_string("/proc/self/uid_map").map_or(true, |map| map.lines().any(covers))
}

fn refusal(file: &Path, cause: String, remedy: &str) -> Error {
    Error::refused(format!("other users can write {}, which decides what is trusted", file.display()))
        .with("cause", cause)
        .help(format!("check that nobody has changed it, and {remedy}"))
}
