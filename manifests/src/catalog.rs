//! What is known about well-known servers. Each file in `catalog/` is a spec with one more table, `[catalog]`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Error, Name, Result, Source, Spec, VariableName};

const FILES: &[&str] = include!(concat!(env!("OUT_DIR"), "/catalog.rs"));

#[derive(Clone, Debug, PartialEq)]
pub struct CatalogEntry {
    /// Its source names no version.
    pub spec: Spec,
    pub paths: PathUse,
    pub earlier_state: Vec<EarlierState>,
    /// What a user should know before running the server sealed.
    pub note: Option<String>,
    /// The arguments with which it cannot work in a jail, and why.
    pub not_with: BTreeMap<String, String>,
}

/// What a server does with the paths in its arguments and variables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PathUse {
    #[default]
    Read,
    Write,
    /// It also writes to their `.git`.
    WriteWithGit,
}

/// A file or folder in which the server keeps its state when it is not sealed.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EarlierState {
    /// The variable that moves it elsewhere.
    pub variable: Option<VariableName>,
    /// Where it is, relative to the installed package.
    pub in_package: Option<String>,
    /// Where it is, relative to the user's home.
    pub in_host_home: Option<String>,
    /// Where the sealed server looks for it, relative to its own home.
    pub in_home: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CatalogTable {
    paths: PathUse,
    earlier_state: Vec<EarlierState>,
    note: Option<String>,
    not_with: BTreeMap<String, String>,
}

impl CatalogEntry {
    /// The entry's spec for `source`, which may name a version.
    pub fn spec_for(&self, name: Option<Name>, source: Source) -> Spec {
        let mut spec = self.spec.clone();
        spec.name = name.unwrap_or(spec.name);
        spec.source = source;
        spec
    }

    fn parse(text: &str) -> Result<Self> {
        let malformed = |cause| Error::malformed("a catalog entry is malformed").with("cause", cause);
        let mut table: toml::Table = text.parse().map_err(malformed)?;
        let facts = table.remove("catalog").map(toml::Value::try_into).transpose().map_err(malformed)?;
        let CatalogTable { paths, earlier_state, note, not_with } = facts.unwrap_or_default();
        Ok(Self { spec: table.try_into().map_err(malformed)?, paths, earlier_state, note, not_with })
    }
}

/// Every entry, by name.
pub fn entries() -> Vec<CatalogEntry> {
    FILES.iter().map(|text| CatalogEntry::parse(text).expect("a test parses every embedded entry")).collect()
}

/// The entry for the package that `source` names, whatever its version and extras.
///
/// With `SEALCASK_CATALOG=off` there is none, so that a known server is treated like any other.
pub fn find(source: &Source) -> Option<CatalogEntry> {
    let wanted = package_of(source).filter(|_| std::env::var_os("SEALCASK_CATALOG").is_none_or(|it| it != "off"))?;
    entries().into_iter().find(|entry| entry.spec.source == wanted)
}

fn package_of(source: &Source) -> Option<Source> {
    match source {
        Source::Npm(request) => {
            let name_end = request.rfind('@').filter(|at| *at > 0).unwrap_or(request.len());
            Some(Source::Npm(request[..name_end].to_owned()))
        }
        Source::Pypi(request) => {
            let name =
                request.split(|character: char| !character.is_ascii_alphanumeric() && !"-_.".contains(character));
            let words: Vec<&str> =
                name.take(1).flat_map(|name| name.split(['-', '_', '.'])).filter(|word| !word.is_empty()).collect();
            Some(Source::Pypi(words.join("-").to_ascii_lowercase()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn name_for(source: &str) -> Option<String> {
        find(&source.parse().unwrap()).map(|entry| entry.spec.name.to_string())
    }

    #[test]
    fn every_entry_is_a_checked_spec_that_its_own_source_finds() {
        let entries = entries();
        let names: BTreeSet<&Name> = entries.iter().map(|entry| &entry.spec.name).collect();
        assert_eq!(names.len(), entries.len());
        for entry in &entries {
            assert_eq!(find(&entry.spec.source).as_ref(), Some(entry));
            assert_eq!(Spec::parse(entry.spec.to_text().unwrap().as_bytes()).unwrap(), entry.spec);
            assert_eq!(entry.spec.check.skip.is_some(), entry.spec.name.as_str() == "remote", "{}", entry.spec.name);
        }
    }

    #[test]
    fn a_package_is_found_under_any_version_and_spelling() {
        assert_eq!(name_for("pypi:MCP_Server.Git[x] >=1").as_deref(), Some("git"));
        assert_eq!(name_for("npm:@modelcontextprotocol/server-memory@latest").as_deref(), Some("memory"));
        for other in ["npm:mcp-server-git", "pypi:mcp-server-github", "npm:@modelcontextprotocol/server-memory@npm:a@1"]
        {
            assert_eq!(name_for(other), None, "{other}");
        }
    }
}
