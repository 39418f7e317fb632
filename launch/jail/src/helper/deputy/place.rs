//! Finding what a caller's path names, as the kernel would for that caller.
//!
//! The kernel follows no link for us: `/proc/self` would be init, and the last link must be seen to be checked.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use super::request::Named;

/// The kernel gives up after as many.
const MAX_LINKS: usize = 40;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// We may look into our own process, and the caller may not.
const OWN_PROCESS: &str = "/proc/1";

/// A name in a folder that is held open, or a file that is.
pub(super) struct Place {
    held: OwnedFd,
    /// `None` if `held` is the file itself.
    name: Option<OsString>,
    /// With no link on the way.
    pub(super) path: PathBuf,
    /// `None` if nothing is there.
    pub(super) kind: Option<FileType>,
    pub(super) is_unlinked: bool,
    /// The links that stood in the last place of the path.
    pub(super) aliases: Vec<PathBuf>,
    pub(super) ends_in_slash: bool,
}

impl Place {
    pub(super) fn find(caller: Caller<'_>, named: Named) -> Result<Self> {
        let path = named.address.map(|address| caller.text(address)).transpose()?.unwrap_or_default();
        Self::at(caller, named, path)
    }

    /// For a path that has been copied from the caller already.
    pub(super) fn at(caller: Caller<'_>, named: Named, mut rest: Vec<u8>) -> Result<Self> {
        if rest.is_empty() && named.address.is_some() && !named.may_be_empty {
            return Err(Errno::NOENT);
        }
        let mut start =
            (!rest.starts_with(b"/")).then(|| Self::of(caller, caller.descriptor(named.start)?)).transpose()?;
        let mut aliases = Vec::new();
        for _ in 0..=MAX_LINKS {
            if let Some(place) = start.take_if(|_| rest.is_empty()) {
                return Ok(Self { aliases, ..place });
            }
            let (place, after) = Self::up_to_link(caller, start.as_ref().map_or(CWD, |it| it.held.as_fd()), &rest)?;
            let is_last = after.is_empty();
            if place.kind != Some(FileType::Symlink) || is_last && !named.follows_link {
                return Ok(Self { aliases, ..place });
            }
            aliases.extend(is_last.then(|| place.path.clone()));
            let after = if is_last && place.ends_in_slash { b"/" } else { after };
            let (from, target) = place.follow(caller)?;
            // A slash at the start would lead back to the root.
            let onward = if target.is_empty() && !after.is_empty() { b".".to_vec() } else { target };
            (start, rest) = (Some(from), [&onward, after].concat());
        }
        Err(Errno::LOOP)
    }

    /// The first link in `path` or else its last name, and what comes after that.
    fn up_to_link<'a>(caller: Caller<'_>, start: BorrowedFd<'_>, path: &'a [u8]) -> Result<(Self, &'a [u8])> {
        let mut end = without_last_slashes(path).len();
        let ends_in_slash = end < path.len();
        let mut after: &[u8] = b"";
        let (held, name) = loop {
            let split = path[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
            let (folder, name) = match (&path[..split], &path[split..end]) {
                (_, b"") => (&b"/"[..], &b"."[..]),
                (b"", name) => (&b"."[..], name),
                both => both,
            };
            let flags = HANDLE | OFlags::DIRECTORY;
            match rustix::fs::openat2(start, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
                Err(Errno::LOOP) => end = without_last_slashes(folder).len(),
                opened => break (opened?, OsStr::from_bytes(name)),
            }
            after = &path[end..];
        };
        let mut path = caller.proc.path_of(&held)?;
        let is_own = path.starts_with(OWN_PROCESS);
        match name.as_bytes() {
            b"." => {}
            b".." => drop(path.pop()),
            _ => path.push(name),
        }
        if is_own || path == Path::new(OWN_PROCESS) {
            return Err(Errno::NOENT);
        }
        let stat = match rustix::fs::statat(&held, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => None,
            stat => Some(stat?),
        };
        let kind = stat.map(|stat| FileType::from_raw_mode(stat.st_mode));
        if !after.is_empty() && kind != Some(FileType::Symlink) {
            // The host has replaced the link just now.
            return Err(Errno::NOENT);
        }
        let is_unlinked = stat.is_some_and(|stat| stat.st_nlink == 0);
        Ok((
            Self { held, name: Some(name.to_owned()), path, kind, is_unlinked, aliases: Vec::new(), ends_in_slash },
            after,
        ))
    }

    /// Where to go on from, and by which path.
    fn follow(self, caller: Caller<'_>) -> Result<(Self, Vec<u8>)> {
        let name = self.name.as_deref().ok_or(Errno::LOOP)?;
        let target = match self.path.strip_prefix("/proc").map(|below| below.as_os_str().as_bytes()) {
            Ok(b"self") => caller.process()?.to_string().into_bytes(),
            Ok(b"thread-self") => format!("{}/task/{}", caller.process()?, caller.thread).into_bytes(),
            // A process's links lead to open files, which may have no path.
            Ok([b'0'..=b'9', ..]) => {
                let file = rustix::fs::openat(&self.held, name, HANDLE, Mode::empty())?;
                return Ok((Self::of(caller, file)?, Vec::new()));
            }
            _ => rustix::fs::readlinkat(&self.held, name, Vec::new())?.into_bytes(),
        };
        Ok((self, target))
    }

    /// A file that the caller holds open.
    fn of(caller: Caller<'_>, held: OwnedFd) -> Result<Self> {
        let (stat, mut path) = (rustix::fs::fstat(&held)?, caller.proc.path_of(&held)?);
        let is_same = |named: Stat| (named.st_dev, named.st_ino) == (stat.st_dev, stat.st_ino);
        if path.is_absolute() && !rustix::fs::lstat(&path).is_ok_and(is_same) {
            // What the host has moved out of a grant has no path here, and so no rule could be applied to it.
            let last_name = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
            let last_name = last_name.filter(|name| stat.st_nlink == 0 || *name != b"/");
            path = OsStr::from_bytes(last_name.ok_or(Errno::NOENT)?).into();
        }
        if path.starts_with(OWN_PROCESS) {
            return Err(Errno::NOENT);
        }
        let kind = Some(FileType::from_raw_mode(stat.st_mode));
        Ok(Self {
            held,
            name: None,
            path,
            kind,
            is_unlinked: stat.st_nlink == 0,
            aliases: Vec::new(),
            ends_in_slash: false,
        })
    }

    /// For the calls that make, move or remove a name. They follow no link there, even before a slash.
    pub(super) fn entry(&self) -> Result<(BorrowedFd<'_>, OsString)> {
        let name = self.name.as_ref().ok_or(Errno::NOENT)?.as_bytes();
        Ok((self.held.as_fd(), OsString::from_vec([name, if self.ends_in_slash { b"/" } else { b"" }].concat())))
    }

    pub(super) fn open(&self, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let flags = flags | OFlags::CLOEXEC | if self.ends_in_slash { OFlags::DIRECTORY } else { OFlags::empty() };
        match &self.name {
            Some(name) => rustix::fs::openat(&self.held, name, flags | OFlags::NOFOLLOW, mode),
            None => rustix::fs::open(through_proc(&self.held), flags, mode),
        }
    }

    /// Calls `act` with a path that leads to this very file, even if that is a link.
    pub(super) fn with_path(&self, act: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let file = self.open(HANDLE, Mode::empty())?;
        act(&through_proc(&file))
    }
}

fn through_proc(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn without_last_slashes(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1)]
}
