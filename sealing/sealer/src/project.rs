//! A folder that holds a spec and its lock.

use std::path::{Path, PathBuf};

use sealcask_manifests::bounds::MAX_MANIFEST_BYTES;
use sealcask_manifests::{Error, IoContext, Lock, Name, Result, Sha256, Spec};
use sealcask_places::{Access, Places, read_if_present, write_atomically};
use sealcask_sources::check_fresh;

const MAX_SPEC_BYTES: u64 = 4 << 20;

pub(crate) struct Project {
    pub(crate) spec: Spec,
    pub(crate) folder: PathBuf,
}

/// Where the spec and lock of what this user sealed under `name` are kept.
pub(crate) fn kept_folder(places: &Places, name: &Name) -> PathBuf {
    places.config.join("specs").join(name.as_str())
}

/// Where the spec and lock of one bundle are kept, for a rollback to it.
pub(crate) fn history_folder(places: &Places, name: &Name, digest: Sha256) -> PathBuf {
    kept_folder(places, name).join(digest.hex())
}

pub(super) fn working_folder() -> Result<PathBuf> {
    std::env::current_dir().cannot("find", "the working folder")
}

/// `lock`, unless it is `previous` but for the time: finding nothing new must not change the bundle's digest.
pub(super) fn unless_only_later(lock: Lock, previous: Option<&Lock>) -> Lock {
    let is_the_same = |previous: &&Lock| {
        previous.resolved_as_of < lock.resolved_as_of
            && **previous == Lock { resolved_as_of: previous.resolved_as_of, ..lock.clone() }
    };
    previous.filter(is_the_same).cloned().unwrap_or(lock)
}

impl Project {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let file = folder.join(Spec::FILE_NAME);
        let bytes = read_if_present(&file, MAX_SPEC_BYTES)?.ok_or_else(|| {
            Error::other(format!("there is no {} in {}", Spec::FILE_NAME, folder.display()))
                .help("go to the folder that has it, or write one with `sealcask init SOURCE`")
        })?;
        Ok(Self { spec: Spec::parse(&bytes).map_err(|error| error.in_file(&file))?, folder: folder.to_owned() })
    }

    pub(crate) fn read_lock(&self) -> Result<Option<Lock>> {
        let file = self.lock_file();
        let explain =
            |error: Error| error.in_file(&file).help("restore it, or write a new one with `sealcask lock --update`");
        read_if_present(&file, MAX_MANIFEST_BYTES)?.map(|bytes| Lock::parse(&bytes).map_err(explain)).transpose()
    }

    /// The lock, which must be there and match the spec.
    pub(crate) fn fresh_lock(&self) -> Result<Lock> {
        let lock = self.read_lock()?.ok_or_else(|| {
            Error::refused(format!("there is no {} in {}", Lock::FILE_NAME, self.folder.display()))
                .help("run `sealcask lock`")
        })?;
        check_fresh(&self.spec, &self.folder, &lock).map(|()| lock)
    }

    pub(super) fn write_lock(&self, lock: &Lock) -> Result<()> {
        write_atomically(&self.lock_file(), lock.to_text()?.as_bytes(), Access::Shared)
    }

    pub(crate) fn save(folder: &Path, spec: &Spec, lock: &Lock) -> Result<()> {
        std::fs::create_dir_all(folder).cannot("make the folder", folder)?;
        write_atomically(&folder.join(Lock::FILE_NAME), lock.to_text()?.as_bytes(), Access::Shared)?;
        // An address in it may hold a password.
        let access = if spec.source == spec.source.without_credentials() { Access::Shared } else { Access::Private };
        write_atomically(&folder.join(Spec::FILE_NAME), spec.to_text()?.as_bytes(), access)
    }

    fn lock_file(&self) -> PathBuf {
        self.folder.join(Lock::FILE_NAME)
    }
}
