//! A package and some of its versions, as a revocation or a search names them.

use std::collections::{BTreeMap, VecDeque};
use std::str::FromStr;

use derive_more::Display;

use crate::{Error, Manifest, Purl, Result, serde_as_string};

const ECOSYSTEMS: [&str; 4] = ["npm", "pypi", "conda", "generic"];

/// `npm:axios@1.14.1`, `npm:@scope/a@>=1 <2`, `pypi:litellm>=1.82.7,<1.82.9`, or a name alone for every version.
#[derive(Display, Clone, Debug)]
#[display("{text}")]
pub struct PackageRange {
    text: String,
    ecosystem: String,
    name: String,
    versions: Versions,
}

#[derive(Clone, Debug)]
enum Versions {
    All,
    Exactly(String),
    Semver(nodejs_semver::Range),
    Pep440(pep440_rs::VersionSpecifiers),
}

impl PackageRange {
    /// The range as each ecosystem would read `text`, or as the one that `text` names.
    pub fn in_any_ecosystem(text: &str) -> Result<Vec<Self>> {
        if text.contains(':') {
            return Ok(vec![text.parse()?]);
        }
        let read = |ecosystem: &str| format!("{ecosystem}:{text}").parse::<Self>();
        let ranges: Vec<Self> = ECOSYSTEMS.into_iter().filter_map(|ecosystem| read(ecosystem).ok()).collect();
        if ranges.is_empty() { Err(not_a_range(text)) } else { Ok(ranges) }
    }

    /// A version that cannot be read matches every range: nothing slips past a revocation by being odd.
    fn matches(&self, package: &Purl) -> bool {
        if package.ecosystem != self.ecosystem || normal_name(&self.ecosystem, &package.name) != self.name {
            return false;
        }
        let version = &package.version;
        match &self.versions {
            Versions::All => true,
            Versions::Exactly(exact) => version == exact,
            Versions::Semver(range) => {
                version.parse().ok().is_none_or(|version| range.satisfies_with_prerelease(&version, true))
            }
            Versions::Pep440(range) => version.parse().ok().is_none_or(|version| range.contains(&version)),
        }
    }

    /// For each matching package in the bundle, the shortest chain of dependencies from the server to it.
    /// One that the server does not depend on, such as the runtime, is a chain of its own.
    pub fn paths_in(&self, manifest: &Manifest) -> Vec<Vec<Purl>> {
        let mut found: Vec<&Purl> = manifest.packages.iter().map(|package| &package.purl).collect();
        found.push(&manifest.server);
        found.retain(|purl| self.matches(purl));
        found.sort();
        found.dedup();
        if found.is_empty() {
            return Vec::new();
        }
        let needed_by = nearest_dependents(manifest);
        let path_to = |purl| {
            let mut path: Vec<Purl> =
                std::iter::successors(Some(purl), |purl| needed_by.get(purl).copied()).cloned().collect();
            path.reverse();
            path
        };
        found.into_iter().map(path_to).collect()
    }
}

/// Walks breadth first from the server, and notes which package led to each other one.
fn nearest_dependents(manifest: &Manifest) -> BTreeMap<&Purl, &Purl> {
    let mut edges = BTreeMap::<&Purl, Vec<&Purl>>::new();
    for package in &manifest.packages {
        edges.entry(&package.purl).or_default().extend(&package.dependencies);
    }
    let mut needed_by = BTreeMap::new();
    let mut queue = VecDeque::from([&manifest.server]);
    while let Some(dependent) = queue.pop_front() {
        for dependency in edges.remove(dependent).unwrap_or_default() {
            if *dependency != manifest.server && !needed_by.contains_key(dependency) {
                needed_by.insert(dependency, dependent);
                queue.push_back(dependency);
            }
        }
    }
    needed_by
}

/// Python's names ignore case and runs of punctuation (PEP 503). npm's are compared as written, but for case.
fn normal_name(ecosystem: &str, name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    if ecosystem != "pypi" {
        return lower;
    }
    lower.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

fn parse_versions(ecosystem: &str, text: &str) -> Option<Versions> {
    let range = text.strip_prefix('@').unwrap_or(text).trim();
    let is_bare = range.starts_with(|first: char| first.is_ascii_alphanumeric());
    match ecosystem {
        _ if text.is_empty() || range == "*" => Some(Versions::All),
        _ if range.is_empty() => None,
        "npm" => parse_semver_range(&range.replace(',', " ").replace("==", "=")).map(Versions::Semver),
        "pypi" if is_bare => format!("=={range}").parse().ok().map(Versions::Pep440),
        _ if is_bare && !range.contains(['*', ',', ' ']) => Some(Versions::Exactly(range.to_owned())),
        _ => range.parse().ok().map(Versions::Pep440),
    }
}

/// npm drops the words of a range that it cannot read, which would quietly change what is revoked.
fn parse_semver_range(range: &str) -> Option<nodejs_semver::Range> {
    let is_operator = |word: &str| word.chars().all(|character| "<>=^~-".contains(character));
    let mut words = range.split([' ', '|']).filter(|word| !is_operator(word));
    words.all(|word| nodejs_semver::Range::parse(word).is_ok()).then(|| range.parse().ok())?
}

fn not_a_range(text: &str) -> Error {
    Error::malformed(format!("`{text}` is not a package and range"))
        .help("write it as `npm:axios@1.14.1`, `npm:axios@>=1.14 <1.15` or `pypi:litellm>=1.82.7,<1.82.9`")
}

impl FromStr for PackageRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.starts_with("pkg:") {
            return text.parse::<Purl>()?.label().parse();
        }
        let parse = || {
            let (ecosystem, rest) = text.split_once(':').filter(|(ecosystem, _)| ECOSYSTEMS.contains(ecosystem))?;
            // A scope's `@` belongs to the name.
            let end = rest.char_indices().skip(1).find(|(_, character)| "@<>=!~^ ".contains(*character));
            let (name, range) = rest.split_at(end.map_or(rest.len(), |(index, _)| index));
            let is_name = name.contains(|character: char| character.is_ascii_alphanumeric())
                && name.chars().all(|character| character.is_ascii_alphanumeric() || "@/-_.+".contains(character));
            let versions = parse_versions(ecosystem, range.trim()).filter(|_| is_name)?;
            let name = normal_name(ecosystem, name);
            Some(Self { text: text.to_owned(), ecosystem: ecosystem.to_owned(), name, versions })
        };
        parse().ok_or_else(|| not_a_range(text))
    }
}

impl PartialEq for PackageRange {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

serde_as_string!(PackageRange);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ecosystem_has_its_own_grammar() {
        for (range, ecosystem, name, inside, outside) in [
            ("npm:axios@1.14.1", "npm", "axios", "1.14.1", "1.14.10"),
            ("npm:@a/b@>=1.2 <2", "npm", "@a/b", "1.5.0-rc.1", "2.0.0"),
            ("npm:a>=1.2.0,<1.3.0", "npm", "a", "1.2.9", "1.3.0"),
            ("npm:a@1.0.0 || ^3", "npm", "a", "3.1.0", "2.0.0"),
            ("pkg:npm/%40a/b@1.0.0", "npm", "@a/b", "1.0.0", "1.0.1"),
            ("pypi:litellm>=1.82.7,<1.82.9", "pypi", "litellm", "1.82.8", "1.82.9"),
            ("pypi:Typing_Extensions@4.1", "pypi", "typing-extensions", "4.1.0", "4.10"),
            ("pypi:a==1.*", "pypi", "a", "1.4+local", "2.0"),
            ("conda:openssl<3.5.2", "conda", "openssl", "3.5.1", "3.5.2"),
            ("conda:tzdata@2025c", "conda", "tzdata", "2025c", "2025d"),
        ] {
            let parsed: PackageRange = range.parse().unwrap();
            assert!(parsed.matches(&Purl::new(ecosystem, name, inside)), "{range}");
            assert!(!parsed.matches(&Purl::new(ecosystem, name, outside)), "{range}");
            assert!(!parsed.matches(&Purl::new("generic", name, inside)), "{range}");
            assert!(!parsed.matches(&Purl::new(ecosystem, &format!("{name}x"), inside)), "{range}");
        }
    }

    #[test]
    fn a_range_that_would_revoke_nothing_is_refused() {
        for bad in ["axios", "nmp:axios", "npm:", "npm:a@", "npm:a@latest", "npm:a@1 oops", "pypi:a=>1", "pypi:a[x]"] {
            assert!(bad.parse::<PackageRange>().is_err(), "{bad}");
        }
    }

    #[test]
    fn an_unreadable_version_does_not_escape() {
        assert!("pypi:a<2".parse::<PackageRange>().unwrap().matches(&Purl::new("pypi", "a", "odd")));
    }
}
