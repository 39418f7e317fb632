//! Which of two bundles is the older. Only their manifests count, so signing one again does not make it new.

use std::cmp::Ordering;
use std::str::FromStr;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Manifest, Purl};

#[derive(Display, Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[display("{version}, resolved as of {resolved_as_of}")]
pub struct Release {
    pub server: Purl,
    pub version: String,
    pub resolved_as_of: Timestamp,
}

impl Release {
    pub fn of(Manifest { server, version, resolved_as_of, .. }: &Manifest) -> Self {
        Self { server: server.clone(), version: version.clone(), resolved_as_of: *resolved_as_of }
    }

    /// By version, and where versions are equal or have no order, by the time resolved as of.
    pub fn is_older_than(&self, other: &Self) -> bool {
        let by_version = self.compare_versions(other).unwrap_or(Ordering::Equal);
        by_version.then(self.resolved_as_of.cmp(&other.resolved_as_of)).is_lt()
    }

    fn compare_versions(&self, other: &Self) -> Option<Ordering> {
        if (&self.server.ecosystem, &self.server.name) != (&other.server.ecosystem, &other.server.name) {
            return None;
        }
        let (semver, pep440) = (Self::compare_as::<nodejs_semver::Version>, Self::compare_as::<pep440_rs::Version>);
        if self.server.ecosystem == "pypi" { pep440(self, other) } else { semver(self, other).or(pep440(self, other)) }
    }

    fn compare_as<V: FromStr + Ord>(&self, other: &Self) -> Option<Ordering> {
        // What follows a `+` names a build, and says nothing of its age.
        let parse = |release: &Self| release.version.split('+').next()?.parse::<V>().ok();
        Some(parse(self)?.cmp(&parse(other)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(ecosystem: &str, version: &str, day: u8) -> Release {
        let resolved_as_of = format!("2026-01-{day:02}T00:00:00Z").parse().unwrap();
        Release { server: Purl::new(ecosystem, "a", version), version: version.to_owned(), resolved_as_of }
    }

    #[test]
    fn the_version_decides_and_then_the_time() {
        for (older, newer) in [
            (release("npm", "1.9.0", 2), release("npm", "1.10.0", 1)),
            (release("npm", "2.0.0-rc.1", 2), release("npm", "2.0.0", 1)),
            (release("pypi", "2.0", 2), release("pypi", "2.0.post1", 1)),
            (release("npm", "1.0.0", 1), release("npm", "1.0.0", 2)),
            (release("generic", "0+ff", 1), release("generic", "0+aa", 2)),
            (release("npm", "9.0.0", 1), release("pypi", "1.0", 2)),
        ] {
            assert!(older.is_older_than(&newer) && !newer.is_older_than(&older), "{older} and {newer}");
            assert!(!older.is_older_than(&older));
        }
    }
}
