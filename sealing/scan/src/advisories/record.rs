//! As much of an advisory as tells which packages it is about. Whether a version is hit is osv-scanner's to say.

use derive_more::Display;
use jiff::Timestamp;
use sealcask_manifests::{Error, Purl, Result, text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) const MAX_BYTES: u64 = 16 << 20;
/// Embedded malicious code.
const MALWARE: &str = "CWE-506";

/// OSV has none for conda, and knows Debian's packages by the names of their sources, which a bundle lacks.
#[derive(Display, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Ecosystem {
    #[display("npm")]
    Npm,
    #[display("PyPI")]
    Pypi,
}

impl Ecosystem {
    pub(super) const ALL: [Self; 2] = [Self::Npm, Self::Pypi];

    pub(crate) fn of(package: &Purl) -> Option<Self> {
        Self::named(&package.ecosystem)
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "npm" => Some(Self::Npm),
            "pypi" | "PyPI" => Some(Self::Pypi),
            _ => None,
        }
    }

    /// One spelling for each package, which for Python is that of PEP 503.
    pub(super) fn spelling(self, name: &str) -> String {
        match self {
            Self::Npm => name.to_owned(),
            Self::Pypi => {
                Vec::from_iter(name.split(['-', '_', '.']).filter(|word| !word.is_empty())).join("-").to_lowercase()
            }
        }
    }

    pub(super) fn key(self, name: &str) -> String {
        format!("{self}:{}", self.spelling(name))
    }
}

#[derive(Deserialize)]
pub(super) struct Head {
    id: Option<String>,
    modified: Option<String>,
    affected: Option<Vec<Affected>>,
}

#[derive(Deserialize)]
struct Affected {
    package: Option<Package>,
}

#[derive(Deserialize)]
struct Package {
    ecosystem: String,
    name: String,
}

impl Head {
    /// One that is dated oddly only fails to show that the database is fresh.
    pub(super) fn modified(&self) -> Timestamp {
        self.modified.as_ref().and_then(|time| time.parse().ok()).unwrap_or_default()
    }

    pub(super) fn packages(&self) -> impl Iterator<Item = (Ecosystem, String)> {
        let packages =
            self.affected.iter().flatten().filter(|_| self.id.is_some()).filter_map(|it| it.package.as_ref());
        packages.filter_map(|Package { ecosystem, name }| Ecosystem::named(ecosystem).map(|it| (it, it.key(name))))
    }
}

pub(super) fn is_advisory(file: &str) -> bool {
    [".json", ".yaml"].iter().any(|ending| file.ends_with(ending))
        && !file.split('/').any(|name| name.starts_with('.') && name != ".")
}

pub(super) fn parse<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T> {
    let text = text::decode(bytes)?.text;
    match file.ends_with(".yaml") {
        true => serde_yaml::from_str(&text).map_err(Error::malformed),
        false => serde_json::from_str(&text).map_err(Error::malformed),
    }
}

pub(super) fn is_malicious(advisory: &Value) -> bool {
    let listed =
        |list: &Value, is_it: &dyn Fn(&Value) -> bool| list.as_array().is_some_and(|all| all.iter().any(is_it));
    let is_report = |id: &Value| id.as_str().is_some_and(|id| id.starts_with("MAL-"));
    is_report(&advisory["id"])
        || listed(&advisory["aliases"], &is_report)
        || listed(&advisory["database_specific"]["cwe_ids"], &|id| id == MALWARE)
}
