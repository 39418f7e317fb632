//! Which client a config is for, going by where it is.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use sealcask_places::client_configs::{CLIENTS, Client, Dialect, ends_in};

/// The folders that configs are looked for in. All are absolute.
#[derive(Clone, Debug)]
pub struct Folders {
    pub home: PathBuf,
    /// Some of them move a client's files.
    pub variables: BTreeMap<String, String>,
    pub current: PathBuf,
}

/// What a config's path says about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The project, if the config is at a client's project-relative path. Such a config is shared.
    pub project: Option<PathBuf>,
    pub dialect: Dialect,
    /// Whether it is where a client looks, and so may hold other settings and no server.
    pub is_known: bool,
}

impl Folders {
    /// Every pattern by which a client would look, for this user and for the project in the current folder.
    pub fn candidates(&self) -> Vec<PathBuf> {
        let of_project = CLIENTS.iter().flat_map(|client| client.project).map(|relative| self.current.join(relative));
        CLIENTS.iter().flat_map(|client| self.user_paths(client)).chain(of_project).collect()
    }

    /// `path` is absolute, with links left unresolved: a client goes by where the link is.
    pub fn locate(&self, path: &Path) -> Location {
        let is_users = |client: &&Client| self.user_paths(client).iter().any(|pattern| ends_in(path, pattern));
        if let Some(client) = CLIENTS.iter().find(is_users) {
            return Location { project: None, dialect: client.dialect, is_known: true };
        }
        let in_project = CLIENTS.iter().find_map(|client| {
            let relative = client.project.iter().map(Path::new).rfind(|relative| ends_in(path, relative))?;
            let project = path.ancestors().nth(relative.components().count())?;
            Some(Location { project: Some(project.to_owned()), dialect: client.dialect, is_known: true })
        });
        in_project.unwrap_or(Location { project: None, dialect: Dialect::Braces, is_known: false })
    }

    pub fn user_paths(&self, client: &Client) -> Vec<PathBuf> {
        client.user_paths(&self.home, &|name| self.variables.get(name).map(OsString::from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_relative_path_is_a_users_at_home_and_shared_elsewhere() {
        let folders = Folders {
            home: "/h".into(),
            variables: [("XDG_CONFIG_HOME".into(), "/x".into())].into(),
            current: "/p".into(),
        };
        let project = |path: &str| folders.locate(Path::new(path)).project;
        assert_eq!(project("/h/.cursor/mcp.json"), None);
        assert_eq!(project("/h/code/.cursor/mcp.json"), Some("/h/code".into()));
        assert_eq!(project("/p/.mcp.json"), Some("/p".into()));
        assert_eq!(project("/p/other.json"), None);
        assert!(folders.candidates().contains(&"/x/zed/settings.json".into()));
    }
}
