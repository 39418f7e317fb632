//! Locking and building a project in its own folder, for someone who will sign the bundle with a key of theirs.

use std::path::Path;

use sealcask_manifests::{Error, ErrorKind, Lock, Platform, Result, Sha256, Spec};
use sealcask_places::{Access, AtomicFile};

use crate::locked::Locked;
use crate::project::{Project, unless_only_later};
use crate::sealer::Sealer;

impl Sealer {
    /// Writes the project's lock, and tells whether it changed. The existing pins are kept, unless `afresh`.
    pub fn lock_project(&self, project: &Project, afresh: bool) -> Result<(Lock, bool)> {
        let previous = match project.read_lock() {
            // Replacing it is what was asked for.
            Err(_) if afresh => None,
            previous => previous?,
        };
        let lock = self.lock(&project.spec, &project.folder, previous.as_ref().filter(|_| !afresh))?;
        let lock = unless_only_later(lock, previous.as_ref());
        let changed = previous.as_ref() != Some(&lock);
        if changed {
            project.write_lock(&lock)?;
        }
        Ok((lock, changed))
    }

    /// Writes the bundle to `file`. With no `platform`, it is for the lock's only one or else this machine's.
    pub fn build_project(
        &self,
        locked: &Locked,
        platform: Option<Platform>,
        file: &Path,
    ) -> Result<(Platform, Sha256)> {
        if [Spec::FILE_NAME, Lock::FILE_NAME].iter().any(|input| file.file_name().is_some_and(|name| name == *input)) {
            return Err(Error::usage(format!("the bundle would replace {}", file.display())).help("name a .cask file"));
        }
        self.screen.stand_down();
        // A folder that cannot be written to should not cost a whole build to find.
        drop(AtomicFile::create(file, Access::Shared)?);
        let only = locked.spec.platforms.first().filter(|_| locked.spec.platforms.len() == 1);
        let platform = platform.or(only.copied()).unwrap_or(Platform::HOST);
        match self.check_definitions(locked) {
            Err(error) if error.kind() == ErrorKind::NoJail => self.dialogue().warning(
                "with no jail here, the project's tools are not compared with the lock's; `verify --rebuild` does that",
            ),
            checked => checked?,
        }
        Ok((platform, self.build(locked, platform, file)?))
    }
}
