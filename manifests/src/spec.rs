//! The spec, `sealcask.toml`: what a person asks to have sealed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    ByteSize, CutOff, Error, Limits, Name, Permissions, Platform, Result, Sha256, Source, Span, VariableName,
    is_default, json, toml_file,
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub runtime: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub programs: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub build_scripts: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<VariableName, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub permissions: Permissions,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Limits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub check: Check,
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
    pub const FORMAT: u32 = 1;
    pub const FILE_NAME: &str = "sealcask.toml";

    pub fn new(name: Name, source: Source) -> Self {
        Self {
            format: None,
            name,
            source,
            bin: None,
            args: Vec::new(),
            before: None,
            min_release_age: None,
            max_size: None,
            platforms: BTreeSet::new(),
            constraints: Vec::new(),
            runtime: None,
            programs: BTreeSet::new(),
            build_scripts: BTreeSet::new(),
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
        Ok(spec)
    }

    pub fn to_text(&self) -> Result<String> {
        toml::to_string(self).map_err(|cause| Error::other("cannot write the spec").with("cause", cause))
    }

    /// Of the meaning, not the file: comments, order and line ends do not count.
    pub fn digest(&self) -> Result<Sha256> {
        Ok(Sha256::of(&json::to_compact(self)?))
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
    fn a_later_format_is_refused() {
        assert!(parse("format = 2\n").unwrap_err().message().contains("format version 2"));
    }
}
