//! Under 2026-07-28 headers repeat parts of the body. A proxy may have gone by them, so they must agree with it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::HeaderMap;
use sealcask_guard::wire::{Object, protocol, to_value};
use serde_json::Value;

pub(crate) const REVISION: &str = "mcp-protocol-version";

/// For each tool, the headers that its schema asks for, each with the path to its argument.
pub(crate) struct Mirrored(BTreeMap<String, Vec<(String, Vec<String>)>>);

impl Mirrored {
    pub(crate) fn of(tools: &[Value]) -> Self {
        let of_tool = |tool: &Value| Some((tool["name"].as_str()?.to_owned(), annotated(&tool["inputSchema"], &[])));
        Self(tools.iter().filter_map(of_tool).collect())
    }

    /// The error is the name of a header that is missing, or that says something else than the body.
    pub(crate) fn check(&self, headers: &HeaderMap, method: &str, params: &Object<'_>) -> Result<(), String> {
        let agree = |name: &str, json: Option<&str>, may_be_encoded: bool| {
            let mut values = headers.get_all(name).iter().map(|value| value.to_str().ok());
            let is_right = match (json.and_then(to_value), values.next(), values.next()) {
                (None, None, _) => true,
                (Some(body), Some(Some(header)), None) if may_be_encoded => {
                    decoded(header).is_some_and(|text| says(&text, &body))
                }
                (Some(body), Some(Some(header)), None) => body == header,
                // A header has no spelling for these.
                (Some(Value::Array(_) | Value::Object(_)), None, _) => true,
                _ => false,
            };
            if is_right { Ok(()) } else { Err(name.to_owned()) }
        };
        agree(REVISION, params.object("_meta").get(protocol::META_REVISION), false)?;
        agree("mcp-method", Some(&Value::from(method).to_string()), false)?;
        match method {
            protocol::CALL_TOOL | protocol::GET_PROMPT => agree("mcp-name", params.present("name"), true)?,
            protocol::READ_RESOURCE => agree("mcp-name", params.present("uri"), true)?,
            _ => {}
        }
        let wanted =
            params.string("name").filter(|_| method == protocol::CALL_TOOL).and_then(|tool| self.0.get(&*tool));
        wanted.into_iter().flatten().try_for_each(|(header, path)| {
            let argument =
                path.iter().fold(params.present("arguments"), |holder, key| Object::parse(holder?)?.present(key));
            agree(header, argument, true)
        })
    }
}

fn annotated(schema: &Value, path: &[String]) -> Vec<(String, Vec<String>)> {
    let own = schema["x-mcp-header"]
        .as_str()
        .filter(|_| !path.is_empty())
        .map(|name| (format!("mcp-param-{name}"), path.to_vec()));
    let properties = schema["properties"].as_object().into_iter().flatten();
    own.into_iter()
        .chain(properties.flat_map(|(key, inner)| annotated(inner, &[path, std::slice::from_ref(key)].concat())))
        .collect()
}

fn decoded(header: &str) -> Option<String> {
    match header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(header.to_owned()),
    }
}

fn says(text: &str, value: &Value) -> bool {
    match value {
        Value::Number(number) => text.parse().ok() == number.as_f64(),
        Value::Bool(truth) => text.parse() == Ok(*truth),
        other => other == text,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_annotated_argument_must_be_in_its_header_and_no_other_may() {
        let (text, number) = (json!({"x-mcp-header": "Region"}), json!({"properties": {"n": {"x-mcp-header": "N"}}}));
        let mirrored =
            Mirrored::of(&[json!({"name": "t", "inputSchema": {"properties": {"region": text, "deep": number}}})]);
        let check = |arguments: Value, more: &[(&'static str, &'static str)]| {
            let headers = [(REVISION, "r"), ("mcp-method", "tools/call"), ("mcp-name", "=?base64?dA==?=")];
            let headers =
                headers.iter().chain(more).map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let params =
                json!({"name": "t", "arguments": arguments, "_meta": {protocol::META_REVISION: "r"}}).to_string();
            mirrored.check(&headers.collect(), "tools/call", &Object::parse(&params).unwrap()).err()
        };
        let [region, n] = ["mcp-param-region", "mcp-param-n"];
        assert_eq!(check(json!({"region": "é", "deep": {"n": 42}}), &[(region, "=?base64?w6k=?="), (n, "42.0")]), None);
        assert_eq!(check(json!({"region": null}), &[]), None);
        assert_eq!(check(json!({"region": "a"}), &[]).unwrap(), "mcp-param-Region");
        assert_eq!(check(json!({}), &[(region, "a")]).unwrap(), "mcp-param-Region");
        assert_eq!(check(json!({"region": "a"}), &[(region, "a"), (region, "b")]).unwrap(), "mcp-param-Region");
        assert_eq!(check(json!({"deep": {"n": 1}}), &[(n, "2")]).unwrap(), "mcp-param-N");
    }
}
