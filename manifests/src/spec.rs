//! The spec, `sealcask.toml`: what a person asks to have sealed.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    About, ByteSize, Checksum, CutOff, Error, Limits, Name, Need, Permissions, Platform, PlatformBinary, Result,
    Sha256, Source, Span, VariableName, is_default, json, serde_as_string, toml_file,
};

/// A key at its default is left out when written, so a key added later does not change any spec's digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    #[serde(default, skip_serializing)]
    format: Option<u32>,
    pub name: Name,
    pub source: Source,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Its name in the official MCP Registry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub registry_name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bin: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub before: Option<CutOff>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_release_age: Option<Span>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_size: Option<ByteSize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub platforms: BTreeSet<Platform>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub constraints: Vec<String>,
    /// Further packages, as with `uvx --with` and `npx -p`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub with: Vec<String>,
    /// Python packages that are left out, whatever depends on them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: BTreeSet<String>,
    /// What the file of a `binary:` or `mcpb:` source must hash to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sha256: Option<Checksum>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub runtime: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub programs: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shell: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub browser: Option<Browser>,
    /// An npm project's build step. With none, it is the one that its `package.json` has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub build: Option<Build>,
    /// Whether a project is packed as its folder stands, and not as it would be published.
    #[serde(default, skip_serializing_if = "is_default")]
    pub all_files: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub build_scripts: BTreeSet<String>,
    /// Whether npm dependencies lose their type declarations and source maps. They do unless this is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: Option<bool>,
    /// Shared libraries that the server works without.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional_libraries: BTreeSet<String>,
    /// The file of a `binary:` source on each platform where it is not `source`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub binaries: BTreeMap<Platform, PlatformBinary>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<VariableName, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub permissions: Permissions,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Limits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: Check,
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Vec<Need>,
}

#[derive(Display, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Browser {
    #[display("chromium")]
    Chromium,
}

impl FromStr for Browser {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown =
            || Error::malformed(format!("`{text}` is not a browser that can be packed")).help("write `chromium`");
        (text == "chromium").then_some(Self::Chromium).ok_or_else(unknown)
    }
}

serde_as_string!(Browser);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "`build` must be false, true, or the name of a script in package.json")]
pub enum Build {
    Wanted(bool),
    Script(String),
}

/// How the start-up check runs the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// Why the server cannot start offline.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<VariableName, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub call: Option<CheckCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckCall {
    pub tool: String,
    #[serde(default)]
    pub arguments: Map<String, Value>,
}

impl Spec {
    const FORMAT: u32 = 1;
    pub const FILE_NAME: &str = "sealcask.toml";

    pub fn new(name: Name, source: Source) -> Self {
        Self {
            format: None,
            name,
            source,
            description: None,
            registry_name: None,
            needs: Vec::new(),
            bin: None,
            args: Vec::new(),
            before: None,
            min_release_age: None,
            max_size: None,
            platforms: BTreeSet::new(),
            constraints: Vec::new(),
            with: Vec::new(),
            exclude: BTreeSet::new(),
            sha256: None,
            prune: None,
            runtime: None,
            programs: BTreeSet::new(),
            shell: false,
            browser: None,
            build: None,
            all_files: false,
            build_scripts: BTreeSet::new(),
            optional_libraries: BTreeSet::new(),
            binaries: BTreeMap::new(),
            env: BTreeMap::new(),
            permissions: Permissions::default(),
            limits: Limits::default(),
            check: Check::default(),
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut spec: Self = toml_file::parse(bytes, "the spec")?;
        if let Some(format) = spec.format.take().filter(|format| *format != Self::FORMAT) {
            return Err(json::unknown_format("the spec", format, Self::FORMAT));
        }
        if spec.check.skip.as_ref().is_some_and(|reason| reason.trim().is_empty()) {
            return Err(Error::malformed("`skip` under [check] gives no reason")
                .help("say why the server cannot start offline"));
        }
        spec.check_keys_fit_source()?;
        spec.permissions.check_secret_hosts()?;
        spec.about().check()?;
        Ok(spec)
    }

    pub fn about(&self) -> About {
        About {
            description: self.description.clone(),
            registry_name: self.registry_name.clone(),
            needs: self.needs.clone(),
        }
    }

    fn check_keys_fit_source(&self) -> Result<()> {
        let is_binary = matches!(self.source, Source::Binary(_));
        let is_one_file = self.source.file().is_some();
        let is_project = matches!(self.source, Source::Path(_) | Source::Git(_) | Source::Archive(_));
        let may_be_python = is_project || matches!(self.source, Source::Pypi(_));
        let misfits = [
            ("with", !self.with.is_empty() && is_one_file),
            ("exclude", !self.exclude.is_empty() && !may_be_python),
            ("build", self.build.is_some() && !is_project),
            ("all_files", self.all_files && !is_project),
            ("sha256", self.sha256.is_some() && !is_one_file),
            ("binaries", !self.binaries.is_empty() && !is_binary),
            ("runtime", self.runtime.is_some() && is_binary),
            ("constraints", !self.constraints.is_empty() && is_one_file),
            ("build_scripts", !self.build_scripts.is_empty() && is_one_file),
        ];
        match misfits.into_iter().find(|(_, is_misfit)| *is_misfit) {
            Some((key, _)) => {
                Err(Error::malformed(format!("`{key}` does not apply to this kind of source")).help("remove the key"))
            }
            None => Ok(()),
        }
    }

    pub fn to_text(&self) -> Result<String> {
        toml::to_string(self).map_err(|cause| Error::other("cannot write the spec").with("cause", cause))
    }

    /// Of the meaning, not the file: comments, order and line ends do not count, nor does a password in an address.
    pub fn digest(&self) -> Result<Sha256> {
        let mut public = self.clone();
        let sources = public.binaries.values_mut().map(|binary| &mut binary.source).chain([&mut public.source]);
        sources.for_each(|source| *source = source.without_credentials());
        Ok(Sha256::of(&json::to_compact(&public)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINIMAL: &str = "name = \"a\"\nsource = \"npm:a\"\n";

    fn parse(more: &str) -> Result<Spec> {
        Spec::parse(format!("{MINIMAL}{more}").as_bytes())
    }

    #[test]
    fn an_unknown_key_suggests_the_nearest() {
        assert_eq!(
            parse("[permissions]\nnetwrok = []\n").unwrap_err().to_string(),
            "the spec is malformed\n  at:    line 4, column 1\n  cause: unknown key `netwrok`\n  help: did you mean `network`?"
        );
    }

    #[test]
    fn the_digest_ignores_spelling_and_is_stable() {
        let plain = parse("before = \"2026-12-01\"\n").unwrap();
        let respelt =
            "\u{feff}# hi\r\nformat = 1\r\nbefore = 2026-12-01\r\nsource = 'npm:a'\r\nname = 'a'\r\nargs = []\r\n";
        assert_eq!(Spec::parse(respelt.as_bytes()).unwrap(), plain);
        assert_eq!(
            plain.digest().unwrap(),
            Sha256::of(br#"{"name":"a","source":"npm:a","before":"2026-12-01T00:00:00Z"}"#)
        );
    }

    #[test]
    fn a_written_spec_reads_back() {
        let spec = parse(
            "before = 2026-12-01\n[env]\nA = 'b'\n[permissions]\nnetwork = ['*.a.test:443']\nwritable = ['data', 'x/y.json']\n\
             [limits]\ntmp = '1MiB'\n[check]\ncall = { tool = 't', arguments = { n = 1 } }\n",
        )
        .unwrap();
        assert_eq!(Spec::parse(spec.to_text().unwrap().as_bytes()).unwrap(), spec);
    }

    #[test]
    fn a_key_of_another_kind_of_source_is_refused() {
        assert!(parse("exclude = ['a']\n").unwrap_err().message().contains("`exclude` does not apply"));
    }

    #[test]
    fn a_password_cannot_be_guessed_from_the_digest() {
        let digest = |address: &str| {
            Spec::new("a".parse().unwrap(), Source::Binary(format!("https://{address}/a@1"))).digest().unwrap()
        };
        assert_eq!(digest("me:p@ss@a.test"), digest("a.test"));
        assert_ne!(digest("b.test"), digest("a.test"));
    }

    #[test]
    fn a_later_format_is_refused() {
        assert!(parse("format = 2\n").unwrap_err().message().contains("format version 2"));
    }
}
