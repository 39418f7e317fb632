//! Tools, prompts and instructions: the text that a model will read.

use std::collections::{BTreeMap, BTreeSet};

use sealcask_manifests::{Definitions, Pinned, View};
use serde_json::{Value, json};

use super::side_by_side;
use crate::ChangeKind;
use crate::change::{Action, Change, Field};

/// The forms that one definition takes for different clients, by name.
type Variants = BTreeMap<Option<String>, Vec<Pinned<Value>>>;

pub(super) fn compare(old: &Definitions, new: &Definitions) -> Vec<Change> {
    let shared_views: BTreeSet<&View> = old.views.intersection(&new.views).collect();
    let lists = [
        ("instructions", instructions(old), instructions(new)),
        ("tool", by_name(&old.tools), by_name(&new.tools)),
        ("prompt", by_name(&old.prompts), by_name(&new.prompts)),
    ];
    let mut changes = Vec::new();
    if old.skipped != new.skipped {
        let what = "reason to skip the start-up check";
        changes.push(Change::of_value(ChangeKind::Tools, what, old.skipped.as_ref(), new.skipped.as_ref()));
    }
    for (what, old, new) in &lists {
        for (name, before, after) in side_by_side(old, new).filter(|(_, before, after)| before != after) {
            let action = Action::between(before, after);
            let [before, after] = [before, after].map(|variants| variants.map_or(&[][..], Vec::as_slice));
            let fields = compare_variants(before, after, &shared_views);
            if action != Action::Changed || !fields.is_empty() {
                let change = Change::new(ChangeKind::Tools, action, what).with_fields(fields);
                changes.push(Change { name: name.clone(), ..change });
            }
        }
    }
    changes
}

fn by_name(list: &[Pinned<Value>]) -> Variants {
    let mut names = Variants::new();
    for pinned in list {
        names.entry(Some(pinned.name().to_owned())).or_default().push(pinned.clone());
    }
    names
}

fn instructions(definitions: &Definitions) -> Variants {
    let as_object =
        |it: &Pinned<String>| Pinned { definition: json!({"text": it.definition}), views: it.views.clone() };
    let variants: Vec<_> = definitions.instructions.iter().map(as_object).collect();
    Variants::from_iter((!variants.is_empty()).then_some((None, variants)))
}

fn compare_variants(old: &[Pinned<Value>], new: &[Pinned<Value>], shared_views: &BTreeSet<&View>) -> Vec<Field> {
    let mut fields = Vec::new();
    for after in new {
        // Each client is compared with what it saw before. One that saw nothing is compared with what others saw.
        let mut bases: Vec<_> = old.iter().filter(|before| !before.views.is_disjoint(&after.views)).collect();
        if bases.is_empty() {
            bases.extend(old.iter().find(|before| before.definition == after.definition).or(old.first()));
        }
        let found = match bases.as_slice() {
            [] => compare_fields(&json!({}), &after.definition),
            _ => bases.iter().flat_map(|before| compare_fields(&before.definition, &after.definition)).collect(),
        };
        for field in found {
            if !fields.contains(&field) {
                fields.push(field);
            }
        }
    }
    let [before, after] = [old, new].map(|variants| {
        let views = shared_views.iter().filter(|view| variants.iter().any(|it| it.views.contains(view)));
        views.map(ToString::to_string).collect::<Vec<_>>().join(" ")
    });
    if before != after && !old.is_empty() && !new.is_empty() {
        fields.push(Field::new("(shown to)", Some(before), Some(after)));
    }
    fields
}

fn compare_fields(old: &Value, new: &Value) -> Vec<Field> {
    let [old, new] = [old, new].map(|definition| {
        let mut leaves = BTreeMap::new();
        flatten(definition, &mut Vec::new(), &mut leaves);
        leaves
    });
    side_by_side(&old, &new)
        .filter(|(path, before, after)| before != after && **path != ["name"])
        .map(|(path, before, after)| {
            // Text is shown bare, unless that would make `"1"` and `1` look alike.
            let is_text = before.into_iter().chain(after).all(|value| value.is_string());
            let show =
                |value: &&Value| value.as_str().filter(|_| is_text).map_or_else(|| value.to_string(), Into::into);
            Field::new(&path.join("."), before.map(show), after.map(show))
        })
        .collect()
}

/// Gathers the values that are shown whole: scalars, empty containers and lists of scalars.
fn flatten<'a>(value: &'a Value, path: &mut Vec<String>, leaves: &mut BTreeMap<Vec<String>, &'a Value>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(key, member)| (key.clone(), member)).collect(),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().enumerate().map(|(index, item)| (format!("[{index}]"), item)).collect()
        }
        _ => Vec::new(),
    };
    if children.is_empty() && !path.is_empty() {
        leaves.insert(path.clone(), value);
    }
    for (key, child) in children {
        path.push(key);
        flatten(child, path, leaves);
        path.pop();
    }
}
