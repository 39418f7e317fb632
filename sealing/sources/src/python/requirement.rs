//! Requirements, in the grammar of PEP 508.

use pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{PackageName, VersionOrUrl};
use sealcask_manifests::{Error, LockedPackage, Origin, Purl, Result, layout};
use url::Url;

use crate::ecosystem::app_package;

pub(super) type Requirement = pep508_rs::Requirement<Url>;

pub(super) const ECOSYSTEM: &str = "pypi";

/// A requirement that an index can satisfy. One that names an address is refused: nothing would pin it.
pub(super) fn parse(text: &str) -> Result<Requirement> {
    let before_marker = text.split(';').next().unwrap_or_default();
    if before_marker.contains([':', '/']) {
        // The address may hold a token.
        let name = before_marker.split(['@', ':', '/']).next().unwrap_or_default().trim();
        return Err(from_elsewhere(name));
    }
    text.trim().parse().map_err(|cause: pep508_rs::Pep508Error<Url>| {
        Error::malformed(format!("`{text}` is not a Python requirement"))
            .with("cause", cause.message)
            .help("write it as in `name`, `name==1.2.3` or `name[extra]>=1,<2`")
    })
}

pub(super) fn from_elsewhere(name: &str) -> Error {
    Error::refused(format!("`{name}` comes from a git repository or an address, not from an index"))
        .help("depend on a published release, or keep its wheel in the project and name it under [tool.uv.sources]")
}

/// As [`parse`], and also `name@1.2.3` and `name@latest`, which `uvx` takes.
pub(super) fn parse_request(text: &str) -> Result<Requirement> {
    match text.split_once('@').map(|(name, version)| (name, version.trim())) {
        Some((name, "latest")) => parse(name),
        Some((name, version)) if version.parse::<Version>().is_ok() => parse(&format!("{name}=={version}")),
        _ => parse(text),
    }
}

pub(super) fn specifiers(requirement: &Requirement) -> VersionSpecifiers {
    match &requirement.version_or_url {
        Some(VersionOrUrl::VersionSpecifier(specifiers)) => specifiers.clone(),
        _ => VersionSpecifiers::empty(),
    }
}

pub(super) fn package_name(text: &str) -> Result<PackageName> {
    text.trim().parse().map_err(|_| Error::malformed(format!("`{text}` is not a Python package's name")))
}

pub(super) fn version(text: &str) -> Result<Version> {
    text.trim().parse().map_err(|_| Error::malformed(format!("`{text}` is not a Python package's version")))
}

/// One release of one package.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Release {
    pub(super) name: PackageName,
    pub(super) version: Version,
}

impl Release {
    pub(super) fn of(purl: &Purl) -> Result<Self> {
        Ok(Self { name: package_name(&purl.name)?, version: version(&purl.version)? })
    }

    pub(super) fn purl(&self) -> Purl {
        Purl::new(ECOSYSTEM, self.name.as_ref(), &self.version.to_string())
    }

    /// As a package of the app, with no file chosen yet.
    pub(super) fn to_package(&self) -> Result<LockedPackage> {
        Ok(app_package(self.purl(), layout::APP.parse()?, Origin::Registry))
    }

    /// As the names of wheels and `.dist-info` folders start.
    pub(super) fn file_stem(&self) -> String {
        format!("{}-{}", self.name.as_dist_info_name(), self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_may_be_spelt_as_for_uvx() {
        let normal = |text| parse_request(text).unwrap().to_string();
        assert_eq!(normal("My_Server[x]@1.2"), "my-server[x]==1.2");
        assert_eq!(normal("a@latest"), "a");
    }

    #[test]
    fn an_address_is_refused_by_name_and_not_shown() {
        let refusal = parse_request("a @ git+https://token@a.test/a.git").unwrap_err().to_string();
        assert!(refusal.contains("`a` comes from a git repository") && !refusal.contains("token"), "{refusal}");
    }

    #[test]
    fn a_requirement_cannot_carry_an_option() {
        for bad in ["--no-binary a", "a\n--pre", "-e ."] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }
}
