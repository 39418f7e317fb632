//! `openat2`, as an ordinary `open` of a path that meets the caller's conditions.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::request::Named;

const MAX_BYTES: u64 = 4096;

pub(super) struct Opening {
    pub(super) file: Named,
    pub(super) path: Vec<u8>,
    pub(super) flags: OFlags,
    pub(super) mode: Mode,
}

/// `how` is where the caller has its `struct open_how`.
pub(super) fn resolve(caller: Caller<'_>, file: Named, how: u64, size: u64) -> Result<Opening> {
    let bytes = caller.bytes(how, size.min(MAX_BYTES) as usize)?;
    let ([flags, mode, resolve], later) = match bytes.as_chunks::<8>() {
        ([flags, mode, resolve, ..], _) => ([*flags, *mode, *resolve].map(u64::from_ne_bytes), &bytes[24..]),
        _ => return Err(Errno::INVAL),
    };
    if size > MAX_BYTES || later.iter().any(|byte| *byte != 0) {
        return Err(Errno::TOOBIG);
    }
    let mut flags = OFlags::from_bits_retain(u32::try_from(flags).map_err(|_| Errno::INVAL)?);
    let resolve = ResolveFlags::from_bits(resolve).ok_or(Errno::INVAL)?.difference(ResolveFlags::CACHED);
    let mode = u32::try_from(mode).ok().and_then(Mode::from_bits).ok_or(Errno::INVAL)?;
    if mode.intersects(Mode::SUID | Mode::SGID) {
        return Err(Errno::PERM);
    }
    // The kernel hands no such descriptor from one process to another.
    if flags.contains(OFlags::PATH) {
        flags = flags.intersection(OFlags::CLOEXEC | OFlags::DIRECTORY | OFlags::NOFOLLOW) | OFlags::NONBLOCK;
    }
    let (file, path) = (file.opened_with(flags), caller.text(file.address.ok_or(Errno::FAULT)?)?);
    if resolve.is_empty() {
        return Ok(Opening { file, path, flags, mode });
    }
    let start = caller.descriptor(file.start)?;
    // Here such a link would lead to init's own descriptors.
    let find = |path: &Path, flags: OFlags| {
        let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
        let found = rustix::fs::openat2(&start, path, flags, Mode::empty(), resolve | ResolveFlags::NO_MAGICLINKS)?;
        caller.proc.path_of(&found)
    };
    let asked = Path::new(OsStr::from_bytes(&path));
    let found = match find(asked, if file.follows_link { OFlags::empty() } else { OFlags::NOFOLLOW }) {
        Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => {
            let folder = asked.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
            flags |= OFlags::NOFOLLOW;
            find(folder, OFlags::empty())?.join(asked.file_name().ok_or(Errno::NOENT)?)
        }
        found => found?,
    };
    // Only then does the path lead elsewhere for `open`, which also checks the names of the links on its way.
    let path = if resolve.contains(ResolveFlags::IN_ROOT) { found.into_os_string().into_vec() } else { path };
    Ok(Opening { file: file.opened_with(flags), path, flags, mode })
}
