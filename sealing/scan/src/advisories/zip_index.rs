//! Which members of a zip name which package. npm's has hundreds of thousands, so the answer is kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use rayon::prelude::*;
use sealcask_manifests::{ByteSize, Error, IoContext, Result, Sha256};
use sealcask_places::{Access, ensure_private_folder, read_bounded, write_atomically};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zip::ZipArchive;

use super::record::{self, Ecosystem, Head};

pub(super) const MAX_ZIP_BYTES: u64 = 2 << 30;
/// A smaller one is read again in next to no time.
const MIN_KEPT_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Index {
    /// Tells the file that it was made from.
    stamp: (u64, u64, i64, i64),
    pub newest: BTreeMap<Ecosystem, Timestamp>,
    pub first_unreadable: Option<String>,
    pub members: HashMap<String, Vec<usize>>,
}

impl Index {
    /// Each head comes with the number of its file.
    pub(super) fn of(heads: Vec<(usize, Result<Head>)>) -> Self {
        let mut index = Self::default();
        for (number, head) in heads {
            index.first_unreadable = index.first_unreadable.or(head.as_ref().err().map(Error::summary));
            for (head, (ecosystem, key)) in head.iter().flat_map(|head| head.packages().map(move |it| (head, it))) {
                index.members.entry(key).or_default().push(number);
                let newest = index.newest.entry(ecosystem).or_insert(Timestamp::UNIX_EPOCH);
                *newest = head.modified().max(*newest);
            }
        }
        index
    }

    pub(super) fn naming(&self, keys: &BTreeSet<String>) -> BTreeSet<usize> {
        keys.iter().filter_map(|key| self.members.get(key)).flatten().copied().collect()
    }
}

/// The zip's index, and its advisories that name one of `keys`.
pub(super) fn read(path: &Path, keys: &BTreeSet<String>, cache: &Path) -> Result<(Index, Vec<Value>)> {
    let mut file = File::open(path).cannot("read", path)?;
    let found = file.metadata().cannot("read", path)?;
    if found.len() > MAX_ZIP_BYTES {
        return Err(Error::malformed(format!("it is past the limit of {}", ByteSize(MAX_ZIP_BYTES))));
    }
    let stamp = (found.ino(), found.len(), found.ctime(), found.ctime_nsec());
    let whole_path = path.canonicalize().cannot("read", path)?;
    let kept = cache.join(format!("{}.index", Sha256::of(whole_path.as_os_str().as_encoded_bytes()).hex()));
    let known = read_bounded(&kept, MAX_ZIP_BYTES).ok().and_then(|bytes| serde_json::from_slice::<Index>(&bytes).ok());
    let index = match known.filter(|index| index.stamp == stamp) {
        Some(index) => index,
        None => {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).cannot("read", path)?;
            let index = Index { stamp, ..index(&bytes)? };
            if found.len() >= MIN_KEPT_BYTES
                && let Ok(text) = serde_json::to_vec(&index)
            {
                // Failing to keep it costs only time.
                let _ = ensure_private_folder(cache).and_then(|()| write_atomically(&kept, &text, Access::Private));
            }
            index
        }
    };
    let wanted = index.naming(keys);
    if wanted.is_empty() {
        return Ok((index, Vec::new()));
    }
    let mut zip = open(BufReader::new(file))?;
    let advisories = wanted.into_iter().filter_map(|number| member(&mut zip, number)).collect::<Result<_>>()?;
    Ok((index, advisories))
}

pub(super) fn open<R: Read + Seek>(zip: R) -> Result<ZipArchive<R>> {
    ZipArchive::new(zip).map_err(|cause| Error::malformed("it is not a zip").with("cause", cause))
}

fn index(bytes: &[u8]) -> Result<Index> {
    let zip = open(Cursor::new(bytes))?;
    let heads = (0..zip.len()).into_par_iter().map_with(zip, |zip, number| Some((number, member(zip, number)?)));
    Ok(Index::of(heads.flatten().collect()))
}

/// `None` if it is some other kind of file.
fn member<T: serde::de::DeserializeOwned>(zip: &mut ZipArchive<impl Read + Seek>, number: usize) -> Option<Result<T>> {
    let mut read = || {
        let file = zip.by_index(number).map_err(Error::malformed)?;
        let (name, mut bytes) = (String::from_utf8_lossy(file.name_raw()).into_owned(), Vec::new());
        if !record::is_advisory(&name) {
            return Ok(None);
        }
        file.take(record::MAX_BYTES).read_to_end(&mut bytes).cannot("unpack", &name)?;
        record::parse(&name, &bytes).map(Some).map_err(|error| error.with("file", name))
    };
    read().transpose()
}
