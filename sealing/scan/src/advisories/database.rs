//! A zip of advisories, or a folder of advisories and such zips.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;
use sealcask_manifests::{Error, Purl, Result, Span};
use sealcask_places::{Places, read_file};
use serde_json::Value;
use walkdir::WalkDir;

use super::record::{self, Ecosystem};
use super::zip_index::{self, Index};

pub struct Database {
    pub path: PathBuf,
    pub max_age: Span,
    cache: PathBuf,
}

/// What a database has for some packages.
#[derive(Default)]
pub(crate) struct Selection {
    /// Those that name one of them, at any version, by id.
    pub advisories: BTreeMap<String, Value>,
    /// Why finding nothing would prove nothing.
    pub flaws: Vec<String>,
    newest: BTreeMap<Ecosystem, Timestamp>,
}

impl Database {
    pub fn at(path: &Path, places: &Places) -> Self {
        Self {
            path: path.to_owned(),
            max_age: Span::from_seconds(7 * 24 * 3600),
            cache: places.cache.join("advisories"),
        }
    }

    /// What keeps it from serving for any bundle at all.
    pub fn flaws(&self) -> Vec<String> {
        self.select_keys(&Ecosystem::ALL.into(), &BTreeSet::new()).flaws
    }

    pub(crate) fn select(&self, packages: &BTreeSet<&Purl>) -> Selection {
        let keys = packages.iter().filter_map(|package| Some(Ecosystem::of(package)?.key(&package.name)));
        self.select_keys(&packages.iter().filter_map(|package| Ecosystem::of(package)).collect(), &keys.collect())
    }

    fn select_keys(&self, ecosystems: &BTreeSet<Ecosystem>, keys: &BTreeSet<String>) -> Selection {
        let (mut selection, place) = (Selection::default(), self.path.display());
        if !self.path.exists() {
            selection.flaws.push(format!("the advisory database is missing from {place}"));
            return selection;
        }
        let unreadable = |cause: String| format!("part of the advisory database in {place} cannot be read: {cause}");
        let (zips, loose) = self.files().unwrap_or_else(|error| {
            selection.flaws.push(unreadable(error.summary()));
            Default::default()
        });
        let zipped = zips.iter().map(|zip| (zip.as_path(), zip_index::read(zip, keys, &self.cache)));
        for (path, outcome) in zipped.chain([(self.path.as_path(), read_loose(&loose, keys))]) {
            match outcome {
                Ok((index, advisories)) => {
                    selection.flaws.extend(index.first_unreadable.clone().map(unreadable));
                    selection.add(path, &index, advisories);
                }
                Err(error) => selection.flaws.push(unreadable(error.in_file(path).summary())),
            }
        }
        let max_age = SignedDuration::try_from(self.max_age.duration()).unwrap_or(SignedDuration::MAX);
        if selection.newest.is_empty() {
            selection.flaws.push(format!("the advisory database in {place} is empty"));
            return selection;
        }
        for ecosystem in ecosystems {
            selection.flaws.extend(match selection.newest.get(ecosystem) {
                None => Some(format!("the advisory database in {place} is empty for {ecosystem}")),
                Some(newest) => (Timestamp::now().duration_since(*newest) > max_age).then(|| {
                    format!("the advisory database in {place} is old: it has nothing for {ecosystem} after {newest:.0}")
                }),
            });
        }
        selection
    }

    /// The zips, and the advisories that are files of their own.
    fn files(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        if self.path.is_file() {
            return Ok((vec![self.path.clone()], Vec::new()));
        }
        let is_shown =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let entries =
            WalkDir::new(&self.path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown);
        let entries: Vec<_> = entries.collect::<Result<_, _>>().map_err(Error::other)?;
        let ending = |is_wanted: fn(&str) -> bool| {
            let wanted =
                entries.iter().filter(|it| it.file_type().is_file() && is_wanted(&it.file_name().to_string_lossy()));
            wanted.map(|entry| entry.path().to_owned()).collect()
        };
        Ok((ending(|name| name.ends_with(".zip")), ending(record::is_advisory)))
    }
}

impl Selection {
    fn add(&mut self, path: &Path, index: &Index, advisories: Vec<Value>) {
        // An advisory that is dated in the future must not keep an old zip young.
        let written =
            path.metadata().ok().filter(|it| it.is_file()).and_then(|it| Timestamp::try_from(it.modified().ok()?).ok());
        for (ecosystem, time) in &index.newest {
            let newest = self.newest.entry(*ecosystem).or_default();
            *newest = written.unwrap_or(*time).min(*time).max(*newest);
        }
        let modified = |advisory: &Value| advisory["modified"].as_str()?.parse::<Timestamp>().ok();
        for advisory in advisories {
            let known = self.advisories.entry(advisory["id"].as_str().unwrap_or_default().to_owned()).or_default();
            if modified(known) <= modified(&advisory) {
                *known = advisory;
            }
        }
    }
}

fn read_loose(files: &[PathBuf], keys: &BTreeSet<String>) -> Result<(Index, Vec<Value>)> {
    fn read<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
        record::parse(&path.to_string_lossy(), &read_file(path, record::MAX_BYTES)?)
            .map_err(|error| error.in_file(path))
    }
    let index = Index::of(files.par_iter().map(|path| read(path)).enumerate().collect());
    let advisories = index.naming(keys).into_iter().map(|number| read(&files[number])).collect::<Result<_>>()?;
    Ok((index, advisories))
}
