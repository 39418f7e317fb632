//! The text of a new entry, in the shape that its client reads.

use sealcask_places::client_configs::Client;
use serde_json::{Value, json};

use crate::document::{Node, Syntax};
use crate::edit::Edit;
use crate::entry::CommandLine;

pub(crate) fn insertion(
    text: &str,
    root: &Node,
    client: &Client,
    name: &str,
    line: &CommandLine,
    env: &[(String, String)],
) -> Edit {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let at = |offset: usize, new: String| Edit { span: offset..offset, text: new.replace('\n', line_end) };
    let CommandLine { command, args } = line;
    let env: Value = env.iter().cloned().collect();
    let (mut entry, env_key) = match client.name {
        "opencode" => {
            (json!({"type": "local", "command": ([std::slice::from_ref(command), args].concat())}), "environment")
        }
        "copilot" => (json!({"type": "local", "command": command, "args": args, "tools": ["*"]}), "env"),
        "vscode" | "vscode-insiders" => (json!({"type": "stdio", "command": command, "args": args}), "env"),
        _ => (json!({"command": command, "args": args}), "env"),
    };
    if env != json!({}) {
        entry[env_key] = env;
    }
    let members = |sign: &str, value: &dyn Fn(&Value) -> String| {
        Vec::from_iter(
            entry.as_object().into_iter().flatten().map(|(key, it)| format!("{}{sign}{}", json!(key), value(it))),
        )
    };
    if client.name == "codex" {
        let keys = members(" = ", &as_toml).into_iter().map(|member| member.replacen('"', "", 2) + "\n");
        let gap = if text.is_empty() {
            ""
        } else if text.ends_with('\n') {
            "\n"
        } else {
            "\n\n"
        };
        return at(text.len(), format!("{gap}[{}.{}]\n{}", client.table, json!(name), String::from_iter(keys)));
    }
    let entry =
        format!("\n    {}: {{\n      {}\n    }}", json!(name), members(": ", &Value::to_string).join(",\n      "));
    let table = format!("\n  {}: {{{entry}\n  }}", json!(client.table));
    match root.members().iter().find(|member| member.key == client.table).map(|member| &member.node) {
        Some(servers) => at(servers.span.start + 1, entry + if servers.members().is_empty() { "\n  " } else { "," }),
        None if root.span.is_empty() => at(text.len(), format!("{{{table}\n}}\n")),
        None => at(root.span.start + 1, table + if root.members().is_empty() { "\n" } else { "," }),
    }
}

fn as_toml(value: &Value) -> String {
    let quoted = |text: &str| Syntax::Toml.quote(text);
    match value {
        Value::Array(values) => format!("[{}]", Vec::from_iter(values.iter().map(as_toml)).join(", ")),
        Value::Object(members) => {
            format!(
                "{{ {} }}",
                Vec::from_iter(members.iter().map(|(key, it)| format!("{} = {}", quoted(key), as_toml(it)))).join(", ")
            )
        }
        other => quoted(other.as_str().unwrap_or_default()),
    }
}
