//! Text compared word by word, and shown so that nothing in it hides.

use std::time::Duration;

use sealcask_manifests::text::one_line;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

/// After this long the comparison settles for a coarser answer, which is still a correct one.
const PATIENCE: Duration = Duration::from_millis(500);

/// Neighbouring words that fared alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Run {
    Same(String),
    Removed(String),
    Added(String),
}

pub(crate) fn compare(old: &str, new: &str) -> Vec<Run> {
    let mut runs = Vec::new();
    for word in TextDiff::configure().timeout(PATIENCE).diff_words(old, new).iter_all_changes() {
        match (word.tag(), runs.last_mut()) {
            (ChangeTag::Equal, Some(Run::Same(text)))
            | (ChangeTag::Delete, Some(Run::Removed(text)))
            | (ChangeTag::Insert, Some(Run::Added(text))) => text.push_str(word.value()),
            (ChangeTag::Equal, _) => runs.push(Run::Same(word.value().to_owned())),
            (ChangeTag::Delete, _) => runs.push(Run::Removed(word.value().to_owned())),
            (ChangeTag::Insert, _) => runs.push(Run::Added(word.value().to_owned())),
        }
    }
    runs
}

/// `text` on one line. Characters of no width are spelt out too: a model reads them, so a reviewer must see them.
pub(crate) fn reveal(text: &str) -> String {
    spell_out(
        &one_line(text),
        |character| matches!(character, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0100}'..='\u{e01ef}'),
    )
}

pub(crate) fn spell_out(text: &str, is_chosen: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_chosen(character) {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown
}
