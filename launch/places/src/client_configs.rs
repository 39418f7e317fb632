//! Where MCP clients keep the settings that make them start programs. A `*` stands for any one name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Which placeholders a client expands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Literal,
    /// `${NAME}` and `${NAME:-default}`.
    Variables,
    /// Those, and `$NAME`.
    Shell,
    /// `${NAME}`, `${NAME:-default}`, `${env:NAME}`, `${input:id}`, `${workspaceFolder}` and `${userHome}`.
    Braces,
    /// `{env:NAME}` and `{file:PATH}`.
    BareBraces,
}

pub struct Client {
    pub name: &'static str,
    /// Below the user's home. The first is where an entry is added.
    user: &'static [&'static str],
    /// Below a project's folder.
    pub project: &'static [&'static str],
    /// A variable, and the start of the user's paths that it takes the place of.
    moved: &'static [(&'static str, &'static str)],
    pub dialect: Dialect,
    /// The key of its table of servers.
    pub table: &'static str,
}

const USUAL: Client =
    Client { name: "", user: &[], project: &[], moved: &[], dialect: Dialect::Braces, table: "mcpServers" };

#[rustfmt::skip]
pub const CLIENTS: &[Client] = &[
    Client {
        name: "claude-desktop",
        user: &[".config/Claude/claude_desktop_config.json", ".config/claude/claude_desktop_config.json"],
        dialect: Dialect::Literal, ..USUAL
    },
    Client {
        name: "claude-code",
        user: &[
            ".claude.json", ".claude/settings.json", ".claude/agents/*.md", ".claude/plugins/cache/*/*/*/.mcp.json",
            ".claude/plugins/cache/*/*/*/.claude-plugin/plugin.json", ".claude/plugins/cache/*/*/*/agents/*.md",
        ],
        project: &[".mcp.json", ".claude/settings.json", ".claude/agents/*.md"],
        moved: &[("CLAUDE_CONFIG_DIR", ".claude/"), ("CLAUDE_CONFIG_DIR", "")],
        dialect: Dialect::Variables, ..USUAL
    },
    Client { name: "cursor", user: &[".cursor/mcp.json"], project: &[".cursor/mcp.json"], ..USUAL },
    Client {
        name: "vscode",
        user: &[".config/Code/User/mcp.json", ".config/Code/User/profiles/*/mcp.json", ".vscode-server/data/User/mcp.json"],
        project: &[".vscode/mcp.json"], table: "servers", ..USUAL
    },
    Client {
        name: "vscode-insiders",
        user: &[
            ".config/Code - Insiders/User/mcp.json", ".config/Code - Insiders/User/profiles/*/mcp.json",
            ".vscode-server-insiders/data/User/mcp.json",
        ],
        table: "servers", ..USUAL
    },
    Client {
        name: "codex", user: &[".codex/config.toml"], project: &[".codex/config.toml"],
        moved: &[("CODEX_HOME", ".codex/")], dialect: Dialect::Literal, table: "mcp_servers",
    },
    Client {
        name: "gemini",
        user: &[".gemini/settings.json", ".gemini/extensions/*/gemini-extension.json", ".gemini/agents/*.md"],
        project: &[".gemini/settings.json", ".gemini/agents/*.md"],
        moved: &[("GEMINI_CLI_HOME", "")], dialect: Dialect::Shell, ..USUAL
    },
    Client { name: "windsurf", user: &[".codeium/windsurf/mcp_config.json", ".config/devin/mcp_config.json"], ..USUAL },
    Client {
        name: "zed", user: &[".config/zed/settings.json"], project: &[".zed/settings.json"],
        dialect: Dialect::Literal, table: "context_servers", ..USUAL
    },
    Client {
        name: "opencode",
        user: &[".config/opencode/opencode.json", ".config/opencode/opencode.jsonc", ".config/opencode/config.json"],
        project: &["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"],
        moved: &[("OPENCODE_CONFIG_DIR", ".config/opencode/"), ("OPENCODE_CONFIG", ".config/opencode/opencode.json")],
        dialect: Dialect::BareBraces, table: "mcp",
    },
    Client {
        name: "copilot", user: &[".copilot/mcp-config.json"], project: &[".github/mcp.json"],
        moved: &[("COPILOT_HOME", ".copilot/")], dialect: Dialect::Shell, ..USUAL
    },
    Client {
        name: "kiro", user: &[".kiro/settings/mcp.json", ".kiro/agents/*.json"],
        project: &[".kiro/settings/mcp.json", ".kiro/agents/*.json"], dialect: Dialect::Variables, ..USUAL
    },
    Client {
        name: "cline",
        user: &[
            ".cline/data/settings/cline_mcp_settings.json",
            ".config/*/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
            ".vscode-server/data/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        ],
        moved: &[("CLINE_DIR", ".cline/")], ..USUAL
    },
    Client { name: "junie", user: &[".junie/mcp/mcp.json"], project: &[".junie/mcp/mcp.json"], dialect: Dialect::Literal, ..USUAL },
];

impl Client {
    /// For each of the user's files: where a variable has moved it, and then where it is without one.
    pub fn user_paths(&self, home: &Path, variable: &dyn Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
        let set = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let places = |relative: &'static str| {
            let mut seen = Vec::new();
            let moves = self.moved.iter().chain(&[("XDG_CONFIG_HOME", ".config/")]).filter(move |(name, start)| {
                let applies = relative.starts_with(start) && !seen.contains(name);
                seen.extend(applies.then_some(*name));
                applies
            });
            let moved = moves.filter_map(move |(name, start)| {
                Some(set(name)?.join(&relative[start.len()..]).components().collect())
            });
            moved.chain([home.join(relative)])
        };
        self.user.iter().copied().flat_map(places).collect()
    }
}

/// Whether `path` ends in what `pattern` stands for.
pub fn ends_in(path: &Path, pattern: &Path) -> bool {
    let is_alike = |(part, wanted): (&std::ffi::OsStr, &std::ffi::OsStr)| match wanted.as_encoded_bytes() {
        [b'*', ending @ ..] => part.as_encoded_bytes().ends_with(ending),
        _ => part == wanted,
    };
    path.iter().count() >= pattern.iter().count() && path.iter().rev().zip(pattern.iter().rev()).all(is_alike)
}

/// Each file that is there, in order.
pub fn find(pattern: &Path) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::new()];
    for part in pattern {
        let below = |folder: PathBuf| match part.as_encoded_bytes().first() {
            Some(b'*') => crate::list_folder(&folder).unwrap_or_default(),
            _ => vec![folder.join(part)],
        };
        found =
            found.into_iter().flat_map(below).filter(|path| ends_in(path, part.as_ref()) && path.exists()).collect();
    }
    found.sort();
    found
}
