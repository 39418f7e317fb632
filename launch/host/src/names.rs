//! Which digest each name stands for. This is trusted, so it is kept in `config/` and not in the store.
//!
//! The fleet's names are in its one record, and hide the user's own of the same name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use sealcask_manifests::{Error, IoContext, Manifest, Name, Purl, Release, Result, Sha256, json};
use sealcask_places::{Access, FileLock, list_folder, read_if_present, write_atomically};
use sealcask_supervisor::{AuditEvent, Homes, Subject};
use sealcask_verifier::Image;
use serde::{Deserialize, Serialize};

use crate::fleet::Fleet;
use crate::host::Host;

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
    host: Host,
    folder: PathBuf,
}

/// The right to change names. Others wait until it is dropped.
pub struct NamesTurn<'a> {
    names: &'a Names,
    _lock: FileLock,
}

impl Names {
    pub(crate) fn new(host: &Host) -> Self {
        Self { host: host.clone(), folder: host.places().config.join("names") }
    }

    pub fn get(&self, name: &Name) -> Result<Option<Binding>> {
        self.fleets()?.remove(name).map_or_else(|| self.own(name), |binding| Ok(Some(binding)))
    }

    fn fleets(&self) -> Result<BTreeMap<Name, Binding>> {
        Ok(self.host.fleet()?.map(|fleet| fleet.bindings).unwrap_or_default())
    }

    fn own(&self, name: &Name) -> Result<Option<Binding>> {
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
            let known = self.all().unwrap_or_default();
            match sealcask_manifests::text::nearest(name.as_str(), known.iter().map(|(name, _)| name.as_str())) {
                Some(near) => error.help(format!("did you mean `{near}`?")),
                None => error.help("`sealcask list` shows those that are; `add` or `install` brings another"),
            }
        })
    }

    /// Sorted by name.
    pub fn all(&self) -> Result<Vec<(Name, Binding)>> {
        Ok(Vec::from_iter(BTreeMap::from_iter(self.with_hidden()?)))
    }

    /// The user's own, and then the fleet's.
    fn with_hidden(&self) -> Result<Vec<(Name, Binding)>> {
        let with_binding = |name| self.own(&name).map(|binding| Some((name, binding?))).transpose();
        self.names()?.into_iter().filter_map(with_binding).chain(self.fleets()?.into_iter().map(Ok)).collect()
    }

    /// Every name's bundle, and the one before it unless that is `revoked`.
    pub(crate) fn digests(&self, revoked: &BTreeSet<Sha256>) -> Result<BTreeSet<Sha256>> {
        let needed = |(_, it): (Name, Binding)| [Some(it.digest), it.previous.filter(|it| !revoked.contains(it))];
        Ok(self.with_hidden()?.into_iter().flat_map(needed).flatten().collect())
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
        Homes::of(self.host.places(), name).settle(|| {
            let server = self.get(name)?.map(|binding| binding.release.server).or(last_was.cloned());
            Ok((server, self.host.own_seals().all()?.values().map(|key| key.id()).collect()))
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

impl Binding {
    /// What `replaced` becomes when its name is given to `image`.
    fn after(replaced: Option<Self>, image: &Image, origin: Option<String>) -> Self {
        match replaced {
            Some(same) if same.digest == image.digest() => Self { origin: origin.or(same.origin.clone()), ..same },
            replaced => {
                let previous_origin = replaced.as_ref().and_then(|old| old.origin.clone());
                let (previous, previous_release) = replaced.map(|old| (old.digest, old.release)).unzip();
                let (digest, release) = (image.digest(), Release::of(image.manifest()));
                Self { format: FORMAT, digest, release, previous, previous_release, origin, previous_origin }
            }
        }
    }
}

impl NamesTurn<'_> {
    /// Makes the image's name stand for it.
    pub fn bind(&self, image: &Image, origin: Option<String>) -> Result<()> {
        let name = &image.manifest().name;
        self.names.settle_homes(name, None)?;
        let before = self.names.get(name)?;
        let after = Binding::after(before.clone(), image, origin);
        match self.fleet_with(name)? {
            Some(mut fleet) => {
                fleet.bindings.insert(name.clone(), after.clone());
                fleet.write(self.names.host.places())?;
            }
            None => self.write_own(name, &after)?,
        }
        self.record(name, before.as_ref(), Some(&after));
        Ok(())
    }

    pub fn remove(&self, name: &Name) -> Result<()> {
        self.names.settle_homes(name, None)?;
        let (before, path) = (self.names.get(name)?, self.names.path(name));
        if path.exists() {
            fs::remove_file(&path).cannot("remove", &path)?;
        }
        if let Some(mut fleet) = self.fleet_with(name)? {
            fleet.bindings.remove(name);
            fleet.write(self.names.host.places())?;
        }
        self.record(name, before.as_ref(), None);
        Ok(())
    }

    /// Puts `fleet` in force with these bundles, each with its origin, in place of the last one and all of its own.
    pub fn adopt_fleet(&self, mut fleet: Fleet, bundles: &[(Image, Option<String>)]) -> Result<()> {
        let (host, before) = (&self.names.host, BTreeMap::from_iter(self.names.all()?));
        for (image, origin) in bundles {
            let name = &image.manifest().name;
            self.names.settle_homes(name, None)?;
            fleet.approved.insert(name.clone(), image.digest());
            fleet.bindings.insert(name.clone(), Binding::after(before.get(name).cloned(), image, origin.clone()));
        }
        if let Some(last) = host.fleet()? {
            for (name, binding) in last.bindings.iter().filter(|(name, _)| !fleet.approved.contains_key(*name)) {
                self.names.settle_homes(name, None)?;
                if last.approved.get(name) != Some(&binding.digest) {
                    // The user has put it in the fleet's place, so it stays.
                    self.write_own(name, binding)?;
                }
            }
            let once_approved: BTreeSet<Sha256> = last.approved.into_values().chain(last.withdrawn).collect();
            fleet.withdrawn =
                &(&once_approved & &host.store().digests()?) - &fleet.approved.values().copied().collect();
        }
        fleet.write(host.places())?;
        let after = BTreeMap::from_iter(self.names.all()?);
        let names: BTreeSet<&Name> = before.keys().chain(after.keys()).collect();
        names.into_iter().for_each(|name| self.record(name, before.get(name), after.get(name)));
        Ok(())
    }

    fn fleet_with(&self, name: &Name) -> Result<Option<Fleet>> {
        Ok(self.names.host.fleet()?.filter(|fleet| fleet.bindings.contains_key(name)))
    }

    fn write_own(&self, name: &Name, binding: &Binding) -> Result<()> {
        write_atomically(&self.names.path(name), json::to_pretty(binding)?.as_bytes(), Access::Private)
    }

    fn record(&self, name: &Name, before: Option<&Binding>, after: Option<&Binding>) {
        let replaced = before.map(|binding| binding.digest);
        let (digest, event) = match (replaced, after) {
            (_, Some(Binding { digest, release, origin, .. })) if replaced != Some(*digest) => {
                (*digest, AuditEvent::Install { version: release.version.clone(), origin: origin.clone(), replaced })
            }
            (Some(digest), None) => (digest, AuditEvent::Removal),
            _ => return,
        };
        self.names.host.audit().record(Subject::bundle(name.as_str(), digest), &event);
    }
}
