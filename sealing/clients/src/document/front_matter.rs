//! The YAML at the head of an agent's Markdown file, as the JSON that its servers would be in a config.

use sealcask_manifests::Error;
use serde_json::{Map, Value, json};

use super::Unparsable;

const KEYS: [&str; 3] = ["mcpServers", "mcp-servers", "mcp_servers"];
const MAX_BYTES: usize = 64 << 10;

/// Agents' heads are often not quite YAML, so one that names no servers is not parsed.
pub(crate) fn servers_as_json(text: &str) -> Result<String, Unparsable> {
    let mut lines = text.lines();
    let has_head = lines.next().is_some_and(|first| first.trim_end() == "---");
    let head: Vec<&str> = lines.take_while(|line| has_head && line.trim_end() != "---").collect();
    let Some(start) =
        head.iter().position(|line| KEYS.iter().any(|key| line.trim_start_matches(['"', '\'']).starts_with(key)))
    else {
        return Ok("{}".to_owned());
    };
    let length = head[start + 1..].iter().take_while(|line| !line.starts_with(char::is_alphabetic)).count();
    let yaml = Some(head[start..=start + length].join("\n")).filter(|yaml| yaml.len() <= MAX_BYTES);
    let parsed = yaml.and_then(|yaml| serde_yaml::from_str::<Map<String, Value>>(&yaml).ok());
    let malformed = || {
        let error = Error::malformed("the servers in the front matter are not YAML of at most 64 KiB");
        Unparsable { line: start + 2, error: error.help("correct them and run the command again") }
    };
    let servers = match parsed.ok_or_else(malformed)?.into_iter().next().map(|(_, servers)| servers) {
        // A plain name refers to a server of another config.
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_object).flat_map(Map::clone).collect(),
        other => other.unwrap_or_default(),
    };
    Ok("\n".repeat(start + 1) + &json!({ "mcpServers": servers }).to_string())
}
