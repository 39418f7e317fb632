//! A package and some of its versions, as a revocation or a search names them.

use std::collections::{BTreeMap, VecDeque};
use std::str::FromStr;

use derive_more::Display;

use crate::version_set::VersionSet;
use crate::{Error, Manifest, Purl, Result, serde_as_string};

const ECOSYSTEMS: [&str; 4] = ["npm", "pypi", "conda", "generic"];

/// `npm:axios@1.14.1`, `npm:@scope/a@>=1 <2`, `pypi:litellm>=1.82.7,<1.82.9`, or a name alone for every version.
#[derive(Display, Clone, Debug)]
#[display("{text}")]
pub struct PackageRange {
    text: String,
    ecosystem: String,
    name: String,
    versions: VersionSet,
    /// The name was written as `scope/name`.
    lacks_at_sign: bool,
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

    /// Refuses what is surely a slip. In a policy such a range still opens, and matches all that it may have meant.
    pub fn check(&self) -> Result<()> {
        let Self { text, ecosystem, name, .. } = self;
        let slip = |what: &str, help: String| Err(Error::malformed(format!("`{text}` {what}")).help(help));
        let is_name = match name.strip_prefix('@').filter(|_| ecosystem == "npm") {
            Some(scoped) => {
                matches!(scoped.split('/').collect::<Vec<_>>()[..], [scope, own] if !scope.is_empty() && !own.is_empty())
            }
            None => !name.contains(['@', '/']),
        };
        if !is_name {
            return slip("names no package", "give one package's whole name, with no channel, path or pattern".into());
        }
        if self.lacks_at_sign {
            return slip("names no package", format!("did you mean `{}`?", text.replacen(':', ":@", 1)));
        }
        if self.versions.has_contradiction() {
            return slip("has bounds that no version can meet", "put `||` between ranges, as in `<1.2 || >=2`".into());
        }
        let is_version = |text: &str| text.split('.').filter(|part| part.parse::<u64>().is_ok()).count() == 3;
        match text.rsplit_once('@').and_then(|(package, range)| Some((package, range.split_once('-')?))) {
            Some((package, (from, to))) if ecosystem == "npm" && is_version(from) && is_version(to) => slip(
                "names one pre-release",
                format!(
                    "for the range, write `{package}@{from} - {to}`; for that pre-release, `{package}@={from}-{to}`"
                ),
            ),
            _ => Ok(()),
        }
    }

    /// A version that cannot be read matches every range.
    pub fn matches(&self, package: &Purl) -> bool {
        package.ecosystem == self.ecosystem && self.has_name_of(package) && self.versions.contains(&package.version)
    }

    /// Whether `package` has this name or nearly, in whichever ecosystem, scope and version.
    pub fn resembles(&self, package: &Purl) -> bool {
        let unscoped = |name: &str| normal_name("pypi", name.rsplit('/').next().unwrap_or(name));
        self.has_name_of(package) || strsim::osa_distance(&unscoped(&self.name), &unscoped(&package.name)) <= 1
    }

    fn has_name_of(&self, package: &Purl) -> bool {
        normal_name(&self.ecosystem, &package.name) == self.name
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
            let versions = VersionSet::parse(ecosystem, range.trim()).filter(|_| is_name)?;
            let lacks_at_sign = ecosystem == "npm" && name.contains('/') && !name.starts_with('@');
            let name = format!("{}{}", if lacks_at_sign { "@" } else { "" }, normal_name(ecosystem, name));
            Some(Self { text: text.to_owned(), ecosystem: ecosystem.to_owned(), name, versions, lacks_at_sign })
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
            ("npm:a@1.0.0 - 1.0.5", "npm", "a", "1.0.3", "1.0.6"),
            ("npm:a@>= 1.2 < 2", "npm", "a", "1.3.0", "2.0.0"),
            ("npm:a@=1.0.0-1.0.5", "npm", "a", "1.0.0-1.0.5", "1.0.3"),
            ("pypi:a>1.0a1,<1.0a3", "pypi", "a", "1.0a2", "1.0"),
            ("pypi:a<1 || >=2,<3", "pypi", "a", "2.5", "1.5"),
            ("conda:a@3.5.*", "conda", "a", "3.5.1", "3.6"),
        ] {
            let parsed: PackageRange = range.parse().unwrap();
            parsed.check().unwrap();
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
    fn a_list_of_versions_stands_for_each() {
        for range in [
            "npm:a@4.4.2,4.5.3",
            "npm:a@4.4.2 4.5.3",
            "npm:a@=4.4.2, =4.5.3",
            "npm:a@4.4.x,~4.5.1",
            "npm:a@3 || v4.4.2,v4.5.3",
            "pypi:a@4.4.2,4.5.3",
            "pypi:a==4.4.2,==4.5.3",
            "pypi:a==4.4.2,4.5.3",
            "conda:a@4.4.2, 4.5.3",
        ] {
            let parsed: PackageRange = range.parse().unwrap();
            parsed.check().unwrap();
            let matches = |version| parsed.matches(&Purl::new(&parsed.ecosystem, "a", version));
            assert_eq!(["4.4.2", "4.5.3", "4.6.0"].map(matches), [true, true, false], "{range}");
        }
    }

    #[test]
    fn a_slip_is_named() {
        for (range, words) in [
            ("npm:hono/node-server@1", "`npm:@hono/node-server@1`"),
            ("npm:@hono", "no package"),
            ("npm:@hono/", "no package"),
            ("npm:@a/b/dist", "no package"),
            ("conda:conda-forge/openssl", "no package"),
            ("pypi:@a", "no package"),
            ("npm:a@>=2 <1", "no version"),
            ("npm:a@>=1 <2, >=3 <4", "no version"),
            ("npm:a@<1, 2.0.0 || 3", "no version"),
            ("pypi:a<1,>2", "no version"),
            ("npm:a@4.4.2-4.4.5", "`npm:a@4.4.2 - 4.4.5`"),
        ] {
            let error = range.parse::<PackageRange>().unwrap().check().unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn an_unreadable_version_does_not_escape() {
        assert!("pypi:a<2".parse::<PackageRange>().unwrap().matches(&Purl::new("pypi", "a", "odd")));
    }
}
