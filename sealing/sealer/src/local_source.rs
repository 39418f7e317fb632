//! Whether the files that a `path:` bundle was sealed from have changed since.

use std::path::PathBuf;

use sealcask_host::{Host, Pin};
use sealcask_manifests::{Result, Source, json};
use sealcask_places::{Access, read_if_present, write_atomically};
use sealcask_sources::{SourceState, source_folders};

use crate::kept_specs::KeptSpecs;
use crate::locked::Locked;
use crate::project::Project;

const FILE_NAME: &str = "source.json";

pub struct LocalSource {
    /// The folder or the script that the spec names.
    pub path: PathBuf,
    /// Everything that a change could come from: the project's root, and its folders that are packed.
    pub folders: Vec<PathBuf>,
    pub change: SourceChange,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SourceChange {
    None,
    /// In no file that bears on the choice of packages.
    Code,
    Any,
    /// What it was sealed from is not recorded.
    Unknown,
}

impl LocalSource {
    /// `None` unless the bundle was sealed here, from a `path:`. It is offline, and runs nothing.
    pub fn of(host: &Host, pin: &Pin) -> Option<Self> {
        let project = Project::open(&KeptSpecs::of(host, &pin.name).of_bundle(pin.digest)).ok()?;
        let (Source::Path(path), Some(lock)) = (&project.spec.source, project.read_lock().ok()?) else { return None };
        let (spec, folder) = (&project.spec, &project.folder);
        let then = read_if_present(&folder.join(FILE_NAME), 1 << 16).ok().flatten();
        let then = then.and_then(|bytes| json::parse::<SourceState>(&bytes, FILE_NAME).ok());
        // A project that can no longer be read has changed, and `update` will say how.
        let change = match (then, SourceState::of(spec, folder, &lock, host.places()).ok().flatten()) {
            (None, _) => SourceChange::Unknown,
            (Some(then), Some(now)) if then == now => SourceChange::None,
            (Some(then), Some(now)) if now.resolves_like(&then) => SourceChange::Code,
            _ => SourceChange::Any,
        };
        let path = folder.join(path);
        // Where they cannot be told, any folder may be one.
        let folders = source_folders(spec, folder, &lock).unwrap_or_else(|_| vec!["/".into()]);
        Some(Self { path, folders, change })
    }
}

/// A project with more files than can be looked through is sealed all the same, and its changes are unknown.
pub(crate) fn state_of(host: &Host, Locked { spec, lock, folder }: &Locked) -> Option<SourceState> {
    SourceState::of(spec, folder, lock, host.places()).ok().flatten()
}

/// Does nothing for a bundle whose spec is not kept.
pub(crate) fn record(host: &Host, pin: &Pin, state: &SourceState) -> Result<()> {
    let folder = KeptSpecs::of(host, &pin.name).of_bundle(pin.digest);
    if folder.exists() {
        write_atomically(&folder.join(FILE_NAME), &json::to_compact(state)?, Access::Private)
    } else {
        Ok(())
    }
}
