//! Finding and fetching files through the user's indexes. The lock holds names and hashes, never an address.

mod logins;
mod page;
mod settings;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use jiff::Timestamp;
use pep440_rs::VersionSpecifiers;
use pep508_rs::PackageName;
use sealcask_manifests::{Error, Integrity, IoContext, LockedPackage, Result};
use sealcask_tree::{Content, Tree};
use url::Url;

use self::logins::LoginStore;
use self::page::Link;
pub(super) use self::settings::{Index, Role, Settings};
use super::file_name::FileName;
use super::requirement::Release;
use super::uv_program;
use crate::address::without_logins;
use crate::attestations::{Attesting, Listing};
use crate::fetch::{Http, HttpSettings, Remote};
use crate::host_settings::variable;
use crate::memo::Memo;
use crate::{Sources, local_file};

const ACCEPT: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1";

/// What uv passes over where it is told to ask every index.
const NOT_LET_IN: [u16; 4] = [401, 403, 407, 511];

/// By address and login.
pub(crate) type Pages = Memo<(Url, Option<String>), Vec<Link>>;

pub(super) struct Indexes<'a> {
    pub(super) sources: &'a Sources,
    pub(super) settings: Settings,
    /// The name of the one index that a package may come from, as `[tool.uv.sources]` says.
    pub(super) pins: BTreeMap<PackageName, String>,
    http: Http,
    uv: OnceLock<Result<Tree>>,
    uv_default: OnceLock<Result<Index>>,
}

/// A file that an index lists.
pub(super) struct Offer {
    pub(super) name: FileName,
    link: Link,
    pub(super) index: Index,
}

impl Offer {
    pub(super) fn requires_python(&self) -> VersionSpecifiers {
        self.link.requires_python.as_ref().and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    pub(super) fn is_yanked(&self) -> bool {
        self.link.is_yanked
    }

    pub(super) fn uploaded(&self) -> Option<Timestamp> {
        self.link.uploaded
    }
}

impl<'a> Indexes<'a> {
    pub(super) fn new(
        sources: &'a Sources,
        project_folders: &[&Path],
        pins: BTreeMap<PackageName, String>,
    ) -> Result<Self> {
        let (mut settings, logins) = (Settings::read(project_folders)?, LoginStore::of_this_user()?);
        for index in &mut settings.indexes {
            index.login = logins.find(index, sources.downloads.netrc());
            if index.url.scheme() == "file" && !index.is_flat {
                return Err(Error::other(format!(
                    "the index {} is a folder, which the jailed uv cannot see",
                    index.url
                ))
                .help("serve it over HTTP, or put its wheels in one folder and name that in `find-links`"));
            }
        }
        let http = Http::new(&http_settings(&settings)?)?;
        Ok(Self { sources, settings, pins, http, uv: OnceLock::new(), uv_default: OnceLock::new() })
    }

    /// The files of `name` that `wanted` accepts, from the first index that has any.
    pub(super) fn offers(&self, name: &PackageName, wanted: impl Fn(&Offer) -> bool) -> Result<Vec<Offer>> {
        let pin = self.pins.get(name);
        let is_searched = |index: &&Index| match (pin, index.role) {
            (Some(_), _) => index.name.as_ref() == pin,
            (None, Role::FindLinks) => true,
            (None, Role::Extra | Role::Default) => !self.settings.no_index,
            (None, Role::Explicit) => false,
        };
        let has_default = self.settings.indexes.iter().any(|index| index.role == Role::Default);
        let last_resort = (pin.is_none() && !has_default && !self.settings.no_index).then_some(());
        let last_resort = last_resort.into_iter().map(|()| self.uv_default());
        for index in self.settings.indexes.iter().filter(is_searched).map(Ok).chain(last_resort) {
            let index = index?;
            let offer =
                |link: Link| Some(Offer { name: FileName::parse(&link.file_name, name)?, link, index: index.clone() });
            let offers: Vec<Offer> = self.links(index, name)?.into_iter().filter_map(offer).filter(&wanted).collect();
            if !offers.is_empty() {
                return Ok(offers);
            }
        }
        Ok(Vec::new())
    }

    /// Writes the file's name, hash and size into `package`.
    pub(super) fn pin(&self, offer: &Offer, package: &mut LockedPackage) -> Result<()> {
        let (sha256, size) = if let Some(path) = local_path(&offer.link.url) {
            let content = local_file::read(&path, &self.sources.spool)?;
            (content.sha256(), Some(content.size()))
        } else if let Some(sha256) = offer.link.sha256 {
            let measure = || {
                self.sources
                    .downloads
                    .size_of(Some(Integrity::Sha256(sha256)), &self.remote(&offer.index, &offer.link.url).ok()?)
            };
            (sha256, offer.link.size.or_else(measure))
        } else {
            let label = package.purl.label();
            self.sources
                .progress
                .warning(&format!("the index gives no SHA-256 for {label}; pinning the file as it is now"));
            let content =
                self.sources.downloads.fetch_unpinned(&label, &self.remote(&offer.index, &offer.link.url)?)?;
            (content.sha256(), Some(content.size()))
        };
        (package.file, package.hash, package.size) =
            (Some(offer.name.text.clone()), Some(Integrity::Sha256(sha256)), size);
        Ok(())
    }

    /// The locked file, with its hash checked.
    pub(super) fn fetch(&self, package: &LockedPackage) -> Result<Content> {
        self.obtain(package, |remote| self.sources.downloads.fetch(package, remote))
    }

    /// The package's file: from an index on disk, or else as `fetch` gets it, given a way to find its address.
    pub(super) fn obtain(
        &self,
        package: &LockedPackage,
        fetch: impl FnOnce(&dyn Fn() -> Result<Remote>) -> Result<Content>,
    ) -> Result<Content> {
        let name = Release::of(&package.purl)?.name;
        let file = package.file.as_deref().and_then(|file| FileName::parse(file, &name)).ok_or_else(|| {
            Error::malformed(format!("the lock names no file of {}", package.purl.label()))
                .help("run `sealcask lock --update`")
        })?;
        let mut on_disk =
            self.settings.indexes.iter().filter_map(|index| Some(local_path(&index.url)?.join(&file.text)));
        if let Some(path) = on_disk.find(|path| path.is_file()) {
            return local_file::read_pinned(&path, package, &self.sources.spool);
        }
        fetch(&|| {
            let offer = self.offers(&name, |offer| offer.name.text == file.text)?.into_iter().next().ok_or_else(|| {
                Error::other(format!("no index has {}", file.text))
                    .help("check the index in uv.toml or UV_DEFAULT_INDEX; if the release was deleted, run `sealcask lock --update`")
            })?;
            self.remote(&offer.index, &offer.link.url)
        })
    }

    /// The pinned uv, unpacked when it is first needed.
    pub(super) fn uv(&self) -> Result<&Tree> {
        self.uv.get_or_init(|| uv_program::unpack(self.sources)).as_ref().map_err(Error::clone)
    }

    /// `text` less every login, however an address in it spells one.
    pub(super) fn without_secrets(&self, text: &str) -> String {
        let logins = self.settings.indexes.iter().filter_map(|index| index.login.as_ref());
        let secrets = logins.map(|login| if login.password.is_empty() { &login.user } else { &login.password });
        let secrets = secrets.filter(|secret| !secret.is_empty());
        without_logins(&secrets.fold(text.to_owned(), |text, secret| text.replace(secret.as_str(), "****")))
    }

    fn uv_default(&self) -> Result<&Index> {
        let find = || Index::at(&uv_program::default_index(self.uv()?)?, Role::Default, Path::new(""));
        self.uv_default.get_or_init(find).as_ref().map_err(Error::clone)
    }

    fn links(&self, index: &Index, name: &PackageName) -> Result<Vec<Link>> {
        if let Some(folder) = local_path(&index.url) {
            return Ok(files_in(&folder)?.iter().filter_map(|path| Link::to_file(path)).collect());
        }
        let mut address = index.url.clone();
        if !index.is_flat {
            address.set_path(&format!("{}/{name}/", index.url.path().trim_end_matches('/')));
        }
        let asks_all = self.settings.index_strategy.as_ref().is_some_and(|strategy| strategy.starts_with("unsafe"));
        let ignored = if asks_all { &NOT_LET_IN } else { index.ignore_error_codes.as_deref().unwrap_or_default() };
        let remote = self.remote(index, &address)?;
        self.sources.index_pages.get((address, remote.authorization.clone()), || {
            match remote.get_page(ACCEPT, ignored)? {
                Some((bytes, address)) => page::parse(&bytes, &address),
                None => Ok(Vec::new()),
            }
        })
    }

    /// An index's login goes to its own host only, wherever its page says that a file is.
    fn remote(&self, index: &Index, url: &Url) -> Result<Remote> {
        let login = index
            .login
            .clone()
            .filter(|_| url.origin() == index.url.origin())
            .or_else(|| self.sources.downloads.netrc().login(url));
        let http = if self.settings.insecure_hosts.iter().any(|host| names_host(host, url)) {
            Http::new(&HttpSettings { insecure: true, ..http_settings(&self.settings)? })?
        } else {
            self.http.clone()
        };
        Ok(Remote { http, url: url.clone(), authorization: login.map(|login| login.authorization()) })
    }
}

impl Attesting for Indexes<'_> {
    fn listing(&self, package: &LockedPackage) -> Result<Listing> {
        let (name, is_own) =
            (Release::of(&package.purl)?.name, |offer: &Offer| package.file.as_ref() == Some(&offer.name.text));
        let own = self.offers(&name, is_own)?.pop().ok_or_else(|| Error::other("no index has it"))?;
        let place = |link: &Link| self.remote(&own.index, link.provenance.as_ref()?).ok();
        let other = self.links(&own.index, &name)?.iter().rev().find_map(place);
        Ok(Listing { registry: own.index.url.origin(), own: place(&own.link), other })
    }

    fn archive(&self, package: &LockedPackage) -> Result<Integrity> {
        package.hash.ok_or_else(|| Error::malformed(format!("the lock has no hash for {}", package.purl.label())))
    }
}

fn http_settings(settings: &Settings) -> Result<HttpSettings> {
    Ok(HttpSettings {
        proxy: settings.proxy.clone(),
        no_proxy: Some(settings.no_proxy.join(",")).filter(|hosts| !hosts.is_empty()),
        identity_pem: client_certificate()?.unwrap_or_default(),
        ..HttpSettings::default()
    })
}

pub(super) fn client_certificate() -> Result<Option<Vec<u8>>> {
    variable("SSL_CLIENT_CERT").map(|path| fs::read(&path).cannot("read", &path)).transpose()
}

/// Whether `host`, with or without a scheme and a port, is that of `url`.
fn names_host(host: &str, url: &Url) -> bool {
    let (name, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    let host = host.rsplit("://").next().unwrap_or_default().trim_end_matches('/');
    host == "*" || host == name || host == format!("{name}:{port}")
}

/// The path, if the address is a `file:` one.
pub(super) fn local_path(url: &Url) -> Option<PathBuf> {
    (url.scheme() == "file").then(|| url.to_file_path().ok())?
}

pub(super) fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.cannot("list the `find-links` folder", folder)?;
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}
