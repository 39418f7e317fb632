//! The servers' homes, and whose each one is.
//!
//! `NAME/INSTANCE/` holds `home/` and `homes.json`, which lists the signers whose bundles may use it. A bundle from
//! other signers gets `home-2/`, and so on.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use sealcask_manifests::{Error, IoContext, Name, Result, Signer, json};
use sealcask_places::{Access, FileLock, Places, ensure_private_folder, read_if_present, write_atomically};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const RECORD: &str = "homes.json";
const MAX_RECORD_BYTES: u64 = 1 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    format: u32,
    /// The signers of each home, in the order in which the homes were made.
    homes: Vec<BTreeSet<Signer>>,
}

impl Record {
    /// Finds the home of these signers, and adds one if they have none.
    ///
    /// Those who sign a bundle along with a home's signer are not added to it, or anyone could earn a home by
    /// countersigning its bundle.
    fn admit(&mut self, signers: &BTreeSet<Signer>, inherit: bool) -> usize {
        if let (true, Some(first)) = (inherit, self.homes.first_mut()) {
            first.extend(signers.iter().cloned());
        }
        self.homes.iter().position(|owners| !owners.is_disjoint(signers)).unwrap_or_else(|| {
            self.homes.push(signers.clone());
            self.homes.len() - 1
        })
    }
}

/// What is kept for one instance of a name.
#[derive(Clone, Debug)]
pub struct State {
    folder: PathBuf,
}

impl State {
    pub fn new(places: &Places, name: &Name, instance: Option<&Name>) -> Self {
        Self { folder: places.state.join(name.as_str()).join(instance.map_or("default", Name::as_str)) }
    }

    /// Removes the homes of every instance of `name`, and tells whether there were any.
    pub fn purge(places: &Places, name: &Name) -> Result<bool> {
        let folder = places.state.join(name.as_str());
        let existed = folder.exists();
        sealcask_jail::remove_tree(&folder).cannot("remove", &folder)?;
        Ok(existed)
    }

    /// The home of a bundle from these signers, made if it is new.
    pub fn ensure_home(&self, signers: &BTreeSet<Signer>) -> Result<PathBuf> {
        let home = self.find_home(signers, false)?;
        home.claim()?;
        Ok(home.folder())
    }

    /// Writes nothing.
    pub(crate) fn find_home(&self, signers: &BTreeSet<Signer>, inherit: bool) -> Result<KeptHome> {
        let before = self.read_record()?;
        let mut after = before.clone();
        let index = after.admit(signers, inherit);
        Ok(KeptHome { state: self.clone(), signers: signers.clone(), inherit, index, is_recorded: after == before })
    }

    fn read_record(&self) -> Result<Record> {
        let path = self.folder.join(RECORD);
        let Some(bytes) = read_if_present(&path, MAX_RECORD_BYTES)? else {
            return Ok(Record { format: FORMAT, homes: Vec::new() });
        };
        json::parse_format(&bytes, "the list of a server's homes", FORMAT, |record: &Record| record.format)
            .map_err(|error| error.in_file(&path).help("delete it to give the first home to the next bundle that runs"))
    }
}

/// The home that a launch would use.
#[derive(Clone, Debug)]
pub(crate) struct KeptHome {
    state: State,
    signers: BTreeSet<Signer>,
    inherit: bool,
    index: usize,
    is_recorded: bool,
}

impl KeptHome {
    pub(crate) fn folder(&self) -> PathBuf {
        self.state.folder.join(if self.index == 0 { "home".to_owned() } else { format!("home-{}", self.index + 1) })
    }

    /// Whether an earlier signer has a home here that this bundle does not get.
    pub(crate) fn is_set_apart(&self) -> bool {
        self.index > 0
    }

    pub(crate) fn claim(&self) -> Result<()> {
        if !self.is_recorded {
            self.record()?;
        }
        let folder = self.folder();
        ensure_private_folder(&folder)?;
        // The server may have locked itself out.
        fs::set_permissions(&folder, Permissions::from_mode(0o700)).cannot("set the mode of", &folder)
    }

    fn record(&self) -> Result<()> {
        let _turn = FileLock::exclusive(&self.state.folder.join("lock"))?;
        let before = self.state.read_record()?;
        let mut after = before.clone();
        if after.admit(&self.signers, self.inherit) != self.index {
            return Err(Error::other("a bundle from another signer has just taken this server's home")
                .help("start the server again, to give it a home of its own"));
        }
        if after == before {
            return Ok(());
        }
        write_atomically(&self.state.folder.join(RECORD), json::to_pretty(&after)?.as_bytes(), Access::Private)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signers(subjects: &[&str]) -> BTreeSet<Signer> {
        subjects.iter().map(|subject| Signer::Identity { subject: subject.to_string(), issuer: "i".into() }).collect()
    }

    #[test]
    fn countersigning_a_bundle_does_not_earn_its_home() {
        let mut record = Record { format: FORMAT, homes: Vec::new() };
        assert_eq!(record.admit(&signers(&["a"]), false), 0);
        assert_eq!(record.admit(&signers(&["a", "b"]), false), 0);
        assert_eq!(record.admit(&signers(&["b"]), false), 1);
        assert_eq!(record.admit(&signers(&["b"]), true), 0);
        assert_eq!(record.admit(&signers(&["b"]), false), 0);
    }
}
