//! The manifest: everything that a signature vouches for.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    About, Definitions, Entry, EntryKind, Error, Limits, Lock, Name, Package, Permissions, Platform, Provenances, Purl,
    Result, Sha256, VariableName, bounds, census, entry, is_default, json,
};

const ABOUT: &str = "about";
const PROVENANCE: &str = "provenance";
const GREETINGS: &str = "greetings";
const SECRET_HOSTS: &str = "secret_hosts";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format: u32,
    pub name: Name,
    pub version: String,
    /// No package of the app is newer than this.
    pub resolved_as_of: Timestamp,
    pub platform: Platform,
    pub lock_digest: Sha256,
    /// The program, by its absolute path, and its fixed arguments.
    pub entry_point: Vec<String>,
    /// The whole environment, `PATH` and `HOME` included, before the host's grants.
    #[serde(deserialize_with = "json::free_form")]
    pub env: BTreeMap<VariableName, String>,
    pub permissions: Permissions,
    pub limits: Limits,
    /// The package that is the server.
    pub server: Purl,
    pub packages: Vec<Package>,
    #[serde(deserialize_with = "json::free_form")]
    pub definitions: Definitions,
    /// Data that a reader may ignore, unless `critical` names its key.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "json::free_form")]
    pub extensions: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub critical: BTreeSet<String>,
    /// Every file, folder and link but the manifest itself, sorted by path.
    #[serde(deserialize_with = "entry::deserialize_bounded")]
    pub files: Vec<Entry>,
}

impl Manifest {
    pub const FORMAT: u32 = 1;

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        bounds::check_manifest_bytes(bytes.len() as u64)?;
        census::check(bytes)?;
        let parsed = json::parse_records(bytes, "the manifest");
        let mut manifest =
            json::of_known_format(parsed, bytes, "the manifest", Self::FORMAT, |manifest: &Self| manifest.format)?;
        let checked = manifest.take_secret_hosts().and_then(|()| manifest.validate());
        checked.map_err(|error| error.context("the manifest is malformed"))?;
        Ok(manifest)
    }

    /// The bytes of `/cask/manifest.json`. A manifest that [`Self::parse`] would refuse is not written.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.validate()?;
        let bytes = json::to_compact(self.with_secret_hosts_as_extension().as_ref().unwrap_or(self))?;
        bounds::check_manifest_bytes(bytes.len() as u64)?;
        census::check(&bytes)?;
        json::check(&bytes, "the manifest")?;
        Ok(bytes)
    }

    /// Takes what a lock tells of the server. Most goes among the extensions, which any launcher can pass over.
    pub fn described_by(mut self, Lock { definitions, about, provenance, .. }: &Lock) -> Self {
        let packed: BTreeSet<&Purl> = self.packages.iter().map(|package| &package.purl).collect();
        let mut provenance = provenance.clone();
        provenance.retain(|purl, _| packed.contains(purl));
        self.extend(PROVENANCE, &provenance);
        self.with_about(about).with_definitions(definitions)
    }

    pub fn with_about(mut self, about: &About) -> Self {
        self.extend(ABOUT, about);
        self
    }

    pub fn with_definitions(mut self, definitions: &Definitions) -> Self {
        self.definitions = Definitions { greetings: Vec::new(), ..definitions.clone() };
        self.extend(GREETINGS, &definitions.greetings);
        self
    }

    /// The definitions as its lock has them.
    pub fn all_definitions(&self) -> Definitions {
        Definitions { greetings: self.extension(GREETINGS), ..self.definitions.clone() }
    }

    pub fn about(&self) -> About {
        self.extension(ABOUT)
    }

    pub fn provenance(&self) -> Provenances {
        self.extension(PROVENANCE)
    }

    fn extend<T: Serialize + Default + PartialEq>(&mut self, key: &str, value: &T) {
        self.extensions.extend((!is_default(value)).then(|| (key.to_owned(), serde_json::json!(value))));
    }

    fn extension<'a, T: Deserialize<'a> + Default>(&'a self, key: &str) -> T {
        self.extensions.get(key).and_then(|value| T::deserialize(value).ok()).unwrap_or_default()
    }

    pub fn entry(&self, path: &str) -> Option<&EntryKind> {
        let index = self.files.binary_search_by(|entry| entry.path.as_str().cmp(path)).ok()?;
        Some(&self.files[index].kind)
    }

    pub fn has_shell(&self) -> bool {
        self.entry(crate::programs::SHELL_PATH).is_some() || self.packages.iter().any(|package| package.purl.is_shell())
    }

    pub fn unpacked_bytes(&self) -> u64 {
        self.files.iter().map(|entry| entry.kind.size()).sum()
    }

    /// A launcher that does not know of bindings would hand the secrets themselves to the server, so it must refuse.
    fn with_secret_hosts_as_extension(&self) -> Option<Self> {
        let mut written = (!self.permissions.secret_hosts.is_empty()).then(|| self.clone())?;
        let bound = std::mem::take(&mut written.permissions.secret_hosts);
        written.extensions.insert(SECRET_HOSTS.to_owned(), serde_json::json!(bound));
        written.critical.insert(SECRET_HOSTS.to_owned());
        Some(written)
    }

    fn take_secret_hosts(&mut self) -> Result<()> {
        if !self.permissions.secret_hosts.is_empty() {
            return Err(Error::malformed("`secret_hosts` is an extension, and no key of `permissions`"));
        }
        if self.critical.remove(SECRET_HOSTS) {
            let bound = Deserialize::deserialize(self.extensions.remove(SECRET_HOSTS).unwrap_or_default());
            self.permissions.secret_hosts =
                bound.map_err(|cause| Error::malformed("its `secret_hosts` cannot be read").with("cause", cause))?;
        }
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        self.permissions.check_secret_hosts()?;
        self.about().check()?;
        if let Some(key) = self.critical.first() {
            return Err(Error::malformed(format!("it needs the extension `{key}`, which this sealcask does not know"))
                .help("upgrade sealcask"));
        }
        if !self.entry_point.first().is_some_and(|program| program.starts_with('/')) {
            return Err(Error::malformed("its entry point does not start with an absolute path"));
        }
        if self.entry_point.iter().chain(self.env.values()).any(|text| text.contains('\0')) {
            return Err(Error::malformed("its entry point or environment holds a NUL"));
        }
        entry::check_tree(&self.files)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn sample() -> Value {
        json!({
            "format": 1, "name": "a", "version": "1", "resolved_as_of": "2026-01-01T00:00:00Z", "platform": "linux/amd64",
            "lock_digest": Sha256::of(b""), "entry_point": ["/cask/x"], "env": {}, "permissions": {}, "limits": {},
            "server": "pkg:generic/a@1", "packages": [], "definitions": Definitions::default(),
            "files": [
                {"path": "/cask", "type": "folder", "mode": 0o755},
                {"path": "/cask/x", "type": "link", "mode": 0o777, "target": "y"},
            ],
        })
    }

    fn refusal(change: impl FnOnce(&mut Value)) -> String {
        let mut manifest = sample();
        change(&mut manifest);
        Manifest::parse(manifest.to_string().as_bytes()).unwrap_err().to_string()
    }

    fn with_entry(entry: Value) -> String {
        refusal(|manifest| manifest["files"].as_array_mut().unwrap().push(entry))
    }

    #[test]
    fn a_manifest_reads_back_with_extensions_it_does_not_know() {
        let mut wire = sample();
        wire["extensions"] = json!({"note": [1]});
        let manifest = Manifest::parse(wire.to_string().as_bytes()).unwrap();
        assert_eq!(Manifest::parse(&manifest.to_bytes().unwrap()).unwrap(), manifest);
    }

    #[test]
    fn what_this_version_cannot_understand_is_refused() {
        assert!(refusal(|manifest| manifest["extra"] = json!(1)).contains("unknown field `extra`"));
        assert!(refusal(|manifest| manifest["critical"] = json!(["x"])).contains("extension `x`"));
        assert!(refusal(|manifest| *manifest = json!({"new": 1, "format": 2})).contains("format version 2"));
    }

    #[test]
    fn a_record_is_an_object_and_a_word_is_a_string() {
        let package = json!(["pkg:npm/a@1", "app", "/cask"]);
        for (pointer, value) in [
            ("/permissions", json!([])),
            ("/limits", json!(["1GiB"])),
            ("/packages", json!([package])),
            ("/definitions", json!([null, [], [], [], []])),
            ("/definitions/tools", json!([[{"name": "a"}, []]])),
            ("/files/0", json!(["/cask", "folder", 0o755, null, null, null, null])),
            ("/files/0/type", json!({"folder": null})),
        ] {
            let error = refusal(|manifest| *manifest.pointer_mut(pointer).unwrap() = value);
            assert!(error.contains("expected an object") || error.contains("expected a string"), "{error}");
        }
    }

    #[test]
    fn a_key_twice_is_refused_wherever_it_is() {
        let text = sample().to_string();
        for (once, twice) in [
            (r#""mode":493"#, r#""mode":493,"m\u006fde":493"#),
            (r#""target":"y""#, r#""target":null,"target":"y""#),
            (r#""type":"link""#, r#""type":{"link":null,"link":null}"#),
            (r#""files":["#, r#""files":[],"files":["#),
            (r#""env":{}"#, r#""env":{"A":"1","A":"2"}"#),
            (r#""env":{}"#, r#""env":{},"extensions":{"files":{"a":1,"a":2}}"#),
        ] {
            assert!(text.contains(once) && Manifest::parse(text.replace(once, twice).as_bytes()).is_err(), "{twice}");
        }
    }

    #[test]
    fn the_depth_limit_counts_from_the_document() {
        let nested = |depth: usize| {
            let extensions = format!(r#"{{"extensions":{{"a":{}{}}},"#, "[".repeat(depth - 2), "]".repeat(depth - 2));
            Manifest::parse(sample().to_string().replacen('{', &extensions, 1).as_bytes())
        };
        nested(bounds::MAX_JSON_DEPTH - 1).unwrap();
        assert!(nested(bounds::MAX_JSON_DEPTH).unwrap_err().to_string().contains("128 deep"));
    }

    #[test]
    fn entries_must_form_one_plain_tree() {
        let folder = |path: &str, mode: u32| json!({"path": path, "type": "folder", "mode": mode});
        assert!(with_entry(folder("/cask/x/below", 0o755)).contains("not inside a listed folder"));
        assert!(with_entry(folder("/cask/x", 0o755)).contains("listed twice"));
        assert!(with_entry(folder("/z", 0o2755)).contains("mode 2755"));
        assert!(with_entry(json!({"path": "/z", "type": "file", "mode": 0o644})).contains("do not fit"));
        let huge = json!({"path": "/z", "type": "file", "mode": 0o644, "size": u64::MAX,
            "sha256": Sha256::of(b""), "blake3": crate::Blake3::of(b"")});
        assert!(with_entry(huge).contains("8GiB unpacked"));
    }
}
