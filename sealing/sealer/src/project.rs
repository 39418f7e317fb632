//! A folder that holds a spec and its lock.

use std::io::Write;
use std::path::{Path, PathBuf};

use sealcask_manifests::bounds::MAX_MANIFEST_BYTES;
use sealcask_manifests::{Error, IoContext, Lock, Result, Spec};
use sealcask_places::{Access, AtomicFile, read_if_present, write_atomically};
use sealcask_sources::check_fresh;

pub(crate) const MAX_SPEC_BYTES: u64 = 4 << 20;

pub struct Project {
    pub spec: Spec,
    pub(crate) folder: PathBuf,
}

pub(crate) fn working_folder() -> Result<PathBuf> {
    std::env::current_dir().cannot("find", "the working folder")
}

/// `lock`, unless it is `previous` but for the time: finding nothing new must not change the bundle's digest.
pub(crate) fn unless_only_later(lock: Lock, previous: Option<&Lock>) -> Lock {
    let is_the_same = |previous: &&Lock| {
        previous.resolved_as_of < lock.resolved_as_of
            && **previous == Lock { resolved_as_of: previous.resolved_as_of, ..lock.clone() }
    };
    previous.filter(is_the_same).cloned().unwrap_or(lock)
}

impl Project {
    /// Writes a new spec into the working folder.
    pub fn create_here(spec: &Spec) -> Result<()> {
        crate::no_secrets::check(spec)?;
        let path = working_folder()?.join(Spec::FILE_NAME);
        let mut file = AtomicFile::create(&path, Access::Shared)?;
        file.write_all(spec.to_text()?.as_bytes()).cannot("write", &path)?;
        if !file.commit_if_absent()? {
            return Err(Error::other(format!("{} already exists", path.display()))
                .help("edit it, or run `sealcask init` in another folder"));
        }
        Ok(())
    }

    pub fn open_here() -> Result<Self> {
        Self::open(&working_folder()?)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let file = folder.join(Spec::FILE_NAME);
        let bytes = read_if_present(&file, MAX_SPEC_BYTES)?.ok_or_else(|| {
            Error::other(format!("there is no {} in {}", Spec::FILE_NAME, folder.display()))
                .help("go to the folder that has it, or write one with `sealcask init SOURCE`")
        })?;
        Ok(Self { spec: Spec::parse(&bytes).map_err(|error| error.in_file(&file))?, folder: folder.to_owned() })
    }

    pub fn read_lock(&self) -> Result<Option<Lock>> {
        let file = self.lock_file();
        let explain =
            |error: Error| error.in_file(&file).help("restore it, or write a new one with `sealcask lock --update`");
        read_if_present(&file, MAX_MANIFEST_BYTES)?.map(|bytes| Lock::parse(&bytes).map_err(explain)).transpose()
    }

    /// The lock, which must be there and match the spec.
    pub fn fresh_lock(&self) -> Result<Lock> {
        let lock = self.read_lock()?.ok_or_else(|| {
            Error::refused(format!("there is no {} in {}", Lock::FILE_NAME, self.folder.display()))
                .help("run `sealcask lock`")
        })?;
        check_fresh(&self.spec, &self.folder, &lock).map(|()| lock)
    }

    pub(crate) fn write_lock(&self, lock: &Lock) -> Result<()> {
        write_atomically(&self.lock_file(), lock.to_text()?.as_bytes(), Access::Shared)
    }

    fn lock_file(&self) -> PathBuf {
        self.folder.join(Lock::FILE_NAME)
    }
}
