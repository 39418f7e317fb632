//! Getting archives: from the cache or a registry, and in either case checked against their hash.

mod cache;
mod hash;
mod http;

use std::io::{Read, Seek, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use sealcask_http::Attempt;
use sealcask_manifests::{ByteSize, Error, Integrity, IoContext, LockedPackage, Result, Spec};
use sealcask_tree::{Content, Spool};
use url::Url;

use crate::address::Login;
use crate::memo::Memo;
use crate::netrc::Netrc;
use crate::progress::Progress;
pub use cache::trim_downloads;
use cache::{Cache, Cached};
pub(crate) use hash::{check_hash, sha512};
pub(crate) use http::{Http, HttpSettings, Remote};

const DEFAULT_MAX_SIZE: ByteSize = ByteSize(2 << 30);
const CHUNK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Online,
    /// Only the cache is read.
    Offline,
}

pub(crate) struct Downloads {
    cache: Cache,
    network: Network,
    /// Archives are copied here as they are hashed, so that a later change to the cache changes nothing.
    spool: Spool,
    fetched: Memo<Integrity, Content>,
    max_size: AtomicU64,
    /// Bytes received beyond the sizes that were announced.
    unannounced: AtomicU64,
    netrc: OnceLock<Netrc>,
    plain: Memo<(), Http>,
    pub(crate) progress: Arc<dyn Progress>,
}

impl Downloads {
    pub(crate) fn new(folder: &Path, network: Network, spool: Spool, progress: Arc<dyn Progress>) -> Result<Self> {
        let (cache, max_size) = (Cache::new(folder)?, DEFAULT_MAX_SIZE.0.into());
        let (fetched, unannounced, netrc, plain) = Default::default();
        Ok(Self { cache, network, spool, fetched, max_size, unannounced, netrc, plain, progress })
    }

    /// As for uv and curl, a file that cannot be read gives no login: most downloads need none.
    pub(crate) fn netrc(&self) -> &Netrc {
        let skipped = |error: &Error| self.progress.warning(&error.summary());
        self.netrc.get_or_init(|| Netrc::of_this_user().inspect_err(skipped).unwrap_or_default())
    }

    /// Makes the spec's `max_size` the limit from here on.
    pub(crate) fn limit_to(&self, spec: &Spec) {
        self.max_size.store(spec.max_size.unwrap_or(DEFAULT_MAX_SIZE).0, Ordering::Relaxed);
        self.unannounced.store(0, Ordering::Relaxed);
    }

    pub(crate) fn check_size(&self, bytes: u64) -> Result<()> {
        let limit = ByteSize(self.max_size.load(Ordering::Relaxed));
        if bytes <= limit.0 {
            return Ok(());
        }
        let enough = ByteSize(bytes.div_ceil(1 << 26).saturating_mul(1 << 26));
        Err(Error::malformed(format!("the downloads are past the limit of {limit}"))
            .with("size", format!("at least {}", ByteSize(bytes).rounded()))
            .help(format!("if that is expected, set `max_size = \"{enough}\"` in the spec")))
    }

    /// Whether the cache seems to have the package. Nothing is checked.
    pub(crate) fn has(&self, package: &LockedPackage) -> bool {
        package.hash.is_some_and(|hash| self.cache.size_of(hash).is_some())
    }

    pub(crate) fn check_online(&self, wanted: &str) -> Result<()> {
        match self.network {
            Network::Online => Ok(()),
            Network::Offline => Err(Error::other(format!("{wanted} is not in the download cache"))
                .with("cache", self.cache.folder().display())
                .help("run the command once without `--offline`")),
        }
    }

    /// The package's archive. `remote` is asked only if the cache cannot give it.
    pub(crate) fn fetch(&self, package: &LockedPackage, remote: impl FnOnce() -> Result<Remote>) -> Result<Content> {
        let label = package.purl.label();
        self.cached_or(package, |hash| {
            self.download(&label, &remote()?, package.size, |archive| check_hash(&label, archive, hash).map(|()| hash))
        })
    }

    /// `obtain` is asked only if the cache cannot give the archive, and must check it against the hash.
    pub(crate) fn cached_or(
        &self,
        package: &LockedPackage,
        obtain: impl FnOnce(Integrity) -> Result<Content>,
    ) -> Result<Content> {
        let Self { cache, network, spool, fetched, .. } = self;
        let label = package.purl.label();
        let hash = package.hash.ok_or_else(|| {
            Error::malformed(format!("the lock has no hash for {label}")).help("run `sealcask lock --update`")
        })?;
        fetched.get(hash, || match cache.read(hash, spool)? {
            Cached::Whole(archive) => Ok(archive),
            Cached::Damaged(path) if *network == Network::Offline => {
                Err(Error::mismatch(format!("the cached copy of {label} does not match its hash"))
                    .in_file(&path)
                    .with("expected", hash)
                    .help("run the command without `--offline` to fetch it again"))
            }
            Cached::Damaged(_) | Cached::Absent => self.check_online(&label).and_then(|()| obtain(hash)),
        })
    }

    pub(crate) fn cached(&self, hash: Integrity) -> Option<Content> {
        if let Ok(Cached::Whole(archive)) = self.cache.read(hash, &self.spool) { Some(archive) } else { None }
    }

    /// Caches the archive that `write` makes under its SHA-256.
    pub(crate) fn keep(&self, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<Content> {
        let mut draft = self.cache.draft()?;
        let size = write(&mut draft).and_then(|()| draft.stream_position()).cannot("write", draft.path())?;
        self.check_size(size)?;
        draft.rewind().cannot("read", draft.path())?;
        let archive = self.spool.add(draft.as_file(), size)?;
        self.cache.keep(draft, Integrity::Sha256(archive.sha256()));
        Ok(archive)
    }

    /// An address that no package manager's settings speak for. Its login is its own, or that in `.netrc`.
    pub(crate) fn remote(&self, url: &Url) -> Result<Remote> {
        let mut url = url.clone();
        let login = Login::take_from(&mut url).or_else(|| self.netrc().login(&url));
        let http = self.plain.get((), || Http::new(&HttpSettings::default()))?;
        Ok(Remote { http, url, authorization: login.map(|login| login.authorization()) })
    }

    /// Downloads an archive whose hash is not known yet, and caches it under its SHA-256.
    pub(crate) fn fetch_unpinned(&self, label: &str, remote: &Remote) -> Result<Content> {
        self.check_online(label)?;
        self.download(label, remote, None, |archive| Ok(Integrity::Sha256(archive.sha256())))
    }

    /// The length of an archive, if the cache or the registry tells it without a download.
    pub(crate) fn size_of(&self, hash: Option<Integrity>, remote: &Remote) -> Option<u64> {
        let cached = hash.and_then(|hash| self.cache.size_of(hash));
        cached.or_else(|| (self.network == Network::Online).then(|| remote.length())?)
    }

    fn download(
        &self,
        label: &str,
        remote: &Remote,
        announced: Option<u64>,
        accept: impl FnOnce(&Content) -> Result<Integrity>,
    ) -> Result<Content> {
        let Self { cache, spool, .. } = self;
        let mut draft = cache.draft()?;
        let size = remote.stream("*/*", &[], |body, length| {
            draft.rewind().and_then(|()| draft.as_file().set_len(0)).cannot("write", draft.path())?;
            self.progress.expect_bytes(length.or(announced).unwrap_or(0));
            self.receive(body, announced.unwrap_or(0), |chunk| draft.write_all(chunk).cannot("write", draft.path()))
        });
        let size = size?.ok_or_else(|| {
            Error::other(format!("the registry does not have {label}")).with("address", remote.shown()).help(
                "check the mirror and its credentials; if the release was withdrawn, run `sealcask lock --update`",
            )
        })?;
        draft.rewind().cannot("read", draft.path())?;
        let archive = spool.add(draft.as_file(), size)?;
        cache.keep(draft, accept(&archive)?);
        Ok(archive)
    }

    fn receive(&self, body: &mut dyn Read, announced: u64, mut write: impl FnMut(&[u8]) -> Result<()>) -> Attempt<u64> {
        let (mut chunk, mut size) = (vec![0; CHUNK_BYTES], 0);
        loop {
            let count = body.read(&mut chunk)?;
            if count == 0 {
                return Ok(size);
            }
            size += count as u64;
            let excess = size.saturating_sub(announced).min(count as u64);
            if excess > 0 {
                self.check_size(self.unannounced.fetch_add(excess, Ordering::Relaxed) + excess)?;
            }
            write(&chunk[..count])?;
            self.progress.received_bytes(count as u64);
        }
    }
}
