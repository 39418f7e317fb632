//! What a server says of itself, and asks of its user.

use std::collections::BTreeMap;

use sealcask_manifests::{About, Need};

use super::side_by_side;
use crate::ChangeKind;
use crate::change::{Action, Change, Field};

pub(super) fn compare(old: &About, new: &About) -> Vec<Change> {
    let [before, after] =
        [old, new].map(|about| BTreeMap::from_iter(about.needs.iter().map(|need| (&need.name, need))));
    let needs = side_by_side(&before, &after).filter(|(_, old, new)| old != new).map(|(name, old, new)| {
        let [before, after] = [old, new].map(|need| need.map(|need| fields_of(need)).unwrap_or_default());
        let fields = side_by_side(&before, &after).filter(|(_, old, new)| old != new);
        let fields = fields.map(|(field, old, new)| Field::new(field, old.cloned(), new.cloned()));
        Change::new(ChangeKind::Needs, Action::between(old, new), "need").named(name).with_fields(fields)
    });
    let is_reordered = before == after && old.needs != new.needs;
    let order = is_reordered.then(|| Change::new(ChangeKind::Needs, Action::Changed, "order of the needs"));
    let texts = [
        ("description", &old.description, &new.description),
        ("registry name", &old.registry_name, &new.registry_name),
    ];
    let texts = texts.into_iter().filter(|(_, old, new)| old != new);
    let texts = texts.map(|(what, old, new)| Change::of_value(ChangeKind::Other, what, old.as_ref(), new.as_ref()));
    needs.chain(order).chain(texts).collect()
}

fn fields_of(need: &Need) -> BTreeMap<String, String> {
    let fields = serde_json::json!(need).as_object().cloned().unwrap_or_default().into_iter();
    let fields = fields.filter(|(key, _)| key != "name");
    fields.map(|(key, value)| (key, value.as_str().map_or_else(|| value.to_string(), str::to_owned))).collect()
}
