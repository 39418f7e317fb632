//! The user's uv settings, as far as they say where packages come from and how new they may be.
//!
//! uv runs in a jail and sees none of the user's files, so they are read here. Only the keys below count:
//! none of them names a program or lets uv build anything.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use sealcask_manifests::{Error, Result};
use serde::Deserialize;
use url::Url;

use crate::address::Login;
use crate::host_settings::{read_toml, variable};

/// One `uv.toml`, one `[tool.uv]` table, or the `UV_*` variables.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct SettingsLayer {
    index: Vec<IndexTable>,
    index_url: Option<String>,
    extra_index_url: Vec<String>,
    find_links: Vec<String>,
    no_index: Option<bool>,
    index_strategy: Option<String>,
    prerelease: Option<String>,
    exclude_newer: Option<toml::Value>,
    exclude_newer_package: BTreeMap<String, toml::Value>,
    http_proxy: Option<String>,
    https_proxy: Option<String>,
    no_proxy: Vec<String>,
    allow_insecure_host: Vec<String>,
    pip: Option<Box<SettingsLayer>>,
    /// What relative paths start from.
    #[serde(skip)]
    folder: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct IndexTable {
    name: Option<String>,
    url: String,
    default: bool,
    explicit: bool,
    format: Option<String>,
    ignore_error_codes: Option<Vec<u16>>,
    exclude_newer: Option<toml::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pyproject {
    tool: PyprojectTools,
}

#[derive(Default, Deserialize)]
struct PyprojectTools {
    uv: Option<SettingsLayer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::python) enum Role {
    /// Searched before the default index.
    Extra,
    Default,
    /// Only for the packages that a project pins to it.
    Explicit,
    /// One list of files, searched before any index.
    FindLinks,
}

#[derive(Clone)]
pub(in crate::python) struct Index {
    pub(in crate::python) name: Option<String>,
    /// It holds no login. A `file:` address is a folder of wheels.
    pub(in crate::python) url: Url,
    pub(in crate::python) login: Option<Login>,
    pub(in crate::python) role: Role,
    pub(in crate::python) is_flat: bool,
    pub(in crate::python) exclude_newer: Option<toml::Value>,
    /// The statuses with which it says that it has no such package, beside 404.
    pub(in crate::python) ignore_error_codes: Option<Vec<u16>>,
}

#[derive(Default)]
pub(in crate::python) struct Settings {
    /// In the order that they are searched.
    pub(in crate::python) indexes: Vec<Index>,
    pub(in crate::python) no_index: bool,
    pub(in crate::python) index_strategy: Option<String>,
    pub(in crate::python) prerelease: Option<String>,
    pub(in crate::python) exclude_newer: Option<toml::Value>,
    pub(in crate::python) exclude_newer_package: BTreeMap<String, toml::Value>,
    pub(in crate::python) proxy: Option<String>,
    pub(in crate::python) no_proxy: Vec<String>,
    pub(in crate::python) insecure_hosts: Vec<String>,
}

impl Settings {
    /// From the variables, then the first of `project_folders` that has settings, then the user's and the system's.
    pub(in crate::python) fn read(project_folders: &[&Path]) -> Result<Self> {
        let mut layers = vec![from_variables()];
        if let Some(file) = variable("UV_CONFIG_FILE") {
            let missing = || Error::other(format!("UV_CONFIG_FILE names {file}, which does not exist"));
            layers.push(from_uv_toml(Path::new(&file))?.ok_or_else(missing)?);
        } else if !is_on("UV_NO_CONFIG") {
            layers.extend(project_folders.iter().find_map(|folder| from_project(folder).transpose()).transpose()?);
            let user =
                variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".config")));
            layers.extend(user.map(|folder| from_uv_toml(&folder.join("uv/uv.toml"))).transpose()?.flatten());
            let system = format!("{}:/etc", variable("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".into()));
            let system =
                system.split(':').find_map(|folder| from_uv_toml(&Path::new(folder).join("uv/uv.toml")).transpose());
            layers.extend(system.transpose()?);
        }
        Self::combine(layers)
    }

    fn combine(layers: Vec<SettingsLayer>) -> Result<Self> {
        let layers: Vec<SettingsLayer> = layers.into_iter().flat_map(SettingsLayer::and_its_pip_table).collect();
        let mut indexes: Vec<Index> = Vec::new();
        for index in layers.iter().flat_map(SettingsLayer::indexes) {
            let index = index?;
            let hides = |earlier: &Index| {
                (earlier.name.is_some() && earlier.name == index.name)
                    || (earlier.role == Role::Default && index.role == Role::Default && index.name.is_none())
            };
            if !indexes.iter().any(hides) {
                let is_overruled =
                    index.role == Role::Default && indexes.iter().any(|earlier| earlier.role == Role::Default);
                indexes.push(Index { role: if is_overruled { Role::Explicit } else { index.role }, ..index });
            }
        }
        indexes.sort_by_key(|index| (index.role != Role::FindLinks, index.role == Role::Default));
        Ok(Self {
            indexes,
            no_index: layers.iter().find_map(|layer| layer.no_index).unwrap_or(false),
            index_strategy: layers.iter().find_map(|layer| layer.index_strategy.clone()),
            prerelease: layers.iter().find_map(|layer| layer.prerelease.clone()),
            exclude_newer: layers.iter().find_map(|layer| layer.exclude_newer.clone()),
            exclude_newer_package: layers.iter().rev().flat_map(|layer| layer.exclude_newer_package.clone()).collect(),
            proxy: layers.iter().find_map(|layer| layer.https_proxy.clone().or_else(|| layer.http_proxy.clone())),
            no_proxy: layers.iter().flat_map(|layer| layer.no_proxy.clone()).collect(),
            insecure_hosts: layers.iter().flat_map(|layer| layer.allow_insecure_host.clone()).collect(),
        })
    }
}

impl SettingsLayer {
    fn and_its_pip_table(mut self) -> impl Iterator<Item = Self> {
        let pip = self.pip.take().map(|pip| Self { folder: self.folder.clone(), ..*pip });
        std::iter::once(self).chain(pip)
    }

    fn indexes(&self) -> impl Iterator<Item = Result<Index>> {
        let tables = self.index.iter().map(|table| {
            let role = match (table.default, table.explicit) {
                (true, _) => Role::Default,
                (false, true) => Role::Explicit,
                (false, false) => Role::Extra,
            };
            let mut index = Index::at(&table.url, role, &self.folder)?;
            index.name.clone_from(&table.name);
            index.is_flat = table.format.as_deref() == Some("flat");
            index.exclude_newer.clone_from(&table.exclude_newer);
            index.ignore_error_codes.clone_from(&table.ignore_error_codes);
            Ok(index)
        });
        let with_role = |role| move |address: &String| Index::at(address, role, &self.folder);
        tables
            .chain(self.extra_index_url.iter().map(with_role(Role::Extra)))
            .chain(self.index_url.iter().map(with_role(Role::Default)))
            .chain(self.find_links.iter().map(with_role(Role::FindLinks)))
    }
}

impl Index {
    pub(in crate::python) fn at(address: &str, role: Role, folder: &Path) -> Result<Self> {
        let url = if address.contains("://") {
            address.parse().ok().filter(|url: &Url| matches!(url.scheme(), "http" | "https" | "file"))
        } else {
            std::path::absolute(folder.join(address)).ok().and_then(|path| Url::from_file_path(path).ok())
        };
        // The text is not quoted: it may hold a password.
        let mut url = url.filter(|_| !address.is_empty()).ok_or_else(|| {
            Error::malformed("an index in the uv settings has no usable address")
                .help("check `url`, `index-url` and `find-links` in uv.toml, and the UV_* variables")
        })?;
        let login = Login::take_from(&mut url);
        Ok(Self {
            name: None,
            url,
            login,
            role,
            is_flat: role == Role::FindLinks,
            exclude_newer: None,
            ignore_error_codes: None,
        })
    }
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| matches!(value.to_ascii_lowercase().as_str(), "1" | "true" | "yes" | "on"))
}

fn from_variables() -> SettingsLayer {
    let list = |name: &str, separators: &[char]| -> Vec<String> {
        let value = variable(name).unwrap_or_default();
        value.split(separators).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    };
    let table = |item: &String, default: bool| {
        let named = item.split_once('=').filter(|(name, _)| !name.contains([':', '/']));
        let (name, url) = named.map_or((None, item.as_str()), |(name, url)| (Some(name.to_owned()), url));
        IndexTable { name, url: url.to_owned(), default, ..IndexTable::default() }
    };
    let extra = list("UV_INDEX", &[' ', '\n']);
    let default = variable("UV_DEFAULT_INDEX");
    SettingsLayer {
        index: extra
            .iter()
            .map(|item| table(item, false))
            .chain(default.iter().map(|item| table(item, true)))
            .collect(),
        index_url: variable("UV_INDEX_URL"),
        extra_index_url: list("UV_EXTRA_INDEX_URL", &[' ', '\n']),
        find_links: list("UV_FIND_LINKS", &[',']),
        no_index: is_on("UV_NO_INDEX").then_some(true),
        index_strategy: variable("UV_INDEX_STRATEGY"),
        prerelease: variable("UV_PRERELEASE"),
        exclude_newer: variable("UV_EXCLUDE_NEWER").map(toml::Value::String),
        allow_insecure_host: list("UV_INSECURE_HOST", &[' ']),
        ..SettingsLayer::default()
    }
}

fn from_project(folder: &Path) -> Result<Option<SettingsLayer>> {
    if let Some(layer) = from_uv_toml(&folder.join("uv.toml"))? {
        return Ok(Some(layer));
    }
    let layer = read_toml::<Pyproject>(&folder.join("pyproject.toml"))?.and_then(|pyproject| pyproject.tool.uv);
    Ok(layer.map(|layer| SettingsLayer { folder: folder.to_owned(), ..layer }))
}

fn from_uv_toml(path: &Path) -> Result<Option<SettingsLayer>> {
    let folder = path.parent().unwrap_or(path).to_owned();
    Ok(read_toml::<SettingsLayer>(path)?.map(|layer| SettingsLayer { folder, ..layer }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearer_settings_win_and_the_default_index_comes_last() {
        let layers = [
            "index-url = 'https://me:p%40ss@near.test/simple'\n[[index]]\nname = 'corp'\nurl = 'https://corp.test'",
            "find-links = ['/wheels']\n[[index]]\nname = 'corp'\nurl = 'https://old.test'\n\
             [pip]\nindex-url = 'https://far.test'\nextra-index-url = ['https://extra.test']",
        ];
        let settings = Settings::combine(layers.map(|text| toml::from_str(text).unwrap()).into()).unwrap();
        let urls: Vec<&str> = settings.indexes.iter().map(|index| index.url.as_str()).collect();
        assert_eq!(urls, ["file:///wheels", "https://corp.test/", "https://extra.test/", "https://near.test/simple"]);
        assert_eq!(settings.indexes[3].login.as_ref().unwrap().password, "p@ss");
    }
}
