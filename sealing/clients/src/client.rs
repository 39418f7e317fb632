//! The clients, and where each keeps its configs.

use std::path::{Path, PathBuf};

use crate::placeholder::Dialect;

struct Client {
    /// Below the user's home, where `.config/` stands for the XDG config folder.
    user: &'static [&'static str],
    /// Below a project's folder.
    project: Option<&'static str>,
    dialect: Dialect,
}

const CLIENTS: [Client; 8] = [
    Client {
        user: &[".config/Claude/claude_desktop_config.json", ".config/claude/claude_desktop_config.json"],
        project: None,
        dialect: Dialect::Literal,
    },
    Client { user: &[".claude.json"], project: Some(".mcp.json"), dialect: Dialect::Braces },
    Client { user: &[".cursor/mcp.json"], project: Some(".cursor/mcp.json"), dialect: Dialect::Braces },
    Client { user: &[".config/Code/User/mcp.json"], project: Some(".vscode/mcp.json"), dialect: Dialect::Braces },
    Client { user: &[".codex/config.toml"], project: Some(".codex/config.toml"), dialect: Dialect::Literal },
    Client { user: &[".gemini/settings.json"], project: Some(".gemini/settings.json"), dialect: Dialect::Shell },
    Client {
        user: &[".codeium/windsurf/mcp_config.json", ".config/devin/mcp_config.json"],
        project: None,
        dialect: Dialect::Braces,
    },
    Client { user: &[".config/zed/settings.json"], project: Some(".zed/settings.json"), dialect: Dialect::Literal },
];

/// The folders that configs are looked for in. All are absolute.
#[derive(Clone, Debug)]
pub struct Folders {
    pub home: PathBuf,
    /// `XDG_CONFIG_HOME`, if it is set.
    pub xdg_config: Option<PathBuf>,
    pub current: PathBuf,
}

/// What a config's path says about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The project, if the config is at a client's project-relative path. Such a config is shared.
    pub project: Option<PathBuf>,
    pub dialect: Dialect,
}

impl Folders {
    /// Every path at which a client would look, for this user and for the project in the current folder.
    pub fn candidates(&self) -> Vec<PathBuf> {
        let of_project = CLIENTS.iter().filter_map(|client| Some(self.current.join(client.project?)));
        CLIENTS.iter().flat_map(|client| self.user_paths(client)).chain(of_project).collect()
    }

    /// `path` is absolute, with links left unresolved: a client goes by where the link is.
    pub fn locate(&self, path: &Path) -> Location {
        if let Some(client) = CLIENTS.iter().find(|client| self.user_paths(client).iter().any(|user| user == path)) {
            return Location { project: None, dialect: client.dialect };
        }
        let in_project = CLIENTS.iter().find_map(|client| {
            let relative = Path::new(client.project.filter(|relative| path.ends_with(relative))?);
            let project = path.ancestors().nth(relative.components().count())?;
            Some(Location { project: Some(project.to_owned()), dialect: client.dialect })
        });
        in_project.unwrap_or(Location { project: None, dialect: Dialect::Braces })
    }

    fn user_paths(&self, client: &Client) -> Vec<PathBuf> {
        let moved = |relative: &str| Some(self.xdg_config.as_ref()?.join(relative.strip_prefix(".config/")?));
        client.user.iter().flat_map(|relative| moved(relative).into_iter().chain([self.home.join(relative)])).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_relative_path_is_a_users_at_home_and_shared_elsewhere() {
        let folders = Folders { home: "/h".into(), xdg_config: Some("/x".into()), current: "/p".into() };
        let project = |path: &str| folders.locate(Path::new(path)).project;
        assert_eq!(project("/h/.cursor/mcp.json"), None);
        assert_eq!(project("/h/code/.cursor/mcp.json"), Some("/h/code".into()));
        assert_eq!(project("/p/.mcp.json"), Some("/p".into()));
        assert_eq!(project("/p/other.json"), None);
        assert!(folders.candidates().contains(&"/x/zed/settings.json".into()));
    }
}
