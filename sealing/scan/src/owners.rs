//! Which package a file of the app belongs to.

use std::collections::HashMap;

use sealcask_host::Opened;
use sealcask_manifests::layout::{APP, PROJECT};
use sealcask_manifests::{Entry, EntryKind, Layer, Manifest, Purl, Result};

const MAX_FILE_BYTES: u64 = 32 << 20;
const NOT_RUN: [&str; 5] = ["test", "tests", "__tests__", "scripts", "examples"];

pub struct Owners<'a> {
    manifest: &'a Manifest,
    /// A file or a folder, with all below it that no other claims.
    claims: HashMap<String, &'a Purl>,
}

impl<'a> Owners<'a> {
    pub fn of(bundle: &'a Opened) -> Result<Self> {
        let manifest = bundle.image.manifest();
        let (python, others): (Vec<_>, Vec<_>) =
            manifest.packages.iter().filter(|it| it.layer == Layer::App).partition(|it| it.purl.ecosystem == "pypi");
        let mut claims = HashMap::from([(PROJECT.to_owned(), &manifest.server)]);
        for package in others {
            // A member of a workspace is linked into `node_modules`.
            let folder = match manifest.entry(package.path.as_str()) {
                Some(EntryKind::Link { target }) => format!("{APP}/{}", target.trim_start_matches("../")),
                _ => package.path.to_string(),
            };
            claims.insert(folder, &package.purl);
        }
        // Python's packages share one folder, and each lists its own files.
        let plain = |path: &str| path.to_lowercase().replace(['.', '-'], "_");
        let listers: HashMap<String, _> = python
            .into_iter()
            .map(|it| (plain(&format!("{}/{}-{}.dist-info/RECORD", it.path, it.purl.name, it.purl.version)), it))
            .collect();
        let is_record =
            |entry: &Entry| entry.path.file_name() == "RECORD" && listers.contains_key(&plain(entry.path.as_str()));
        for (record, content) in read(bundle, &is_record)? {
            let (package, listed) = (listers[&plain(record.path.as_str())], String::from_utf8_lossy(&content));
            let files = listed.lines().filter_map(|line| line.split(',').next());
            claims.extend(files.map(|file| (format!("{}/{file}", package.path), &package.purl)));
        }
        Ok(Self { manifest, claims })
    }

    /// Its package, and the rest of its path.
    pub(crate) fn owner<'p>(&self, path: &'p str) -> Option<(&'a Purl, &'p str)> {
        let mut ends = [path.len()].into_iter().chain(path.rmatch_indices('/').map(|(end, _)| end));
        let (end, owner) = ends.find_map(|end| Some((end, *self.claims.get(&path[..end])?)))?;
        Some((owner, if end == path.len() { path } else { &path[end..] }))
    }

    /// Whether it is JavaScript or Python, or TypeScript that is run as it is.
    pub(crate) fn is_code(&self, entry: &Entry) -> bool {
        let has_ending = |path: &str, endings: &[&str]| {
            path.rsplit_once('.').is_some_and(|(stem, it)| endings.contains(&it) && !stem.ends_with(".d"))
        };
        let is_typescript = |path: &str| has_ending(path, &["ts", "mts", "cts", "tsx"]);
        [".js", ".mjs", ".cjs", ".jsx", ".py"].iter().any(|ending| entry.path.as_str().ends_with(ending))
            || (is_typescript(entry.path.as_str()) && self.manifest.entry_point.iter().any(|word| is_typescript(word)))
    }

    /// The server's own scripts, less its tests and examples.
    pub fn own_code(&self, bundle: &Opened) -> Result<Vec<Vec<u8>>> {
        let is_own = |(owner, rest): (&Purl, &str)| {
            *owner == self.manifest.server
                && !rest.split('/').any(|name| name == "node_modules" || NOT_RUN.contains(&name))
        };
        let is_wanted = |entry: &Entry| {
            self.is_code(entry)
                && entry.kind.size() <= MAX_FILE_BYTES
                && self.owner(entry.path.as_str()).is_some_and(is_own)
        };
        Ok(read(bundle, &is_wanted)?.into_iter().map(|(_, content)| content).collect())
    }
}

/// The files of the app that are `wanted` and not empty, checked against their hashes.
pub(crate) fn read<'a>(
    Opened { image, source }: &'a Opened,
    wanted: &dyn Fn(&Entry) -> bool,
) -> Result<Vec<(&'a Entry, Vec<u8>)>> {
    let is_wanted = |entry: &Entry| matches!(entry.kind, EntryKind::File { size: 1.., .. }) && wanted(entry);
    let entries = Vec::from_iter(image.entries(Layer::App).filter(|entry| is_wanted(entry)));
    let contents = if entries.is_empty() { Vec::new() } else { image.read_files(&**source, Layer::App, &is_wanted)? };
    Ok(entries.into_iter().zip(contents).collect())
}
