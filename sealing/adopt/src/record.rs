//! `adopted.json`: the configs that sealcask looks after, and the private backup of each.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sealcask_clients::Config;
use sealcask_host::{Host, Pin};
use sealcask_manifests::{Name, Result, Sha256, json, text};
use sealcask_places::{Access, FileLock, ensure_private_folder, read_if_present, write_atomically};
use serde::{Deserialize, Serialize};

use crate::config_file::{ConfigFile, MAX_CONFIG_BYTES, MAX_SIDE_FILE_BYTES, discover};
use crate::sealed_entry::needed_digests;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format: u32,
    configs: Vec<Adopted>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Adopted {
    pub path: PathBuf,
    pub shared: bool,
    /// What it pinned when it was last adopted or updated, less any pin that this user has yet to accept.
    pub pins: BTreeSet<Sha256>,
    /// What each name was pinned to before its last update.
    pub previous: BTreeMap<Name, Sha256>,
    pub backup: Option<Backup>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Backup {
    /// The file, in `backups/`, that `--undo` restores.
    pub file: String,
    /// The versions of the config that differ from it by nothing but sealcask's own edits.
    pub written: BTreeSet<Sha256>,
}

pub(crate) struct Record {
    folder: PathBuf,
    configs: Vec<Adopted>,
}

/// The bundles that `gc` must keep, because a config pins them or could be rolled back to them.
pub fn pinned_digests(host: &Host) -> Result<BTreeSet<Sha256>> {
    let (record, mut digests) = (Record::read(host)?, BTreeSet::new());
    for known in record.with_discovered() {
        match known.open().map(|file| needed_digests(&file)) {
            Ok(Ok(needed)) => digests.extend(needed),
            Ok(Err(error)) if record.find(&known.path).is_some() => return Err(error),
            // It may be half edited, or on a branch that is not checked out.
            _ => digests.extend(&known.pins),
        }
        digests.extend(known.previous.values());
    }
    Ok(digests)
}

impl Adopted {
    pub(crate) fn open(&self) -> Result<ConfigFile> {
        let mut file = ConfigFile::open(&self.path)?;
        file.is_shared |= self.shared;
        Ok(file)
    }

    /// For a config that cannot be parsed.
    pub(crate) fn may_pin(&self, pin: &Pin) -> bool {
        let text = || text::decode(&read_if_present(&self.path, MAX_CONFIG_BYTES).ok()??).ok();
        self.pins.contains(&pin.digest) || text().is_some_and(|it| it.text.contains(&format!("{}@sha256:", pin.name)))
    }

    fn is_for(&self, path: &Path) -> bool {
        self.path == path
            || self.path.canonicalize().is_ok_and(|real| path.canonicalize().is_ok_and(|other| other == real))
    }
}

impl Record {
    /// For looking. It writes nothing, not even a lock file.
    pub(crate) fn read(host: &Host) -> Result<Self> {
        let mut record = Self { folder: host.places().config.clone(), configs: Vec::new() };
        if let Some(bytes) = read_if_present(&record.path(), MAX_SIDE_FILE_BYTES)? {
            let stored =
                json::parse_format(&bytes, "the list of adopted configs", FORMAT, |stored: &Stored| stored.format);
            record.configs = stored.map_err(|error| error.in_file(&record.path()))?.configs;
        }
        Ok(record)
    }

    /// The only way to a record that can be changed. Other commands wait meanwhile, so `change` must ask nothing.
    pub(crate) fn edit<T>(host: &Host, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let _turn = FileLock::exclusive(&host.places().config.join("adopted.lock"))?;
        change(&mut Self::read(host)?)
    }

    pub(crate) fn configs(&self) -> &[Adopted] {
        &self.configs
    }

    /// The adopted configs, and any other where clients look: a pin may have been pasted into one.
    pub(crate) fn with_discovered(&self) -> Vec<Adopted> {
        let others = discover().unwrap_or_default().into_iter().filter(|path| self.find(path).is_none());
        self.configs.iter().cloned().chain(others.map(|path| Adopted { path, ..Adopted::default() })).collect()
    }

    /// What is recorded about `file`, or else a blank entry for it.
    pub(crate) fn about(&self, file: &ConfigFile) -> Adopted {
        let known = self.find(&file.path).cloned();
        let known = known.unwrap_or_else(|| Adopted { path: file.path.clone(), ..Adopted::default() });
        Adopted { shared: known.shared || file.is_shared, ..known }
    }

    pub(crate) fn find(&self, path: &Path) -> Option<&Adopted> {
        self.configs.iter().find(|adopted| adopted.is_for(path))
    }

    pub(crate) fn backup_path(&self, file_name: &str) -> PathBuf {
        self.folder.join("backups").join(file_name)
    }

    /// Keeps `content` where only this user can read it, and gives its name.
    pub(crate) fn keep_copy(&self, of: &ConfigFile, content: &Config) -> Result<String> {
        let bytes = content.to_bytes();
        let id = Sha256::of(&[of.path.as_os_str().as_encoded_bytes(), &bytes].concat()).hex();
        let file_name = format!("{}-{}", &id[..16], of.path.file_name().unwrap_or_default().display());
        ensure_private_folder(&self.backup_path(""))?;
        write_atomically(&self.backup_path(&file_name), &bytes, Access::Private)?;
        Ok(file_name)
    }

    pub(crate) fn set(&mut self, adopted: Adopted) -> Result<()> {
        if self.configs.contains(&adopted) {
            return Ok(());
        }
        self.replace(&adopted.path.clone(), Some(adopted))
    }

    pub(crate) fn forget(&mut self, file: &ConfigFile) -> Result<()> {
        self.replace(&file.path, None)
    }

    fn replace(&mut self, path: &Path, new: Option<Adopted>) -> Result<()> {
        let backup_of = |adopted: &Adopted| adopted.backup.as_ref().map(|backup| backup.file.clone());
        let old: Vec<Adopted> = self.configs.extract_if(.., |adopted| adopted.is_for(path)).collect();
        let kept = new.as_ref().and_then(backup_of);
        self.configs.extend(new);
        self.configs.sort_by(|a, b| a.path.cmp(&b.path));
        let text = json::to_pretty(&Stored { format: FORMAT, configs: self.configs.clone() })?;
        write_atomically(&self.path(), text.as_bytes(), Access::Private)?;
        for superseded in old.iter().filter_map(backup_of).filter(|file| Some(file) != kept.as_ref()) {
            // It may hold secrets that are no longer in use. One that stays is still private.
            let _ = std::fs::remove_file(self.backup_path(&superseded));
        }
        Ok(())
    }

    fn path(&self) -> PathBuf {
        self.folder.join("adopted.json")
    }
}
