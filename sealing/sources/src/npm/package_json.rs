//! A package's metadata. A `package.json`, a registry and npm's lockfile all use the same keys, and none is strict.

use std::collections::BTreeMap;

use sealcask_manifests::{Error, Platform, Purl, Result, text};
use sealcask_tree::Content;
use serde_json::{Map, Value};

use super::name::{ECOSYSTEM, unscoped};

pub(super) const MAX_BYTES: u64 = 64 << 20;
pub(super) const DEPENDENCY_KEYS: [&str; 3] = ["peerDependencies", "dependencies", "optionalDependencies"];
const INSTALL_EVENTS: [&str; 3] = ["preinstall", "install", "postinstall"];

#[derive(Clone, Debug, Default)]
pub(super) struct PackageJson(pub(super) Map<String, Value>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Required,
    Optional,
    /// An optional peer: used if something else brings it.
    IfPresent,
}

impl PackageJson {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let malformed = |cause| Error::malformed("it is not a JSON object").with("cause", cause);
        serde_json::from_str(&text::decode(bytes)?.text).map(Self).map_err(malformed)
    }

    pub(super) fn read(content: &Content) -> Result<Self> {
        Self::parse(&content.head(MAX_BYTES)?)
    }

    pub(super) fn get(&self, key: &str) -> &Value {
        self.0.get(key).unwrap_or(&Value::Null)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.get(key).as_str().filter(|text| !text.is_empty())
    }

    /// A key that holds a list of strings, or just one.
    pub(super) fn list(&self, key: &str) -> Vec<&str> {
        let items = self.get(key).as_array().into_iter().flatten();
        items.filter_map(Value::as_str).chain(self.text(key)).collect()
    }

    /// Under an alias, the folder has one name and the package another. The package's counts.
    pub(super) fn purl(&self, unnamed: &str) -> Purl {
        Purl::new(ECOSYSTEM, self.text("name").unwrap_or(unnamed), self.text("version").unwrap_or("0.0.0"))
    }

    /// Those of `keys` that it has, and its dependencies.
    pub(super) fn dependencies_and(&self, keys: &[&str]) -> Map<String, Value> {
        keys.iter()
            .chain(&DEPENDENCY_KEYS)
            .filter_map(|key| Some(((*key).to_owned(), self.0.get(*key)?.clone())))
            .collect()
    }

    /// With its development dependencies among the others.
    pub(super) fn for_development(mut self) -> Self {
        let mut all = self.get("devDependencies").as_object().cloned().unwrap_or_default();
        all.retain(|name, _| self.get("optionalDependencies").get(name).is_none());
        all.extend(self.get("dependencies").as_object().cloned().unwrap_or_default());
        self.0.insert("dependencies".to_owned(), Value::Object(all));
        self
    }

    pub(super) fn node_range(&self) -> Option<&str> {
        self.get("engines")["node"].as_str()
    }

    pub(super) fn license(&self) -> Option<String> {
        let name = |value: &Value| value.as_str().or_else(|| value["type"].as_str()).map(str::to_owned);
        let several: Vec<String> = self.get("licenses").as_array().into_iter().flatten().filter_map(name).collect();
        name(self.get("license")).or_else(|| Some(several.join(" OR "))).filter(|license| !license.is_empty())
    }

    /// By name, with what is wanted of each.
    pub(super) fn dependencies(&self) -> BTreeMap<&str, (&str, Need)> {
        let mut found = BTreeMap::new();
        for key in DEPENDENCY_KEYS {
            for (name, wanted) in self.get(key).as_object().into_iter().flatten() {
                let need = match key {
                    "optionalDependencies" => Need::Optional,
                    "peerDependencies" if self.get("peerDependenciesMeta")[name]["optional"] == true => Need::IfPresent,
                    _ => Need::Required,
                };
                found.insert(name.as_str(), (wanted.as_str().unwrap_or_default(), need));
            }
        }
        found
    }

    /// Each command's file, with both confined as npm confines them.
    pub(super) fn bins(&self) -> BTreeMap<String, String> {
        let pairs: Vec<(&str, &str)> = match self.get("bin") {
            Value::Object(map) => map.iter().filter_map(|(name, file)| Some((name.as_str(), file.as_str()?))).collect(),
            Value::String(file) => self.text("name").map(|name| (name, file.as_str())).into_iter().collect(),
            _ => self.list("bin").into_iter().map(|file| (file, file)).collect(),
        };
        let clean = |(name, file): (&str, &str)| (confine(unscoped(&name.replace(['\\', ':'], "/"))), confine(file));
        pairs.into_iter().map(clean).filter(|(name, file)| !name.is_empty() && !file.is_empty()).collect()
    }

    /// What npm would run to install it, by event.
    pub(super) fn install_scripts(&self, has_binding_gyp: bool) -> Vec<(&'static str, &str)> {
        let script = |event: &str| self.get("scripts")[event].as_str().filter(|script| !script.trim().is_empty());
        let implied = (has_binding_gyp && self.get("gypfile") != false && script("preinstall").is_none())
            .then_some("node-gyp rebuild");
        let of = |event: &'static str| Some((event, script(event).or(implied.filter(|_| event == "install"))?));
        INSTALL_EVENTS.into_iter().filter_map(of).collect()
    }

    /// Whether its `os`, `cpu` and `libc` allow the bundle's.
    pub(super) fn fits(&self, platform: Platform) -> bool {
        [("os", "linux"), ("cpu", cpu(platform)), ("libc", "glibc")].into_iter().all(|(key, ours)| {
            let list = self.list(key);
            let is_denial = |item: &&str| item.starts_with('!');
            !list.iter().any(|item| item.strip_prefix('!') == Some(ours))
                && (list.iter().all(is_denial) || list.contains(&ours) || list == ["any"])
        })
    }
}

/// The architecture as node spells it.
pub(super) fn cpu(platform: Platform) -> &'static str {
    match platform {
        Platform::Amd64 => "x64",
        Platform::Arm64 => "arm64",
    }
}

/// `path` as if its package were the root, so that `..` cannot lead out of it.
pub(super) fn confine(path: &str) -> String {
    let mut components = Vec::new();
    for component in path.split(['/', '\\']) {
        match component {
            "" | "." => {}
            ".." => drop(components.pop()),
            name => components.push(name),
        }
    }
    components.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> PackageJson {
        PackageJson::parse(json.as_bytes()).unwrap()
    }

    #[test]
    fn a_bin_cannot_lead_out_of_its_package() {
        let bins = parse(r#"{"bin": {"../../x": "../../../runtime/bin/node", "..": "a", "y": 1}}"#).bins();
        assert_eq!(bins, BTreeMap::from([("x".to_owned(), "runtime/bin/node".to_owned())]));
    }

    #[test]
    fn platform_lists_may_allow_or_deny() {
        let fits = |json| parse(json).fits(Platform::Arm64);
        assert!(fits(r#"{"os": ["!win32"], "cpu": "arm64"}"#));
        assert!(!fits(r#"{"os": ["!linux"]}"#) && !fits(r#"{"cpu": ["x64"]}"#) && !fits(r#"{"libc": ["musl"]}"#));
    }

    #[test]
    fn a_binding_gyp_implies_an_install_script() {
        let package = parse(r#"{"scripts": {"postinstall": "x", "test": "y"}}"#);
        assert_eq!(package.install_scripts(true), [("install", "node-gyp rebuild"), ("postinstall", "x")]);
        assert_eq!(parse(r#"{"gypfile": false}"#).install_scripts(true), []);
    }
}
