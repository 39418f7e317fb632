//! A source that is one file, on this machine or at an HTTPS address.

use std::path::{Path, PathBuf};

use sealcask_manifests::{
    Checksum, Error, Integrity, LockedPackage, Origin, Platform, Purl, Result, Source, Spec, layout,
};
use sealcask_tree::Content;
use url::Url;

use crate::ecosystem::{Layout, Request, app_package, stale};
use crate::fetch::check_hash;
use crate::{Sources, address, local_file};

pub(crate) const ECOSYSTEM: &str = "generic";

/// Its name, and its content as it is now.
pub(crate) fn read(sources: &Sources, spec: &Spec, folder: &Path, platform: Platform) -> Result<(String, Content)> {
    let (place, expected) = Location::for_platform(spec, folder, platform)?;
    let file = place.file_name();
    let content = match &place {
        Location::File(path) => local_file::read(path, &sources.spool)?,
        Location::Address(url) => {
            let remote = sources.downloads.remote(url)?;
            sources.downloads.check_size(sources.downloads.size_of(None, &remote).unwrap_or(0))?;
            sources.downloads.fetch_unpinned(&file, &remote)?
        }
    };
    if let Some(Checksum(expected)) = expected.filter(|expected| expected.0 != content.sha256()) {
        return Err(Error::mismatch(format!("{file} does not match the spec's `sha256`"))
            .with("expected", expected)
            .with("found", content.sha256())
            .help("check both against the publisher's checksums"));
    }
    Ok((file, content))
}

pub(crate) fn pin(request: &Request<'_>, purl: Purl, file: String, content: &Content) -> Result<LockedPackage> {
    // A release at an address never changes, so its first hash stands unless the spec gives another.
    let mut pins = request.previous.iter().flat_map(|previous| &previous.packages);
    let pinned = pins.find(|pin| pin.purl == purl && pin.file.as_ref() == Some(&file)).and_then(|pin| pin.hash);
    if let ((Location::Address(_), None), Some(pinned)) =
        (Location::for_platform(request.spec, request.folder, request.platform)?, pinned)
    {
        check_hash(&file, content, pinned)?;
    }
    let (hash, size) = (Some(Integrity::Sha256(content.sha256())), Some(content.size()));
    Ok(LockedPackage { file: Some(file), hash, size, ..app_package(purl, layout::APP.parse()?, Origin::File) })
}

pub(crate) fn read_pinned(
    sources: &Sources,
    layout: &Layout<'_>,
    package: &LockedPackage,
) -> Result<(String, Content)> {
    let (place, expected) = Location::for_platform(layout.spec, layout.folder, layout.platform)?;
    if expected.is_some_and(|Checksum(expected)| package.hash != Some(Integrity::Sha256(expected))) {
        return Err(stale("its hash is not the spec's `sha256`"));
    }
    let content = match &place {
        Location::File(path) => local_file::read_pinned(path, package, &sources.spool)?,
        Location::Address(url) => sources.downloads.fetch(package, || sources.downloads.remote(url))?,
    };
    Ok((place.file_name(), content))
}

pub(crate) enum Location {
    File(PathBuf),
    /// It may hold a login, which goes no further than the request.
    Address(Url),
}

impl Location {
    fn for_platform(spec: &Spec, folder: &Path, platform: Platform) -> Result<(Self, Option<Checksum>)> {
        let (source, expected) =
            spec.binaries.get(&platform).map_or((&spec.source, spec.sha256), |binary| (&binary.source, binary.sha256));
        Ok((Self::parse(source, folder)?, expected))
    }

    pub(crate) fn parse(source: &Source, folder: &Path) -> Result<Self> {
        let Some(text) = source.file() else {
            return Err(Error::malformed("a `source` under [binaries] must start with `binary:`"));
        };
        if !text.contains("://") {
            return Ok(Self::File(folder.join(text)));
        }
        let url = text.parse().ok().filter(|url: &Url| url.scheme() == "https");
        url.map(Self::Address).ok_or_else(|| {
            Error::malformed("the address of the source must be an HTTPS one")
                .help("write `https://…`, or download the file and name it")
        })
    }

    fn file_name(&self) -> String {
        let name = match self {
            Self::File(path) => path.file_name().map(|name| name.to_string_lossy().into_owned()),
            Self::Address(url) => address::file_name(url),
        };
        name.unwrap_or_else(|| "download".to_owned())
    }

    /// From the file's name or, as release pages have it, the folder's in an address.
    pub(crate) fn version(&self) -> Option<String> {
        let in_folder = || match self {
            Self::Address(url) => version_in(url.path_segments()?.nth_back(1)?),
            Self::File(_) => None,
        };
        version_in(&self.file_name()).or_else(in_folder)
    }
}

/// The first run of dotted numbers, as in `tool_v1.2.3_linux`.
fn version_in(name: &str) -> Option<String> {
    let runs = name.split(|character: char| !character.is_ascii_digit() && character != '.');
    runs.map(|run| run.trim_matches('.')).find(|run| run.contains('.')).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_comes_from_the_name_or_its_folder() {
        let version = |text: &str| Location::parse(&Source::Binary(text.into()), Path::new("/v9.9")).unwrap().version();
        assert_eq!(version("tool_v1.20.3_x86_64.tar.gz").as_deref(), Some("1.20.3"));
        assert_eq!(version("https://a.test/download/v0.4/tool_x86_64.tar.gz?t=1.2").as_deref(), Some("0.4"));
        assert_eq!(version("tool"), None);
    }
}
