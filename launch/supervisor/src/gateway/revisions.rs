//! Putting a member's tools, prompts, resources and results in the terms of the client's revision. Revisions are dates, and sort as text.

use sealcask_guard::wire::{Object, elements, protocol, write};
use serde_json::{Value, json};

const AUDIO_SINCE: &str = "2025-03-26";
const LINKS_SINCE: &str = "2025-06-18";

/// Why no client of the gateway could use `tool`. One that a client cannot read would fail its whole list.
pub(super) fn obstacle(tool: &Value) -> Option<&'static str> {
    if tool["execution"]["taskSupport"] == "required" {
        Some("it runs only as a task, and the gateway passes on no tasks")
    } else if !tool["inputSchema"].is_null() && !describes_an_object(&tool["inputSchema"], true) {
        Some("its input schema does not describe an object")
    } else {
        None
    }
}

/// A tool with no [`obstacle`]. Its member's guard still applies an output schema that is left out here.
pub(super) fn tool(mut tool: Value, revision: &str) -> Value {
    let is_old = revision < protocol::STATELESS_REVISION;
    let keeps_output =
        tool["outputSchema"].is_object() && (!is_old || describes_an_object(&tool["outputSchema"], false));
    tool["inputSchema"]["type"] = json!("object");
    let Some(fields) = tool.as_object_mut() else { return tool };
    fields.retain(|key, value| !value.is_null() && key != "execution" && (key != "outputSchema" || keeps_output));
    let schemas = fields.iter_mut().filter(|(key, _)| is_old && matches!(key.as_str(), "inputSchema" | "outputSchema"));
    let properties = schemas.filter_map(|(_, schema)| schema.get_mut("properties")?.as_object_mut()).flatten();
    for (_, property) in properties.filter(|(_, property)| property.is_boolean()) {
        *property = if *property == true { json!({}) } else { json!({"not": {}}) };
    }
    tool
}

/// The JSON of a finished call's result, if the member's own will not do.
pub(super) fn result(result: &Object<'_>, revision: &str) -> Option<String> {
    if revision >= protocol::STATELESS_REVISION {
        return result
            .get("resultType")
            .is_none()
            .then(|| result.clone().with("resultType", "\"complete\"").to_string());
    }
    let structured = result.get("structuredContent");
    let wrapped = structured.filter(|json| !json.starts_with('{')).map(|json| format!(r#"{{"result":{json}}}"#));
    let content = result.get("content").unwrap_or("[]");
    let is_only_structured = structured.is_some() && content.trim_matches(['[', ']', ' ']).is_empty();
    let content = if is_only_structured && (wrapped.is_some() || revision < LINKS_SINCE) {
        Some(json!([{"type": "text", "text": structured}]).to_string())
    } else {
        (revision < LINKS_SINCE)
            .then(|| each_edited(result, "content", |it| block(&it.to_string(), revision)))
            .flatten()
    };
    (wrapped.is_some() || content.is_some()).then(|| {
        result
            .clone()
            .with_any("structuredContent", wrapped.as_deref())
            .with_any("content", content.as_deref())
            .to_string()
    })
}

pub(super) fn prompt(result: &Object<'_>, revision: &str) -> String {
    let messages = each_edited(result, "messages", |message| {
        Some(message.clone().with("content", &block(message.get("content")?, revision)?).to_string())
    });
    let complete = (revision >= protocol::STATELESS_REVISION).then_some("\"complete\"");
    result.clone().with_any("messages", messages.as_deref()).with_any("resultType", complete).to_string()
}

/// `prefix` goes before each address, as it did in the request.
pub(super) fn resource(result: &Object<'_>, prefix: &str, revision: &str) -> String {
    let contents = each_edited(result, "contents", |content| {
        let uri = content.string("uri").filter(|_| !prefix.is_empty())?;
        Some(content.clone().with("uri", &json!(format!("{prefix}{uri}")).to_string()).to_string())
    });
    let result = result.clone().with_any("contents", contents.as_deref());
    if revision < protocol::STATELESS_REVISION {
        return result.to_string();
    }
    // A copy from a cache would pass no route.
    result.with("resultType", "\"complete\"").with("ttlMs", "0").with("cacheScope", "\"private\"").to_string()
}

/// The JSON of the list under `key`, if `edit` changes any of it.
fn each_edited(holder: &Object<'_>, key: &str, edit: impl Fn(&Object<'_>) -> Option<String>) -> Option<String> {
    let items = elements(holder.get(key)?)?;
    let edited = Vec::from_iter(
        items.iter().map(|json| Object::parse(json).and_then(|it| edit(&it)).unwrap_or_else(|| (*json).into())),
    );
    (edited != items).then(|| write::array(&edited))
}

/// A block of content, if that revision does not know its kind.
fn block(json: &str, revision: &str) -> Option<String> {
    let block = Object::parse(json)?;
    match &*block.string("type")? {
        "resource_link" if revision < LINKS_SINCE => Some(json!({"type": "text", "text": json}).to_string()),
        "audio" if revision < AUDIO_SINCE => {
            let [kind, data] = ["mimeType", "data"].map(|key| block.string(key));
            let resource = json!({"uri": "sealcask:audio", "mimeType": kind, "blob": data});
            Some(json!({"type": "resource", "resource": resource}).to_string())
        }
        _ => None,
    }
}

/// Whether `schema` has the shape that the revisions before 2026-07-28 demand, but for properties that are booleans.
fn describes_an_object(schema: &Value, may_lack_type: bool) -> bool {
    let is_schema = |it: &Value| it.is_object() || it.is_boolean();
    schema.is_object()
        && schema.get("type").map_or(may_lack_type, |kind| kind == "object")
        && schema.get("properties").is_none_or(|it| it.as_object().is_some_and(|all| all.values().all(is_schema)))
        && schema.get("required").is_none_or(|it| it.as_array().is_some_and(|all| all.iter().all(Value::is_string)))
}
