//! Where MCP clients keep the settings that make them start programs.

/// Relative to the user's home. `XDG_CONFIG_HOME` moves those under `.config`.
pub const USER: &[&str] = &[
    ".claude.json",
    ".claude/settings.json",
    ".codeium/windsurf/mcp_config.json",
    ".codex/config.toml",
    ".config/Claude/claude_desktop_config.json",
    ".config/Code/User/mcp.json",
    ".config/claude/claude_desktop_config.json",
    ".config/devin/mcp_config.json",
    ".config/zed/settings.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
];

/// Relative to a project's folder.
pub const PROJECT: &[&str] = &[
    ".claude/settings.json",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".mcp.json",
    ".vscode/mcp.json",
    ".zed/settings.json",
];
