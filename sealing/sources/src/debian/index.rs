//! What a mirror offers, as far as Debian has signed it.

use std::collections::HashMap;
use std::io::Read;

use jiff::Timestamp;
use sealcask_manifests::{Error, Integrity, Platform, Result, Sha256};
use sealcask_tree::{Content, Node};
use url::Url;

use super::mirrors::Mirrors;
use super::signature::Verifier;
use super::{RELEASE, archive};
use crate::Sources;
use crate::any_archive::{damaged, decompressed};
use crate::fetch::check_hash;

const MAX_LIST_BYTES: u64 = 256 << 20;
const KEYRING: &str = "debian-archive-keyring";

pub(super) struct Record {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) depends: String,
    pub(super) file: String,
    pub(super) sha256: Sha256,
    pub(super) size: u64,
}

/// The newest version of each package.
pub(super) struct Index(HashMap<String, Record>);

/// One suite as the mirror gave it.
struct Unverified {
    name: String,
    release: Vec<u8>,
    list: Content,
}

impl Index {
    pub(super) fn read(sources: &Sources, mirrors: &Mirrors, platform: Platform) -> Result<Self> {
        sources.progress.status("reading Debian's index");
        sources.downloads.check_online("Debian's index")?;
        let list = format!("main/binary-{}/Packages.xz", platform.architecture());
        let (mut index, mut suites) = (Self(HashMap::new()), Vec::new());
        for (mirror, name) in [(&mirrors.main, RELEASE.to_owned()), (&mirrors.security, format!("{RELEASE}-security"))]
        {
            let get = |file: &str| get(sources, mirror, &format!("dists/{name}/{file}"));
            let (release, list) = (get("InRelease")?, sources.spool.add_bytes(&get(&list)?)?);
            index.add(&list)?;
            suites.push(Unverified { name, release, list });
        }
        // The keys come by way of the unchecked index. Only those whose fingerprints we know will count.
        let keys = mirrors.address_of(&index.get(KEYRING)?.file)?;
        let keys = sources.downloads.fetch_unpinned(KEYRING, &sources.downloads.remote(&keys)?)?;
        let is_keyring = |name: &str| name == format!("usr/share/keyrings/{KEYRING}.gpg");
        let keys = archive::files(&keys, &sources.spool, |name| "/keys".parse().ok().filter(|_| is_keyring(name)))?;
        let keys = keys.get("/keys").and_then(Node::content).map(Content::bytes).transpose()?;
        let verifier = Verifier::new(sources, keys.unwrap_or_default())?;
        suites.iter().try_for_each(|suite| suite.check(sources, &verifier, &list)).map(|()| index)
    }

    pub(super) fn get(&self, name: &str) -> Result<&Record> {
        self.0
            .get(name)
            .ok_or_else(|| Error::other(format!("the Debian mirror has no `{name}`")).help("use another mirror"))
    }

    fn add(&mut self, list: &Content) -> Result<()> {
        let mut text = String::new();
        decompressed(list)?.take(MAX_LIST_BYTES).read_to_string(&mut text).map_err(damaged)?;
        for record in text.split("\n\n").filter_map(Record::parse) {
            let is_newer = |known: &Record| deb_version::compare_versions(&record.version, &known.version).is_gt();
            if self.0.get(&record.name).is_none_or(is_newer) {
                self.0.insert(record.name.clone(), record);
            }
        }
        Ok(())
    }
}

impl Record {
    fn parse(paragraph: &str) -> Option<Self> {
        let text = |key| field(paragraph, key).map(str::to_owned);
        Some(Self {
            name: text("Package")?,
            version: text("Version").filter(|version| is_version(version))?,
            depends: text("Depends").unwrap_or_default(),
            file: text("Filename")?,
            sha256: format!("sha256:{}", field(paragraph, "SHA256")?).parse().ok()?,
            size: field(paragraph, "Size")?.parse().ok()?,
        })
    }
}

/// Versions are compared before the index is known to be Debian's, and the comparison takes only sound ones.
fn is_version(text: &str) -> bool {
    let has_sound_epoch = text.split_once(':').is_none_or(|(epoch, _)| epoch.parse::<u8>().is_ok());
    has_sound_epoch && text.is_ascii() && text.split(|it: char| !it.is_ascii_digit()).all(|number| number.len() < 19)
}

impl Unverified {
    fn check(&self, sources: &Sources, verifier: &Verifier, list: &str) -> Result<()> {
        let release = verifier.signed_text(&self.name, &self.release)?;
        let listed = release.lines().filter(|line| line.ends_with(&format!(" {list}")));
        let mut hashes = listed.filter_map(|line| format!("sha256:{}", line.split_whitespace().next()?).parse().ok());
        let hash = hashes.next().filter(|_| field(&release, "Codename") == Some(&self.name)).ok_or_else(|| {
            Error::mismatch(format!("the mirror gives another suite's index for Debian's {}", self.name))
                .help("use another mirror")
        })?;
        check_hash(&format!("the index of Debian's {}", self.name), &self.list, Integrity::Sha256(hash))
            .map_err(|error| error.help("if the mirror is just being updated, try again in a few minutes"))?;
        let end = field(&release, "Valid-Until").map(|date| date.replace("UTC", "GMT"));
        let end = end.and_then(|date| jiff::fmt::rfc2822::parse(&date).ok()).map(|end| end.timestamp());
        if let Some(end) = end.filter(|end| *end < Timestamp::now()) {
            sources.progress.warning(&format!("the mirror's {} expired at {end:.0}, and may lack fixes", self.name));
        }
        Ok(())
    }
}

fn get(sources: &Sources, mirror: &Url, file: &str) -> Result<Vec<u8>> {
    let remote = sources.downloads.remote(&mirror.join(file).map_err(Error::other)?)?;
    remote.get("*/*")?.ok_or_else(|| {
        Error::other(format!("the Debian mirror has no {file}")).with("address", remote.shown()).help(
            "set SEALCASK_DEBIAN_MIRROR to the address of a mirror and, after a space, one of its security archive",
        )
    })
}

/// The first line of a field in a paragraph, as deb822(5) has them.
pub(super) fn field<'a>(paragraph: &'a str, key: &str) -> Option<&'a str> {
    paragraph.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(str::trim)
}
