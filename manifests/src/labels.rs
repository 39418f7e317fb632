//! The labels by which the MCP Registry and Docker's catalog know an image. They are part of a bundle's digest, so
//! one manifest must give the same labels in every release.

use serde_json::{Map, Value, json};

use crate::about::VALUE;
use crate::{About, Name, Need, NeedKind};

pub const REGISTRY_NAME: &str = "io.modelcontextprotocol.server.name";
pub const DOCKER_METADATA: &str = "io.docker.server.metadata";

/// A bundle that says nothing of itself has none.
pub fn of(name: &Name, about: &About) -> Vec<(&'static str, String)> {
    let labels = [
        (REGISTRY_NAME, about.registry_name.clone()),
        (DOCKER_METADATA, (!about.is_empty()).then(|| docker_metadata(name, about).to_string())),
    ];
    labels.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// Docker's gateway fills in `{{SERVER.KEY}}` from what the user configures.
fn docker_metadata(name: &Name, about: &About) -> Value {
    let name = name.as_str().replace('.', "-");
    let (secrets, settings): (Vec<&Need>, Vec<&Need>) = about.needs.iter().partition(|it| it.kind == NeedKind::Secret);
    let reference = |need: &Need| format!("{{{{{name}.{}}}}}", need.name);
    let secret_variables = secrets.iter().flat_map(|need| need.variables().into_keys());
    let variables = settings.iter().flat_map(|need| {
        let filled = move |(variable, text): (_, String)| json!({"name": variable, "value": text.replace(VALUE, &reference(need))});
        need.variables().into_iter().map(filled)
    });
    let volume =
        |need: &&Need| format!("{0}:{0}{1}", reference(need), if need.kind == NeedKind::Read { ":ro" } else { "" });
    let property = |need: &&Need| (need.name.to_string(), json!({"description": need.description, "type": "string"}));
    let mut properties = Map::from_iter(settings.iter().map(property));
    properties.sort_keys();
    // Keys are in the order of the alphabet, which every kind of map keeps.
    json!({
        "command": Vec::from_iter(settings.iter().flat_map(|need| need.arguments(&[reference(need)])).map(|(word, _)| word)),
        "config": [{
            "name": name,
            "properties": properties,
            "required": Vec::from_iter(settings.iter().filter(|need| !need.optional).map(|need| &need.name)),
            "type": "object",
        }],
        "description": about.description.as_deref().unwrap_or(&name),
        "env": Vec::from_iter(variables),
        "name": name,
        "secrets": Vec::from_iter(secret_variables.map(|it| json!({"env": it, "name": format!("{name}.{it}")}))),
        "type": "server",
        "volumes": Vec::from_iter(settings.iter().filter(|need| need.is_folder()).map(volume)),
    })
}
