//! Which digest each name stands for. This is trusted, so it is kept in `config/` and not in the store.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use sealcask_manifests::{Error, IoContext, Manifest, Name, Purl, Release, Result, Sha256, json};
use sealcask_places::{Access, FileLock, Places, list_folder, read_if_present, write_atomically};
use sealcask_supervisor::Homes;
use sealcask_verifier::Image;
use serde::{Deserialize, Serialize};

use crate::own_seals::OwnSeals;

const FORMAT: u32 = 1;
const MAX_BINDING_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    format: u32,
    pub digest: Sha256,
    /// Kept here so that emptying the store does not open the way to a downgrade.
    pub release: Release,
    /// What the name stood for before.
    pub previous: Option<Sha256>,
    previous_release: Option<Release>,
    /// The `oci://` reference that it was installed from.
    pub origin: Option<String>,
    pub previous_origin: Option<String>,
}

pub struct Names {
    places: Places,
    folder: PathBuf,
}

/// The right to change names. Others wait until it is dropped.
pub struct NamesTurn<'a> {
    names: &'a Names,
    _lock: FileLock,
}

impl Names {
    pub(crate) fn new(places: &Places) -> Self {
        Self { places: places.clone(), folder: places.config.join("names") }
    }

    pub fn get(&self, name: &Name) -> Result<Option<Binding>> {
        let path = self.path(name);
        let parse = |bytes: Vec<u8>| {
            json::parse_format(&bytes, &format!("the record of `{name}`"), FORMAT, |binding: &Binding| binding.format)
                .map_err(|error| error.in_file(&path).help("delete that file and install the bundle again"))
        };
        read_if_present(&path, MAX_BINDING_BYTES)?.map(parse).transpose()
    }

    /// Like [`Self::get`], with an error that suggests a name.
    pub fn require(&self, name: &Name) -> Result<Binding> {
        self.get(name)?.ok_or_else(|| {
            let error = Error::other(format!("no bundle named `{name}` is installed"));
            let known = self.names().unwrap_or_default();
            match sealcask_manifests::text::nearest(name.as_str(), known.iter().map(Name::as_str)) {
                Some(near) => error.help(format!("did you mean `{near}`?")),
                None => error.help("`sealcask list` shows those that are; `add` or `install` brings another"),
            }
        })
    }

    /// Sorted by name.
    pub fn all(&self) -> Result<Vec<(Name, Binding)>> {
        let with_binding = |name| self.get(&name).map(|binding| Some((name, binding?))).transpose();
        self.names()?.into_iter().filter_map(with_binding).collect()
    }

    /// Every name's bundle, and the one before it unless that is `revoked`.
    pub(crate) fn digests(&self, revoked: &BTreeSet<Sha256>) -> Result<BTreeSet<Sha256>> {
        let needed = |(_, it): (Name, Binding)| [Some(it.digest), it.previous.filter(|it| !revoked.contains(it))];
        Ok(self.all()?.into_iter().flat_map(needed).flatten().collect())
    }

    /// Refuses a manifest that is older than the one its name stands for.
    pub fn check_no_downgrade(&self, manifest: &Manifest) -> Result<()> {
        let (name, offered) = (&manifest.name, Release::of(manifest));
        match self.get(name)? {
            Some(current) if offered.is_older_than(&current.release) => {
                Err(Error::refused(format!("this bundle is older than the `{name}` that is installed"))
                    .with("installed", current.release)
                    .with("offered", offered)
                    .help("if you mean to go back, pass `--allow-downgrade`"))
            }
            _ => Ok(()),
        }
    }

    /// Gives each home that has no package yet to the one that `name` stands for, or else to the one it `last_was`.
    pub fn settle_homes(&self, name: &Name, last_was: Option<&Purl>) -> Result<()> {
        Homes::of(&self.places, name).settle(|| {
            let server = self.get(name)?.map(|binding| binding.release.server).or(last_was.cloned());
            Ok((server, OwnSeals::new(&self.places).all()?.values().map(|key| key.id()).collect()))
        })
    }

    pub fn turn(&self) -> Result<NamesTurn<'_>> {
        Ok(NamesTurn { names: self, _lock: FileLock::exclusive(&self.folder.join(".lock"))? })
    }

    fn names(&self) -> Result<BTreeSet<Name>> {
        let name_of = |path: PathBuf| path.file_name()?.to_str()?.strip_suffix(".json")?.parse().ok();
        Ok(list_folder(&self.folder)?.into_iter().filter_map(name_of).collect())
    }

    fn path(&self, name: &Name) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }
}

impl NamesTurn<'_> {
    /// Makes the image's name stand for it.
    pub fn bind(&self, image: &Image, origin: Option<String>) -> Result<()> {
        let (name, digest) = (&image.manifest().name, image.digest());
        self.names.settle_homes(name, None)?;
        let binding = match self.names.get(name)? {
            Some(same) if same.digest == digest => Binding { origin: origin.or(same.origin.clone()), ..same },
            replaced => {
                let previous_origin = replaced.as_ref().and_then(|old| old.origin.clone());
                let (previous, previous_release) = replaced.map(|old| (old.digest, old.release)).unzip();
                let release = Release::of(image.manifest());
                Binding { format: FORMAT, digest, release, previous, previous_release, origin, previous_origin }
            }
        };
        write_atomically(&self.names.path(name), json::to_pretty(&binding)?.as_bytes(), Access::Private)
    }

    pub fn remove(&self, name: &Name) -> Result<()> {
        self.names.settle_homes(name, None)?;
        fs::remove_file(self.names.path(name)).cannot("remove", self.names.path(name))
    }
}
