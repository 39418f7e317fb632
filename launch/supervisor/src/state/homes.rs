//! All that is kept for one name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sealcask_manifests::{Error, IoContext, KeyId, Name, Purl, Result, Sha256, json};
use sealcask_places::{
    Access, FileLock, Places, ensure_private_folder, list_folder, read_if_present, write_atomically,
};
use sealcask_verifier::TrustedManifest;

use super::owners::{FORMAT, Owner, Owners, package_of};

const OWNERS: &str = "homes.json";
/// No instance can have this name.
const PROGRAMS: &str = ".programs.json";
const MAX_RECORD_BYTES: u64 = 1 << 20;

/// The homes of every instance of a name.
#[derive(Clone, Debug)]
pub struct Homes {
    pub(super) folder: PathBuf,
}

impl Homes {
    pub fn of(places: &Places, name: &Name) -> Self {
        Self { folder: places.state.join(name.as_str()) }
    }

    /// Gives the homes whose record names no package to the one that is `installed`, which also tells this user's keys.
    pub fn settle(&self, installed: impl Fn() -> Result<(Option<Purl>, BTreeSet<KeyId>)>) -> Result<()> {
        // A record that cannot be read lets nobody in, and its own launch says so.
        for instance in self.instances()?.iter().filter(|it| read_owners(it).is_ok_and(|owners| !owners.is_settled())) {
            let (server, own_keys) = installed()?;
            edit_owners(instance, |owners| owners.settle(server.as_ref().map(package_of).as_deref(), &own_keys))?;
        }
        Ok(())
    }

    pub fn are_told_apart(&self) -> bool {
        self.folder.join(PROGRAMS).exists()
    }

    /// Notes which program each of these bundles of `server` is. The homes that there are stay with `earlier`.
    pub fn tell_apart(&self, server: &Purl, programs: BTreeMap<Sha256, String>, earlier: &str) -> Result<()> {
        let _turn = FileLock::exclusive(&self.folder.join(".lock"))?;
        for instance in self.instances()? {
            edit_owners(&instance, |owners| owners.reserve(&package_of(server), earlier))?;
        }
        let all: BTreeMap<_, _> = programs.into_iter().chain(self.programs()?).collect();
        write_atomically(&self.folder.join(PROGRAMS), json::to_pretty(&all)?.as_bytes(), Access::Private)
    }

    /// Removes them, and tells whether there were any. `None` if a running server has one.
    pub fn purge(&self) -> Result<Option<bool>> {
        if !self.folder.exists() {
            return Ok(Some(false));
        }
        let folder = File::open(&self.folder).cannot("lock", &self.folder)?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.cannot("lock", &self.folder)?,
        }
        let existed = !self.instances()?.is_empty();
        sealcask_jail::remove_tree(&self.folder).cannot("remove", &self.folder).map(|()| Some(existed))
    }

    /// Keeps a purge away for as long as the result is held.
    pub(super) fn hold(&self) -> Result<File> {
        loop {
            ensure_private_folder(&self.folder)?;
            let folder = File::open(&self.folder).and_then(|open| open.lock_shared().map(|()| open));
            let folder = folder.cannot("lock", &self.folder)?;
            if folder.metadata().cannot("lock", &self.folder)?.nlink() > 0 {
                return Ok(folder);
            }
        }
    }

    pub(super) fn claims_of(&self, trusted: &TrustedManifest) -> Result<BTreeSet<Owner>> {
        let (package, program) = (package_of(&trusted.manifest().server), self.programs()?.remove(&trusted.digest()));
        let signers = trusted.signers().iter().cloned().map(Some).chain(trusted.is_own_seal().then_some(None));
        Ok(signers.map(|signer| Owner { signer, package: Some(package.clone()), program: program.clone() }).collect())
    }

    pub(super) fn programs(&self) -> Result<BTreeMap<Sha256, String>> {
        let path = self.folder.join(PROGRAMS);
        let parse = |bytes: Vec<u8>| json::parse(&bytes, "the list of programs").map_err(|error| error.in_file(&path));
        read_if_present(&path, MAX_RECORD_BYTES)?.map_or_else(|| Ok(BTreeMap::new()), parse)
    }

    fn instances(&self) -> Result<Vec<PathBuf>> {
        Ok(list_folder(&self.folder)?.into_iter().filter(|path| path.is_dir()).collect())
    }
}

pub(super) fn read_owners(instance: &Path) -> Result<Owners> {
    let path = instance.join(OWNERS);
    let Some(bytes) = read_if_present(&path, MAX_RECORD_BYTES)? else { return Ok(Owners::new()) };
    let format_of = |owners: &Owners| if owners.format == 1 { FORMAT } else { owners.format };
    let explain =
        |error: Error| error.in_file(&path).help("delete it to give the first home to the next bundle that runs");
    let owners = json::parse_format(&bytes, "the list of a server's homes", FORMAT, format_of).map_err(explain)?;
    Ok(Owners { format: FORMAT, ..owners })
}

pub(super) fn edit_owners<T>(instance: &Path, change: impl FnOnce(&mut Owners) -> T) -> Result<T> {
    check_writable(instance)?;
    let _turn = FileLock::exclusive(&instance.join("lock"))?;
    let before = read_owners(instance)?;
    let mut after = before.clone();
    let outcome = change(&mut after);
    if after != before {
        write_atomically(&instance.join(OWNERS), json::to_pretty(&after)?.as_bytes(), Access::Private)?;
    }
    Ok(outcome)
}

pub(super) fn check_writable(instance: &Path) -> Result<()> {
    let nearest = instance.ancestors().find(|folder| folder.exists()).unwrap_or(instance);
    rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).map_err(|cause| {
        Error::other("the state folder is read-only, so the server's home cannot be kept")
            .with("folder", nearest.display())
            .with("cause", cause)
            .help("make it writable, move it with XDG_STATE_HOME or SEALCASK_HOME, or keep nothing with `--ephemeral`")
    })
}
