//! Where this user's advisories come from, and the copy of them in the cache.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::blocking::{Client, ClientBuilder};
use reqwest::header::{CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use sealcask_http::{MAX_SILENCE, causes, client_builder, redirect_policy};
use sealcask_manifests::{ByteSize, Error, IoContext, Result, Sha256};
use sealcask_places::{Access, AtomicFile, Places, ensure_private_folder, write_atomically};
use sealcask_sources::Progress;
use url::Url;

use super::database::Database;
use super::record::Ecosystem;
use super::zip_index::{self, MAX_ZIP_BYTES};

const VARIABLE: &str = "SEALCASK_ADVISORIES";
const OSV: &str = "https://osv-vulnerabilities.storage.googleapis.com/";
const BRIEF_SILENCE: Duration = Duration::from_millis(1500);
/// OSV rewrites its zips many times a day, so the larger a copy, the longer it stands.
const LIFE_PER_MIB: Duration = Duration::from_secs(600);
const MAX_LIFE: Duration = Duration::from_secs(24 * 3600);

pub struct Mirror {
    /// A folder has none, and is read where it is.
    address: Option<Url>,
    pub database: Database,
}

impl Mirror {
    pub fn of_this_user(places: &Places) -> Result<Self> {
        let named = std::env::var_os(VARIABLE).filter(|text| !text.is_empty()).unwrap_or_else(|| OSV.into());
        let in_place = |path: &Path| Self { address: None, database: Database::at(path, places) };
        let Some(text) = named.to_str().filter(|text| text.contains("://")) else {
            return Ok(in_place(named.as_ref()));
        };
        let unusable = || Error::usage(format!("{VARIABLE} is neither a web address nor a folder")).help("correct it");
        let address = Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).map_err(|_| unusable())?;
        match address.scheme() {
            "file" => Ok(in_place(&address.to_file_path().map_err(|()| unusable())?)),
            "http" | "https" => {
                let copy =
                    places.cache.join(format!("advisories/{:.16}", Sha256::of(address.as_str().as_bytes()).hex()));
                Ok(Self { address: Some(address), ..in_place(&copy) })
            }
            _ => Err(unusable()),
        }
    }

    /// Fetches what has changed. A mirror may lack one ecosystem, which a scan that needs it will say.
    pub fn update(&self, progress: &dyn Progress) -> Result<()> {
        let outcomes = Ecosystem::ALL.map(|ecosystem| self.fetch(ecosystem, MAX_SILENCE, progress));
        if !outcomes.into_iter().collect::<Result<Vec<bool>>>()?.contains(&true) {
            return Err(Error::other("the mirror has no advisories")
                .help(format!("check {VARIABLE}: npm/all.zip and PyPI/all.zip are looked for below it")));
        }
        Ok(())
    }

    /// Like [`Self::fetch`], for one who is waiting to do something else.
    pub(super) fn freshen(&self, ecosystem: Ecosystem, progress: &dyn Progress) -> Result<bool> {
        let (zip, stamp) = self.files(ecosystem);
        let life = zip.metadata().map_or(Duration::ZERO, |zip| (LIFE_PER_MIB * (zip.len() >> 20) as u32).min(MAX_LIFE));
        let since_asked = stamp.metadata().ok().and_then(|stamp| stamp.modified().ok()?.elapsed().ok());
        Ok(since_asked.is_some_and(|since| since < life) || self.fetch(ecosystem, BRIEF_SILENCE, progress)?)
    }

    /// The zip, and what the mirror said of it when it was last asked.
    fn files(&self, ecosystem: Ecosystem) -> (PathBuf, PathBuf) {
        ["zip", "stamp"].map(|ending| self.database.path.join(format!("{ecosystem}.{ending}"))).into()
    }

    /// Tells whether the mirror has that ecosystem.
    fn fetch(&self, ecosystem: Ecosystem, patience: Duration, progress: &dyn Progress) -> Result<bool> {
        let Some(address) = &self.address else { return Ok(true) };
        let builder = client_builder().redirect(redirect_policy(address.password().is_some()));
        let client =
            ClientBuilder::from(builder).timeout(patience).build().map_err(|cause| Error::other(causes(&cause)))?;
        let url = address.join(&format!("{ecosystem}/all.zip")).map_err(Error::other)?;
        let outcome = self.download(&client, url, ecosystem, progress);
        // Dropping it would wait for a name lookup that hangs.
        std::mem::forget(client);
        let origin = address.origin().ascii_serialization();
        outcome.map_err(|error| {
            error
                .context(format!("cannot fetch advisories from {origin}"))
                .help(format!("{VARIABLE} can name a mirror or a folder"))
        })
    }

    fn download(&self, client: &Client, url: Url, ecosystem: Ecosystem, progress: &dyn Progress) -> Result<bool> {
        let failed = |cause: reqwest::Error| Error::other(causes(&cause.without_url()));
        let response = client.get(url).send().map_err(failed)?;
        if response.status() == reqwest::StatusCode::NOT_FOUND {
            return Ok(false);
        }
        let (mut response, (zip, stamp)) = (response.error_for_status().map_err(failed)?, self.files(ecosystem));
        let marks = [ETAG, LAST_MODIFIED, CONTENT_LENGTH].map(|name| response.headers().get(name).cloned());
        let (said, length) = (format!("{marks:?}"), response.content_length().unwrap_or(0));
        // A time tells only the second, and a small zip is as soon fetched as asked about.
        let is_marked = marks[..2].iter().any(Option::is_some) && length >= 1 << 20;
        ensure_private_folder(&self.database.path)?;
        if !(is_marked && zip.exists() && std::fs::read_to_string(&stamp).is_ok_and(|known| known == said)) {
            progress.status(&format!("fetching advisories for {ecosystem}"));
            progress.expect_bytes(length);
            let (mut draft, mut chunk, mut size) = (AtomicFile::create(&zip, Access::Private)?, vec![0; 128 << 10], 0);
            while let count @ 1.. = response.read(&mut chunk).map_err(|cause| Error::other(causes(&cause)))? {
                size += count as u64;
                if size.max(length) > MAX_ZIP_BYTES {
                    return Err(Error::malformed(format!("they are past the limit of {}", ByteSize(MAX_ZIP_BYTES))));
                }
                draft.write_all(&chunk[..count]).cannot("write", &zip)?;
                progress.received_bytes(count as u64);
            }
            zip_index::open(std::io::BufReader::new(draft.file()))?;
            draft.commit()?;
        }
        write_atomically(&stamp, said.as_bytes(), Access::Private).map(|()| true)
    }
}
