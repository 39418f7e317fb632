//! What servers have lately done: which run, their stderr, and what they were denied. No launch depends on any of it.

mod presence;
mod ring;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sealcask_access::Right;
use sealcask_manifests::{Name, Result, Sha256, json};
use sealcask_places::{Access, Places, ensure_private_folder, list_folder, read_bounded, write_atomically};
use serde::{Deserialize, Serialize};

pub use presence::{Presence, RunningServer};

const LOG: &str = "log";
const DENIED: &str = "denied";
const WRITABLE: &str = "writable";
const MAX_SHOWN: usize = 20;
const LATELY_SECONDS: i64 = 7 * 24 * 3600;

/// That of all the servers of one name.
#[derive(Clone, Debug)]
pub struct Activity {
    pub name: Name,
    folder: PathBuf,
}

/// Something that a server was denied, or that was withheld from its client.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Denied {
    pub time: Timestamp,
    pub digest: Sha256,
    pub what: String,
    /// What would have allowed it, if that may be offered.
    pub right: Option<Right>,
}

impl Activity {
    pub fn of(places: &Places, name: &Name) -> Self {
        Self { name: name.clone(), folder: top(places).join(name.as_str()) }
    }

    /// Sorted by name.
    pub fn all(places: &Places) -> Result<Vec<Self>> {
        let name_of = |folder: PathBuf| folder.file_name()?.to_str()?.parse().ok();
        let mut names: Vec<Name> = list_folder(&top(places))?.into_iter().filter_map(name_of).collect();
        names.sort();
        Ok(names.iter().map(|name| Self::of(places, name)).collect())
    }

    pub fn folder(&self) -> &PathBuf {
        &self.folder
    }

    /// `text` must be clean already.
    pub fn add_to_log(&self, text: &str) -> Result<()> {
        ring::append(&self.folder.join(LOG), text)
    }

    pub fn log(&self) -> Result<String> {
        ring::read(&self.folder.join(LOG))
    }

    pub fn add_denied(&self, digest: Sha256, what: String, right: Option<Right>) -> Result<()> {
        let line = json::to_compact(&Denied { time: Timestamp::now(), digest, what, right })?;
        // The line feed comes first, so that a line that was cut short does not spoil the next.
        ring::append(&self.folder.join(DENIED), &format!("\n{}", String::from_utf8_lossy(&line)))
    }

    /// Notes, for good, that a server of this name could write to the host's `path`.
    pub fn add_writable(&self, path: &Path) -> Result<()> {
        let folder = self.folder.join(WRITABLE);
        let file = folder.join(Sha256::of(path.as_os_str().as_encoded_bytes()).hex());
        if file.exists() {
            return Ok(());
        }
        ensure_private_folder(&folder)?;
        write_atomically(&file, path.as_os_str().as_encoded_bytes(), Access::Private)
    }

    pub fn ever_writable(&self) -> Result<Vec<PathBuf>> {
        let read = |file: &PathBuf| read_bounded(file, 1 << 16).map(|bytes| OsString::from_vec(bytes).into());
        list_folder(&self.folder.join(WRITABLE))?.iter().map(read).collect()
    }

    /// The last week's, newest first, and each once.
    pub fn denied(&self) -> Result<Vec<Denied>> {
        let (text, mut found) = (ring::read(&self.folder.join(DENIED))?, Vec::<Denied>::new());
        let is_recent = |it: &Denied| Timestamp::now().as_second() - it.time.as_second() < LATELY_SECONDS;
        for denied in text.lines().rev().flat_map(|line| json::parse(line.as_bytes(), "it")).filter(is_recent) {
            if found.len() < MAX_SHOWN && found.iter().all(|later| later.what != denied.what) {
                found.push(denied);
            }
        }
        Ok(found)
    }
}

/// No name starts with a dot.
fn top(places: &Places) -> PathBuf {
    places.state.join(".activity")
}
