//! Writing the `server.json` that lists a bundle in the MCP Registry.

use std::collections::BTreeMap;

use sealcask_manifests::about::VALUE;
use sealcask_manifests::{Manifest, Need, NeedKind};
use serde_json::{Value, json};

const SCHEMA: &str = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json";
const MAX_DESCRIPTION: usize = 100;

/// The document, and what in it is only a placeholder. `image` is where the bundle is pushed, less the `oci://`.
pub fn server_json_of(manifest: &Manifest, image: Option<&str>) -> (Value, Vec<&'static str>) {
    let (about, name, version) = (manifest.about(), &manifest.name, &manifest.version);
    let lacking = [
        about
            .registry_name
            .is_none()
            .then_some("`name` is a placeholder: set `registry_name` in the spec, and build again"),
        image.is_none().then_some("`identifier` is a placeholder: push the bundle, and inspect its oci:// reference"),
    ];
    let permissions = &manifest.permissions;
    let passed = permissions.env.iter().chain(&permissions.secrets);
    let mut variables: BTreeMap<_, _> =
        passed.map(|it| (it.clone(), json!({"name": it, "isSecret": permissions.secrets.contains(it)}))).collect();
    let mut arguments = Vec::new();
    for need in &about.needs {
        for (variable, text) in need.variables() {
            variables.insert(variable.clone(), input(need, &text, json!({"name": variable})));
        }
        let mut words = need.args.iter().peekable();
        while let Some(word) = words.next() {
            let is_flag = word.starts_with('-') && !word.contains(VALUE);
            let mut argument = match words.next_if(|next| is_flag && next.contains(VALUE)) {
                Some(text) => input(need, text, json!({"type": "named", "name": word})),
                None => input(need, word, json!({"type": "positional", "valueHint": need.name})),
            };
            argument["isRepeated"] = json!(need.multiple && argument.get("value").is_none());
            arguments.push(argument);
        }
    }
    let description = about.description.clone().unwrap_or_else(|| format!("{name}, sealed with sealcask"));
    let tag = version.replace(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it), "-");
    let document = json!({
        "$schema": SCHEMA,
        "name": about.registry_name.clone().unwrap_or_else(|| format!("com.example/{name}")),
        "description": format!("{description:.MAX_DESCRIPTION$}"),
        "version": version,
        "packages": [{
            "registryType": "oci",
            "identifier": image.map_or_else(|| format!("registry.example.com/{name}:{tag}").to_lowercase(), str::to_owned),
            "transport": {"type": "stdio"},
            "environmentVariables": Vec::from_iter(variables.into_values()),
            "packageArguments": arguments,
        }],
    });
    (document, lacking.into_iter().flatten().collect())
}

/// `place`, with how `text` comes from the user's answer.
fn input(need: &Need, text: &str, mut place: Value) -> Value {
    let mut asked = json!({
        "description": need.description,
        "isRequired": !need.optional,
        "isSecret": need.kind == NeedKind::Secret,
        "format": if need.is_folder() { "filepath" } else { "string" },
    });
    need.default.iter().for_each(|default| asked["default"] = json!(default));
    let keys = match text {
        VALUE => asked,
        _ if text.contains(VALUE) => {
            json!({"value": text.replace(VALUE, &format!("{{{}}}", need.name)), "variables": {need.name.as_str(): asked}})
        }
        _ => json!({"value": text}),
    };
    keys.as_object().into_iter().flatten().for_each(|(key, value)| place[key] = value.clone());
    place
}
