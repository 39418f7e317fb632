//! The folders that belong to sealcask.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use sealcask_manifests::{Error, IoContext, Name, Result};

/// This user's folders. None is made until something is written to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Places {
    /// All that is trusted: the policy, the user's key, approvals, and the digest that each name stands for.
    pub config: PathBuf,
    /// Installed bundles. Everything read from here is checked again.
    pub store: PathBuf,
    /// The servers' homes.
    pub state: PathBuf,
    pub audit: PathBuf,
    /// Downloads. Everything read from here is checked again.
    pub cache: PathBuf,
}

impl Places {
    /// No variable moves it, so that users cannot step around it.
    pub const SYSTEM_POLICY: &str = "/etc/sealcask/policy.toml";

    pub const SYSTEM_POLICIES: &str = "/etc/sealcask/policy.d";

    pub fn from_env() -> Result<Self> {
        Self::from_env_without(&[])
    }

    /// As if the `ignored` variables were not set.
    pub fn from_env_without(ignored: &[String]) -> Result<Self> {
        let variable = |name: &str| std::env::var_os(name).filter(|_| !ignored.iter().any(|other| other == name));
        Self::from_variables(variable, std::env::home_dir())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<OsString>, home: Option<PathBuf>) -> Result<Self> {
        let path_in = |name: &str| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let ours = |name: &str| path_in(name).map(|path| std::path::absolute(&path).cannot("find", &path)).transpose();
        let xdg = |name: &str, default: &str| {
            // The XDG specification has relative paths ignored.
            let folder = path_in(name).filter(|path| path.is_absolute());
            let folder =
                folder.or_else(|| home.as_ref().filter(|home| home.is_absolute()).map(|home| home.join(default)));
            folder.map(|folder| folder.join("sealcask")).ok_or_else(|| {
                Error::other("cannot tell where this user's home is")
                    .help("set HOME or SEALCASK_HOME to an absolute path")
            })
        };
        let mut places = match ours("SEALCASK_HOME")? {
            Some(root) => Self {
                config: root.join("config"),
                store: root.join("store"),
                state: root.join("state"),
                audit: root.join("audit"),
                cache: root.join("cache"),
            },
            None => {
                let state = xdg("XDG_STATE_HOME", ".local/state")?;
                Self {
                    config: xdg("XDG_CONFIG_HOME", ".config")?,
                    store: xdg("XDG_DATA_HOME", ".local/share")?.join("store"),
                    state: state.join("state"),
                    audit: state.join("audit"),
                    cache: xdg("XDG_CACHE_HOME", ".cache")?,
                }
            }
        };
        if let Some(cache) = ours("SEALCASK_CACHE")? {
            places.cache = cache;
        }
        Ok(places)
    }

    pub fn user_policy(&self) -> PathBuf {
        self.config.join("policy.toml")
    }

    /// Where the hashes are kept that vouch for a runtime's files in the download cache.
    pub fn runtime_notes(&self) -> PathBuf {
        self.config.join("runtimes")
    }

    /// Where `sync` keeps the fleet file that is in force.
    pub fn fleet(&self) -> PathBuf {
        self.config.join("fleet.json")
    }

    /// Where `trust refresh` keeps Sigstore's trusted root.
    pub fn trusted_root(&self) -> PathBuf {
        self.config.join("trusted_root.json")
    }

    /// Where `add` keeps the secrets that it asked for.
    pub fn secrets_of(&self, name: &Name) -> PathBuf {
        self.config.join("secrets").join(name.as_str())
    }

    pub fn all(&self) -> [&Path; 5] {
        [&self.config, &self.store, &self.state, &self.audit, &self.cache]
    }
}

/// `path` with this user's home in place of a leading `~`. `None` if it has none, or the user has no home.
pub fn expand_tilde(path: &Path) -> Option<PathBuf> {
    let below = path.strip_prefix("~").ok()?;
    std::env::home_dir().map(|home| home.join(below))
}

/// `path` for a spec, a record or a client's config, which hold only text. A likeness of it would name another place.
pub fn path_as_text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).ok_or_else(|| {
        let named = path.ancestors().find(|part| part.file_name().is_some_and(|name| name.to_str().is_none()));
        Error::other(format!("the name of {} is not UTF-8", named.unwrap_or(path).display()))
            .help("rename it: this path has to be written down as text")
    })
}

/// Keeps the umask from taking this user's own rights to what this process makes. What it denies others stays.
pub fn spare_owner_from_umask() {
    let umask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    rustix::process::umask(umask - Mode::RWXU);
}

/// Makes `folder` and any missing parent, for this user alone.
pub fn ensure_private_folder(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).cannot("make the folder", folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(variables: &[(&str, &str)]) -> Places {
        let lookup = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into());
        Places::from_variables(lookup, Some("/home/u".into())).unwrap()
    }

    #[test]
    fn xdg_variables_count_only_when_absolute() {
        let found = places(&[("XDG_CONFIG_HOME", "/c"), ("XDG_DATA_HOME", "relative"), ("SEALCASK_HOME", "")]);
        assert_eq!(found.config, Path::new("/c/sealcask"));
        assert_eq!(found.store, Path::new("/home/u/.local/share/sealcask/store"));
    }

    #[test]
    fn sealcask_home_replaces_them_all_and_the_cache_moves_alone() {
        assert!(
            places(&[("SEALCASK_HOME", "/s"), ("XDG_CONFIG_HOME", "/c")])
                .all()
                .iter()
                .all(|path| path.starts_with("/s"))
        );
        assert_eq!(places(&[("SEALCASK_HOME", "/s"), ("SEALCASK_CACHE", "/k")]).cache, Path::new("/k"));
    }
}
