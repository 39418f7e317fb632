//! Root's servers run under a spare id. Idmapped mounts let that id stand in for each folder's owner.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, Stat};
use rustix::process::WaitOptions;
use sealcask_manifests::layout::USER_ID;

use super::Context;
use super::mounts::{clone_tree, open_host_path};
use crate::failure::{Attempt, During, Stage};
use crate::identity::{IdMaps, Identity, Ids};
use crate::setup::Source;
use crate::{folder, sys};

/// Detached, idmapped copies of the host's trees: one for each time that a path is mounted.
#[derive(Default)]
pub(super) struct Lent(HashMap<PathBuf, Vec<OwnedFd>>);

impl Lent {
    pub(super) fn for_identity(identity: &Identity, context: &Context) -> Attempt<Self> {
        let Identity::Spare { users, groups } = identity else { return Ok(Self::default()) };
        let mut lender = Lender { context, users, groups, namespaces: HashMap::new(), lent: Self::default() };
        if let Some(root) = &context.setup.scratch_root {
            lender.lend_own(root.path())?;
        }
        for mount in &context.setup.mounts {
            match &mount.source {
                Source::Own(folder) => lender.lend_own(folder.path())?,
                Source::Granted(path) if mount.access.write => lender.lend_granted(path.path(), Mode::WOTH)?,
                Source::Granted(path) => lender.lend_granted(path.path(), Mode::ROTH)?,
                _ => {}
            }
        }
        Ok(lender.lent)
    }

    pub(super) fn take(&mut self, path: &Path) -> Option<OwnedFd> {
        self.0.get_mut(path)?.pop()
    }
}

struct Lender<'a> {
    context: &'a Context,
    users: &'a Ids,
    groups: &'a Ids,
    /// By the user and group that each exchanges with the spare id.
    namespaces: HashMap<(u32, u32), OwnedFd>,
    lent: Lent,
}

impl Lender<'_> {
    /// Where it cannot be idmapped, a folder of our own changes hands instead.
    fn lend_own(&mut self, path: &Path) -> Attempt<()> {
        let (opened, stat) = open(path)?;
        if stat.st_uid != USER_ID && self.lend(path, &opened, &stat).is_ok() {
            return Ok(());
        }
        folder::give_away(path, USER_ID).during_at(Stage::LendFolders, path)
    }

    /// Where it cannot be idmapped, a grant still works if it is open to everyone in the `needed` way.
    fn lend_granted(&mut self, path: &Path, needed: Mode) -> Attempt<()> {
        let (opened, stat) = open(path)?;
        match self.lend(path, &opened, &stat) {
            Err(_) if stat.st_uid == USER_ID || Mode::from_raw_mode(stat.st_mode).contains(needed) => Ok(()),
            lent => lent.during_at(Stage::LendFolders, path),
        }
    }

    fn lend(&mut self, path: &Path, opened: &OwnedFd, stat: &Stat) -> io::Result<()> {
        let tree = clone_tree(opened)?;
        let namespace = match self.namespaces.entry((stat.st_uid, stat.st_gid)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let users = self.users.swapping(stat.st_uid, USER_ID);
                let groups = self.groups.swapping(stat.st_gid, USER_ID);
                unknown.insert(user_namespace(self.context, &IdMaps { users, groups })?)
            }
        };
        sys::map_mount_ids(tree.as_fd(), (*namespace).as_fd())?;
        self.lent.0.entry(path.to_owned()).or_default().push(tree);
        Ok(())
    }
}

fn open(path: &Path) -> Attempt<(OwnedFd, Stat)> {
    let opened = open_host_path(path).during_at(Stage::Mounts, path)?;
    let stat = rustix::fs::fstat(&opened).during_at(Stage::Mounts, path)?;
    Ok((opened, stat))
}

/// A user namespace can only be made by a process that enters it, so a child does, and waits until we hold it.
fn user_namespace(context: &Context, maps: &IdMaps) -> io::Result<OwnedFd> {
    let (mut released, release) = io::pipe()?;
    let Some(child) = context.process.fork(libc::CLONE_NEWUSER)? else {
        drop(release);
        let _ = released.read(&mut [0]);
        std::process::exit(0)
    };
    let pid = child.as_raw_pid().to_string();
    let namespace = maps.write(&context.host_proc, &pid).and_then(|()| {
        Ok(rustix::fs::openat(&context.host_proc, format!("{pid}/ns/user"), OFlags::CLOEXEC, Mode::empty())?)
    });
    drop(release);
    rustix::process::waitpid(Some(child), WaitOptions::empty())?;
    namespace
}
