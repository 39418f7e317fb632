//! What a server's own package says of it, for the MCP Registry.

use sealcask_manifests::{About, LockedPlatform, Purl, Spec};
use sealcask_tree::{Node, Tree};
use serde_json::Value;

const MAX_BYTES: u64 = 1 << 20;

/// The spec's word, and the package's where the spec is silent. A description alone is not taken from a package.
pub fn describe(spec: &Spec, server: &Purl, locked: &LockedPlatform, tree: &Tree) -> About {
    let (mut about, (name, description)) = (spec.about(), read(server, locked, tree).unwrap_or_default());
    about.registry_name = about.registry_name.or(name.filter(|name| About::is_registry_name(name)));
    if !about.is_empty() {
        about.description = about.description.or_else(|| About::sentence(&description?));
    }
    about
}

fn read(server: &Purl, locked: &LockedPlatform, tree: &Tree) -> Option<(Option<String>, Option<String>)> {
    let folder = &locked.packages.iter().find(|package| package.purl == *server)?.path;
    let text = |node: &Node| Some(String::from_utf8_lossy(&node.content()?.head(MAX_BYTES).ok()?).into_owned());
    if server.ecosystem == "npm" {
        let metadata: Value = serde_json::from_str(&text(tree.resolve(&format!("{folder}/package.json"))?.1)?).ok()?;
        return Some(["mcpName", "description"].map(|key| metadata[key].as_str().map(str::to_owned)).into());
    }
    let files = tree.below(folder.as_str()).filter(|(path, _)| path.as_str().ends_with(".dist-info/METADATA"));
    let is_own =
        |node: &&Node| node.content().and_then(crate::python::identify).is_some_and(|(purl, _)| purl == *server);
    let metadata = text(files.map(|(_, node)| node).find(is_own)?)?;
    // A Python package states its name anywhere in its README, as a rule in a comment.
    let name = metadata.split_once("mcp-name:").and_then(|(_, rest)| rest.split_whitespace().next());
    let summary = metadata.lines().find_map(|line| line.strip_prefix("Summary:"));
    Some((name.map(|name| name.trim_end_matches("-->").to_owned()), summary.map(str::to_owned)))
}
