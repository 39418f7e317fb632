//! The files, folders and links that a manifest lists.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::{Blake3, Error, Result, Sha256, TreePath, bounds, layout};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "WireEntry", into = "WireEntry")]
pub struct Entry {
    pub path: TreePath,
    pub kind: EntryKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// `open` marks a folder, such as `/tmp`, that any user may write to under another container runtime.
    Folder {
        open: bool,
    },
    File {
        executable: bool,
        size: u64,
        sha256: Sha256,
        blake3: Blake3,
    },
    Link {
        target: String,
    },
}

impl EntryKind {
    pub fn mode(&self) -> u32 {
        match self {
            Self::Folder { open: true } => 0o1777,
            Self::Folder { open: false } | Self::File { executable: true, .. } => 0o755,
            Self::File { executable: false, .. } => 0o644,
            Self::Link { .. } => 0o777,
        }
    }

    /// The length of a file's content, and zero for the rest.
    pub fn size(&self) -> u64 {
        if let Self::File { size, .. } = self { *size } else { 0 }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WireKind {
    Folder,
    File,
    Link,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WireEntry {
    path: TreePath,
    #[serde(rename = "type")]
    kind: WireKind,
    mode: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<Sha256>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blake3: Option<Blake3>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<String>,
}

impl TryFrom<WireEntry> for Entry {
    type Error = String;

    fn try_from(wire: WireEntry) -> Result<Self, String> {
        let WireEntry { path, mode, .. } = wire;
        let kind = match (wire.kind, wire.size, wire.sha256, wire.blake3, wire.target) {
            (WireKind::Folder, None, None, None, None) => EntryKind::Folder { open: mode == 0o1777 },
            (WireKind::File, Some(size), Some(sha256), Some(blake3), None) => {
                EntryKind::File { executable: mode == 0o755, size, sha256, blake3 }
            }
            (WireKind::Link, None, None, None, Some(target)) if is_link_target(&target) => EntryKind::Link { target },
            _ => return Err(format!("the fields of `{path}` do not fit its type")),
        };
        if kind.mode() != mode {
            return Err(format!("`{path}` may not have mode {mode:o}"));
        }
        Ok(Self { path, kind })
    }
}

fn is_link_target(target: &str) -> bool {
    (1..=bounds::MAX_PATH_BYTES).contains(&target.len()) && !target.contains('\0')
}

impl From<Entry> for WireEntry {
    fn from(Entry { path, kind }: Entry) -> Self {
        let folder = Self {
            path,
            kind: WireKind::Folder,
            mode: kind.mode(),
            size: None,
            sha256: None,
            blake3: None,
            target: None,
        };
        match kind {
            EntryKind::Folder { .. } => folder,
            EntryKind::File { size, sha256, blake3, .. } => {
                Self { kind: WireKind::File, size: Some(size), sha256: Some(sha256), blake3: Some(blake3), ..folder }
            }
            EntryKind::Link { target } => Self { kind: WireKind::Link, target: Some(target), ..folder },
        }
    }
}

/// Reads a list of entries and stops at the limit, so that an oversized list is never held in memory.
pub(crate) fn deserialize_bounded<'de, D: de::Deserializer<'de>>(from: D) -> Result<Vec<Entry>, D::Error> {
    struct Bounded;

    impl<'de> Visitor<'de> for Bounded {
        type Value = Vec<Entry>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a list of entries")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<Entry>, A::Error> {
            let mut entries = Vec::new();
            while let Some(entry) = items.next_element()? {
                entries.push(entry);
                bounds::check_file_count(entries.len()).map_err(|error| de::Error::custom(error.summary()))?;
            }
            Ok(entries)
        }
    }

    from.deserialize_seq(Bounded)
}

/// Checks that the entries are one tree: sorted, each once, each in a listed folder and so never below a link.
pub(crate) fn check_tree(entries: &[Entry]) -> Result<()> {
    bounds::check_file_count(entries.len())?;
    bounds::check_unpacked_bytes(entries.iter().fold(0, |sum, entry| entry.kind.size().saturating_add(sum)))?;
    let mut folders = HashSet::new();
    let (mut previous, mut previous_parent) = (None, None);
    for Entry { path, kind } in entries {
        let flaw = |cause: &str| Err(Error::malformed(format!("the entry `{path}` {cause}")));
        if previous.replace(path).is_some_and(|previous| previous >= path) {
            return flaw("is out of order, or listed twice");
        }
        if path
            .parent_str()
            .is_some_and(|parent| previous_parent.replace(parent) != Some(parent) && !folders.contains(parent))
        {
            return flaw("is not inside a listed folder");
        }
        if path.is_within(layout::MANIFEST) {
            return flaw("takes the manifest's own place");
        }
        match kind {
            EntryKind::Folder { .. } => drop(folders.insert(path.as_str())),
            EntryKind::Link { target } if !is_link_target(target) => return flaw("is a link with no usable target"),
            _ => {}
        }
    }
    if !folders.contains("/cask") {
        return Err(Error::malformed("the folder `/cask`, which holds the manifest, is not listed"));
    }
    Ok(())
}
