//! Telling, with no network and nothing run, whether the files of a `path:` source are still the same.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sealcask_manifests::{IoContext, Lock, Platform, Result, Sha256, Source, Spec, json};
use sealcask_places::Places;
use serde::{Deserialize, Serialize};

use crate::dispatch::ecosystem_of;
use crate::own_files::OwnFiles;
use crate::{checkout, npm};

/// A larger file is data, and goes by its size and time.
const MAX_HASHED_BYTES: u64 = 4 << 20;
const RESOLVED_FROM: [&str; 8] =
    ["package.json", "lock", "lock.json", "shrinkwrap.json", ".yaml", ".toml", ".txt", ".tgz"];

/// A resolver reads these, though they are never packed or git ignores them.
#[rustfmt::skip]
const UNPACKED_SETTINGS: [&str; 12] = [
    ".npmrc", ".yarnrc.yml", "node_modules/.package-lock.json", "uv.toml",
    "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock",
    "uv.lock", "poetry.lock", "pdm.lock",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceState {
    files: Sha256,
    /// Of those that may bear on which packages are chosen.
    settings: Sha256,
}

/// The project's root, and the folders in it of what is packed. For a lone script, that file. Empty for other sources.
pub fn source_folders(spec: &Spec, folder: &Path, lock: &Lock) -> Result<Vec<PathBuf>> {
    match (checkout::lone_script(spec, folder), lock.platforms.get(&Platform::HOST)) {
        (Some(script), _) => Ok(vec![script.canonicalize().cannot("read", &script)?]),
        (None, Some(locked)) if matches!(spec.source, Source::Path(_)) => {
            (ecosystem_of(spec, folder).own_folders)(spec, folder, locked)
        }
        _ => Ok(Vec::new()),
    }
}

impl SourceState {
    /// `None` for a source that is no `path:`.
    pub fn of(spec: &Spec, folder: &Path, lock: &Lock, places: &Places) -> Result<Option<Self>> {
        let folders = source_folders(spec, folder, lock)?;
        let Some((root, packed)) = folders.split_first() else { return Ok(None) };
        let mut files = if root.is_file() {
            [("pyproject.toml".to_owned(), root.clone())].into()
        } else {
            // Unless it is built in the jail, an npm project ships what git ignores.
            let ships_ignored =
                spec.all_files || lock.server.ecosystem == "npm" && !lock.platforms.values().any(npm::is_built);
            let (top, packed) = (root.clone(), packed.to_vec());
            let bears_on_it = move |path: &Path| {
                packed.iter().any(|it| path.starts_with(it) || it.starts_with(path))
                    || (path.parent() == Some(&top) && !path.is_dir())
            };
            OwnFiles::list(root, places, Some(root.as_path()).filter(|_| !ships_ignored), bears_on_it)?.files
        };
        let unpacked = UNPACKED_SETTINGS.iter().map(|name| ((*name).to_owned(), root.join(name)));
        files.extend(unpacked.filter(|(_, path)| path.is_file()));
        let marked = files.iter().map(|(name, path)| Ok((name, mark(path)?))).collect::<Result<Vec<_>>>()?;
        let is_setting = |name: &str| {
            RESOLVED_FROM
                .iter()
                .chain(&UNPACKED_SETTINGS)
                .chain(&["setup.py", ".whl", ".python-version"])
                .any(|it| name.ends_with(it))
        };
        let settings = Vec::from_iter(marked.iter().filter(|(name, _)| is_setting(name)));
        Ok(Some(Self {
            files: Sha256::of(&json::to_compact(&marked)?),
            settings: Sha256::of(&json::to_compact(&settings)?),
        }))
    }

    /// Whether the packages that suited `earlier` suit this too.
    pub fn resolves_like(&self, earlier: &Self) -> bool {
        self.settings == earlier.settings
    }
}

fn mark(path: &Path) -> Result<String> {
    let about = path.metadata().cannot("read", path)?;
    Ok(match about.len() > MAX_HASHED_BYTES {
        true => format!("{} {}.{}", about.len(), about.ctime(), about.ctime_nsec()),
        false => {
            format!("{} {}", about.mode() & 0o100, Sha256::of(&sealcask_places::read_bounded(path, MAX_HASHED_BYTES)?))
        }
    })
}
