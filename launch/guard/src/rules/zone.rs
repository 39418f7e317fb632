//! A server is sealed in UTC and runs in the host's time zone, whose name it may put in its definitions.

use serde_json::Value;

/// `definition` with UTC for each mention of `zone`. Both sides of a comparison need it: the zone may be an example.
pub(super) fn in_utc(definition: &Value, zone: &str) -> Value {
    with_texts(definition, &|text| text.replace(zone, "UTC").replace("Etc/UTC", "UTC"))
}

/// A pinned definition as its server would show it in `zone`. UTC may be meant as such, unless it is called local.
pub fn in_zone(definition: &Value, zone: &str) -> Value {
    let local = format!("'{zone}' as local");
    with_texts(definition, &|text| text.replace("'Etc/UTC' as local", &local).replace("'UTC' as local", &local))
}

pub(super) fn with_texts(value: &Value, change: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(values) => values.iter().map(|value| with_texts(value, change)).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| (key.clone(), with_texts(value, change))).collect(),
        other => other.clone(),
    }
}
