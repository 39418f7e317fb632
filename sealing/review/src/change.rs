//! The result of a comparison.

use std::collections::BTreeSet;

use derive_more::with_trait::Display;
use sealcask_manifests::Platform;
use serde::Serialize;

use crate::words::{self, Run};

/// What a change is about, in the order in which changes are shown: the most alarming first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Rehash,
    /// A package has lost it, or has another publisher.
    Provenance,
    Permissions,
    /// What a bundle asks its user for.
    Needs,
    Scripts,
    Native,
    /// Tools, prompts and instructions.
    Tools,
    Entry,
    Runtime,
    Packages,
    /// A project's own files, which no package hash covers.
    Files,
    /// Such as a narrower permission or a new name.
    Other,
}

impl ChangeKind {
    pub const ALL: [Self; 12] = [
        Self::Rehash,
        Self::Provenance,
        Self::Permissions,
        Self::Needs,
        Self::Scripts,
        Self::Native,
        Self::Tools,
        Self::Entry,
        Self::Runtime,
        Self::Packages,
        Self::Files,
        Self::Other,
    ];

    pub fn name(self) -> &'static str {
        self.name_and_heading().0
    }

    pub(crate) fn heading(self) -> &'static str {
        self.name_and_heading().1
    }

    fn name_and_heading(self) -> (&'static str, &'static str) {
        match self {
            Self::Rehash => ("rehash", "Same version, another hash"),
            Self::Permissions => ("permissions", "Wider permissions"),
            Self::Provenance => ("provenance", "Lost provenance, or another publisher"),
            Self::Needs => ("needs", "What it asks of its user"),
            Self::Scripts => ("scripts", "New install scripts"),
            Self::Native => ("native", "New native code"),
            Self::Tools => ("tools", "Tools, prompts and instructions"),
            Self::Entry => ("entry", "Entry point and environment"),
            Self::Runtime => ("runtime", "Runtime"),
            Self::Packages => ("packages", "Packages"),
            Self::Files => ("files", "The project's own files"),
            Self::Other => ("other", "Other changes"),
        }
    }
}

#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub(crate) enum Action {
    Added,
    Removed,
    Changed,
}

impl Action {
    pub(crate) fn between<T>(old: Option<T>, new: Option<T>) -> Self {
        match (old, new) {
            (None, _) => Self::Added,
            (_, None) => Self::Removed,
            _ => Self::Changed,
        }
    }
}

/// One difference. Every `String` in it may come from a package; only `what` is our own wording.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Change {
    pub(crate) kind: ChangeKind,
    pub(crate) action: Action,
    pub(crate) what: &'static str,
    pub(crate) name: Option<String>,
    pub(crate) old: Option<String>,
    pub(crate) new: Option<String>,
    pub(crate) fields: Vec<Field>,
    /// Set when the change is not the same on every platform that was compared.
    pub(crate) platform: Option<Platform>,
}

/// One part of a definition or package, compared word by word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Field {
    pub(crate) field: String,
    pub(crate) old: Option<String>,
    pub(crate) new: Option<String>,
    pub(crate) words: Vec<Run>,
}

impl Field {
    pub(crate) fn new(field: &str, old: Option<String>, new: Option<String>) -> Self {
        let words = words::compare(old.as_deref().unwrap_or_default(), new.as_deref().unwrap_or_default());
        Self { field: field.to_owned(), old, new, words }
    }
}

impl Change {
    pub(crate) fn new(kind: ChangeKind, action: Action, what: &'static str) -> Self {
        Self { kind, action, what, name: None, old: None, new: None, fields: Vec::new(), platform: None }
    }

    /// A value that was added, removed or replaced.
    pub(crate) fn of_value(
        kind: ChangeKind,
        what: &'static str,
        old: Option<impl Display>,
        new: Option<impl Display>,
    ) -> Self {
        let (old, new) = (old.map(|old| old.to_string()), new.map(|new| new.to_string()));
        let change = Self::new(kind, Action::between(old.as_ref(), new.as_ref()), what);
        Self { old, new, ..change }
    }

    pub(crate) fn named(self, name: impl Display) -> Self {
        Self { name: Some(name.to_string()), ..self }
    }

    pub(crate) fn with_fields(self, fields: impl IntoIterator<Item = Field>) -> Self {
        Self { fields: fields.into_iter().collect(), ..self }
    }

    /// The change on one line, with `quote` applied to all that is not our own wording.
    pub(crate) fn headline(&self, quote: impl Fn(&str) -> String) -> String {
        let mut line = format!("{} {}", self.action, self.what);
        let values: Vec<String> = self.old.iter().chain(&self.new).map(|value| quote(value)).collect();
        for part in self.name.as_deref().map(&quote).into_iter().chain([values.join(" -> ")]) {
            if !part.is_empty() {
                line = format!("{line} {part}");
            }
        }
        match self.platform {
            Some(platform) => format!("{line} (on {platform})"),
            None => line,
        }
    }
}

#[derive(Display, Clone, Debug, PartialEq, Eq, Serialize)]
#[display("{name} {version}")]
pub(crate) struct Side {
    pub(crate) name: String,
    pub(crate) version: String,
}

/// Everything that differs between two bundles or locks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diff {
    pub(crate) old: Side,
    pub(crate) new: Side,
    pub(crate) kinds: BTreeSet<ChangeKind>,
    /// Sorted by kind.
    pub(crate) changes: Vec<Change>,
}

impl Diff {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The kinds of change that were found.
    pub fn kinds(&self) -> &BTreeSet<ChangeKind> {
        &self.kinds
    }

    pub(crate) fn sections(&self) -> impl Iterator<Item = (ChangeKind, &[Change])> {
        self.changes.chunk_by(|a, b| a.kind == b.kind).map(|changes| (changes[0].kind, changes))
    }
}
