//! The digests that this user sealed. The user's own key has no password, so it is trusted for these alone.

use std::collections::BTreeMap;
use std::path::PathBuf;

use sealcask_manifests::{PublicKey, Result, Sha256, json};
use sealcask_places::{Access, FileLock, Places, read_if_present, write_atomically};
use serde::{Deserialize, Serialize};

use crate::other_writers;

const FORMAT: u32 = 1;
const MAX_RECORD_BYTES: u64 = 64 << 20;

type Seals = BTreeMap<Sha256, PublicKey>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    format: u32,
    seals: Seals,
}

pub struct OwnSeals {
    path: PathBuf,
}

impl OwnSeals {
    pub(crate) fn new(places: &Places) -> Self {
        Self { path: places.config.join("own-seals.json") }
    }

    /// Each with the key that sealed it.
    pub fn all(&self) -> Result<Seals> {
        let Some(bytes) = read_if_present(&self.path, MAX_RECORD_BYTES)? else { return Ok(Seals::new()) };
        other_writers::check_none(&self.path)?;
        json::parse_format(&bytes, "the record of your own seals", FORMAT, |record: &Record| record.format)
            .map(|record| record.seals)
            .map_err(|error| error.in_file(&self.path).help("delete it, and seal them again"))
    }

    /// Tells whether `change` changed anything.
    pub fn edit(&self, change: impl FnOnce(&mut Seals)) -> Result<bool> {
        let _turn = FileLock::exclusive(&self.path.with_file_name(".own.lock"))?;
        let before = self.all()?;
        let mut seals = before.clone();
        change(&mut seals);
        if seals == before {
            return Ok(false);
        }
        let text = json::to_pretty(&Record { format: FORMAT, seals })?;
        write_atomically(&self.path, text.as_bytes(), Access::Private).map(|()| true)
    }
}
