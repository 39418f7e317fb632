//! The user's npm registries: which release a requirement means, and where its tarball is.

use std::collections::BTreeMap;

use globset::GlobBuilder;
use jiff::Timestamp;
use nodejs_semver::{Range, Version};
use sealcask_manifests::{Error, ErrorKind, Integrity, IoContext, LockedPackage, Purl, Result};
use sealcask_tree::Content;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::name::{Requirement, check_fetchable, unscoped};
use super::npmrc::Npmrc;
use super::package_json::PackageJson;
use crate::Sources;
use crate::attestations::{Attesting, Listing};
use crate::ecosystem::Request;
use crate::fetch::{Http, Remote};
use crate::memo::Memo;

const ATTESTATIONS: &str = "-/npm/v1/attestations/";

pub(super) struct Registry<'a> {
    pub(super) sources: &'a Sources,
    pub(super) npmrc: Npmrc,
    /// Finds npm's own default address. It is asked only if the user has set none and something must be fetched.
    default: Box<dyn Fn() -> Result<Url> + Sync + 'a>,
    found_default: Memo<(), Url>,
    clients: Memo<Option<String>, Http>,
}

/// All that a registry says of a package.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Packument {
    #[serde(rename = "dist-tags")]
    tags: BTreeMap<String, Value>,
    versions: BTreeMap<String, serde_json::Map<String, Value>>,
    time: BTreeMap<String, Value>,
}

impl<'a> Registry<'a> {
    pub(super) fn new(sources: &'a Sources, npmrc: Npmrc, default: impl Fn() -> Result<Url> + Sync + 'a) -> Self {
        Self { sources, npmrc, default: Box::new(default), found_default: Memo::default(), clients: Memo::default() }
    }

    /// The version that `requirement` means, whatever node it needs, and its metadata.
    pub(super) fn release(&self, requirement: &Requirement, request: &Request<'_>) -> Result<(String, PackageJson)> {
        let matches = |pattern: &str| {
            let glob = GlobBuilder::new(pattern).literal_separator(true).build();
            glob.is_ok_and(|glob| glob.compile_matcher().is_match(&requirement.name))
        };
        let as_of = match self.npmrc.exempt_from_age().into_iter().any(matches) {
            true => request.spec.before.map_or(Timestamp::MAX, |before| before.0),
            false => request.as_of.time(),
        };
        let mut packument = self.packument(&requirement.name)?;
        let version = packument.pick(requirement, as_of).map_err(|error| match error.kind() {
            ErrorKind::Refused => error.help(request.as_of.advice()),
            _ => error,
        })?;
        let newest = packument.pick(requirement, Timestamp::MAX).unwrap_or_default();
        let name = &requirement.name;
        if packument.published(&version).is_none() {
            self.sources
                .progress
                .warning(&format!("the registry gives no date for {name}@{version}, so its age is unknown"));
        } else if newest != version {
            self.sources.progress.note(&format!("{name}@{newest} is newer than {as_of:.0}; taking {version}"));
        }
        let metadata = PackageJson(packument.versions.remove(&version).unwrap_or_default());
        Ok((version, metadata))
    }

    pub(super) fn fetch(&self, package: &LockedPackage) -> Result<Content> {
        check_fetchable(&package.purl)?;
        self.at_either_address(&package.purl, |remote| self.sources.downloads.fetch(package, remote))
    }

    pub(super) fn fetch_unpinned(&self, purl: &Purl) -> Result<Content> {
        self.at_either_address(purl, |remote| self.sources.downloads.fetch_unpinned(&purl.label(), &remote()?))
    }

    /// Only if the registry says so: one that cannot be asked has withdrawn nothing.
    pub(super) fn has_withdrawn(&self, purl: &Purl) -> bool {
        let packument = check_fetchable(purl).and_then(|()| self.packument_if_any(&purl.name));
        packument.is_ok_and(|packument| packument.is_none_or(|it| !it.versions.contains_key(&purl.version)))
    }

    /// Empty for a release that the registry lacks.
    pub(super) fn metadata_of(&self, purl: &Purl) -> Result<PackageJson> {
        let packument = check_fetchable(purl).and_then(|()| self.packument_if_any(&purl.name))?;
        Ok(packument.and_then(|mut it| it.versions.remove(&purl.version)).map(PackageJson).unwrap_or_default())
    }

    pub(super) fn size_of(&self, package: &LockedPackage) -> Result<Option<u64>> {
        Ok(self.sources.downloads.size_of(package.hash, &self.usual_tarball(&package.purl)?))
    }

    /// Nearly every registry has a tarball at one address. The rest say where theirs is.
    fn at_either_address(
        &self,
        purl: &Purl,
        fetch: impl Fn(&dyn Fn() -> Result<Remote>) -> Result<Content>,
    ) -> Result<Content> {
        fetch(&|| self.usual_tarball(purl)).or_else(|error| {
            let may_be_elsewhere = error.kind() == ErrorKind::Other && self.sources.downloads.check_online("").is_ok();
            let stated = may_be_elsewhere.then(|| self.stated_tarball(purl).ok()).flatten().flatten();
            stated.map_or(Err(error), |remote| fetch(&|| Ok(remote.clone())))
        })
    }

    fn usual_tarball(&self, purl: &Purl) -> Result<Remote> {
        check_fetchable(purl)?;
        self.below_registry(&purl.name, &format!("{}/-/{}-{}.tgz", purl.name, unscoped(&purl.name), purl.version))
    }

    fn stated_tarball(&self, purl: &Purl) -> Result<Option<Remote>> {
        let usual = self.usual_tarball(purl)?.url;
        let release = self.metadata_of(purl)?;
        let stated = release.get("dist")["tarball"].as_str().and_then(|address| Url::parse(address).ok());
        // As for npm, an address at the default registry stands for the same at the user's mirror.
        let default = self.found_default.get((), &self.default)?;
        let is_elsewhere = |url: &Url| *url != usual && (url.host() != default.host() || url.host() == usual.host());
        let is_as_safe = |url: &Url| url.scheme() == "https" || url.scheme() == usual.scheme();
        stated.filter(is_elsewhere).filter(is_as_safe).map(|url| self.remote(&purl.name, url)).transpose()
    }

    fn packument(&self, name: &str) -> Result<Packument> {
        let Some(packument) = self.packument_if_any(name)? else {
            return Err(Error::other(format!("the npm registry has no package `{name}`"))
                .with("address", self.below_registry(name, name)?.shown())
                .help("check its spelling; for a private package, check the registry and token in your .npmrc"));
        };
        Ok(packument)
    }

    fn packument_if_any(&self, name: &str) -> Result<Option<Packument>> {
        self.sources.downloads.check_online(name)?;
        let remote = self.below_registry(name, &name.replace('/', "%2f"))?;
        let document = remote.get("application/json")?;
        document.map(|document| serde_json::from_slice(&document)).transpose().map_err(|cause| {
            Error::malformed(format!("what the npm registry says of `{name}` is malformed"))
                .with("address", remote.shown())
                .with("cause", cause)
                .help("check `registry` in your .npmrc")
        })
    }

    fn address_for(&self, package: &str) -> Result<Url> {
        self.npmrc.registry_of(package)?.map_or_else(|| self.found_default.get((), &self.default), Ok)
    }

    fn below_registry(&self, package: &str, path: &str) -> Result<Remote> {
        self.remote(package, self.address_for(package)?.join(&format!("./{path}")).map_err(Error::other)?)
    }

    fn remote(&self, package: &str, url: Url) -> Result<Remote> {
        let registry = self.address_for(package)?;
        let logged_in = self.npmrc.logged_in_at(&url, &registry);
        let scope = self.npmrc.certificate_scope(logged_in);
        let http = self.clients.get(scope.clone(), || Http::new(&self.npmrc.http(scope.as_deref())?))?;
        Ok(Remote { http, authorization: self.npmrc.authorization(logged_in), url })
    }
}

impl Attesting for Registry<'_> {
    fn guess(&self, LockedPackage { purl, .. }: &LockedPackage) -> Result<Listing> {
        check_fetchable(purl)?;
        let own = self
            .below_registry(&purl.name, &format!("{ATTESTATIONS}{}@{}", purl.name.replace('/', "%2f"), purl.version))?;
        Ok(Listing { registry: own.url.origin(), own: Some(own), other: None })
    }

    fn listing(&self, LockedPackage { purl, .. }: &LockedPackage) -> Result<Listing> {
        check_fetchable(purl)?;
        let versions = self.packument(&purl.name)?.versions;
        // As for npm, only the path counts, since a mirror passes the address on as it is.
        let place = |release: &serde_json::Map<String, Value>| {
            let url = Url::parse(release.get("dist")?["attestations"]["url"].as_str()?).ok()?;
            self.below_registry(&purl.name, url.path().get(url.path().find(ATTESTATIONS).unwrap_or(1)..)?).ok()
        };
        let (own, other) = (versions.get(&purl.version).and_then(place), versions.values().rev().find_map(place));
        Ok(Listing { registry: self.address_for(&purl.name)?.origin(), own, other })
    }

    fn archive(&self, package: &LockedPackage) -> Result<Integrity> {
        let tarball = match package.hash {
            Some(hash @ Integrity::Sha512(_)) => return Ok(hash),
            Some(_) => self.fetch(package)?,
            None => self.fetch_unpinned(&package.purl)?,
        };
        crate::fetch::sha512(&tarball).cannot("read", "a temporary file")
    }
}

impl Packument {
    fn published(&self, version: &str) -> Option<Timestamp> {
        self.time.get(version)?.as_str()?.parse().ok()
    }

    /// As npm picks, but for `engines`: the runtime is chosen to suit the release, not the other way round.
    fn pick(&self, requirement: &Requirement, as_of: Timestamp) -> Result<String> {
        let Requirement { name, wanted } = requirement;
        let tag = if wanted.is_empty() { "latest" } else { wanted };
        let tagged = |tag: &str| self.tags.get(tag)?.as_str().filter(|version| self.versions.contains_key(*version));
        let range =
            tagged(tag).map_or(if wanted.is_empty() { "*" } else { wanted }.to_owned(), |top| format!("<={top}"));
        let range = Range::parse(range).ok();
        let matching: Vec<(Version, &str)> = (self.versions.keys())
            .filter_map(|text| Some((Version::parse(text).ok()?, text.as_str())))
            .filter(|(version, _)| range.as_ref().is_some_and(|range| range.satisfies(version)))
            .collect();
        let rank = |(version, text): &&(Version, &str)| {
            let is_current = self.versions[*text].get("deprecated").is_none_or(|why| *why == false || *why == "");
            (Some(*text) == tagged(tag), is_current, Some(*text) == tagged("latest"), version.clone())
        };
        let is_old_enough = |(_, text): &&(Version, &str)| self.published(text).is_none_or(|time| time <= as_of);
        if let Some((_, version)) = matching.iter().filter(is_old_enough).max_by_key(rank) {
            return Ok((*version).to_owned());
        }
        Err(match matching.iter().filter_map(|(_, text)| Some((self.published(text)?, text))).min() {
            Some((time, version)) => Error::refused(format!("{name}@{version} is too new to be sealed"))
                .with("published", format!("{time:.0}"))
                .help(format!("to trust this package at any age, add `min-release-age-exclude[]={name}` to .npmrc")),
            None => Error::other(format!("`{name}` has no release that matches `{tag}`"))
                .with("latest", tagged("latest").unwrap_or("none"))
                .help("correct the version in the source"),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pick(requirement: &str, day: u32) -> Result<String> {
        let packument: Packument = serde_json::from_value(json!({
            "dist-tags": {"latest": "2.0.0", "next": "4.0.0-rc.1"},
            "versions": {"1.0.0": {}, "1.1.0": {"deprecated": "no"}, "2.0.0": {}, "3.0.0": {}, "4.0.0-rc.1": {}},
            "time": {"1.0.0": "2026-01-01T00:00:00.000Z", "1.1.0": "2026-01-02T00:00:00Z", "3.0.0": "2026-01-03T00:00:00Z",
                "2.0.0": "2026-01-05T00:00:00+00:00", "4.0.0-rc.1": "2026-01-06T00:00:00Z"},
        }))
        .unwrap();
        packument.pick(&Requirement::parse(requirement)?, format!("2026-01-0{day}T00:00:00Z").parse().unwrap())
    }

    #[test]
    fn latest_is_not_always_the_newest() {
        for (requirement, version) in [("a", "2.0.0"), ("a@>=1", "2.0.0"), ("a@3", "3.0.0"), ("a@next", "4.0.0-rc.1")] {
            assert_eq!(pick(requirement, 9).unwrap(), version, "{requirement}");
        }
    }

    #[test]
    fn a_tag_that_is_too_new_falls_back_to_an_earlier_release() {
        assert_eq!(pick("a", 4).unwrap(), "1.0.0");
        assert!(pick("a@2.0.0", 4).unwrap_err().to_string().contains("too new"));
        assert!(pick("a@nope", 9).unwrap_err().message().contains("no release"));
    }
}
