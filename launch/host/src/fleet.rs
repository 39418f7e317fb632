//! `config/fleet.json`: the fleet file that is in force, and what its names stand for. One write changes all of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use sealcask_manifests::{Error, Name, Result, Sha256, Signer, json};
use sealcask_options::LaunchOptions;
use sealcask_places::{Access, Places, read_if_present, write_atomically};
use sealcask_verifier::{Policies, TrustedManifest};
use serde::{Deserialize, Serialize};

use crate::bundle_ref::Pin;
use crate::fleet_file::FleetFile;
use crate::host::Host;
use crate::names::Binding;
use crate::other_writers;

const FORMAT: u32 = 1;
const MAX_RECORD_BYTES: u64 = 16 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fleet {
    format: u32,
    /// A path, or an `oci://` reference.
    pub origin: String,
    /// Where the file's relative paths start.
    pub folder: Option<PathBuf>,
    pub text: String,
    /// Those who counted. A local file has none.
    pub signers: BTreeSet<Signer>,
    #[serde(skip)]
    pub file: FleetFile,
    pub approved: BTreeMap<Name, Sha256>,
    /// They are the approved bundles, unless the user has since replaced or removed one.
    pub(crate) bindings: BTreeMap<Name, Binding>,
    /// Bundles that were approved once, and may still be in the store.
    pub(crate) withdrawn: BTreeSet<Sha256>,
}

impl Fleet {
    /// One that approves nothing yet.
    pub fn new(origin: String, folder: Option<PathBuf>, bytes: &[u8]) -> Result<Self> {
        let (file, text) = (FleetFile::parse(bytes, folder.as_deref())?, sealcask_manifests::text::decode(bytes)?.text);
        let (signers, approved, bindings, withdrawn) = Default::default();
        Ok(Self { format: FORMAT, origin, folder, text, signers, file, approved, bindings, withdrawn })
    }

    pub(crate) fn read(places: &Places) -> Result<Option<Self>> {
        let path = places.fleet();
        let Some(bytes) = read_if_present(&path, MAX_RECORD_BYTES)? else { return Ok(None) };
        other_writers::check_none(&path)?;
        let fleet = json::parse_format(&bytes, "the record of the fleet", FORMAT, |fleet: &Self| fleet.format);
        let fleet =
            fleet.and_then(|it| Ok(Self { file: FleetFile::parse(it.text.as_bytes(), it.folder.as_deref())?, ..it }));
        fleet.map(Some).map_err(|error| error.in_file(&path).help("delete it, and run `sealcask sync` again"))
    }

    pub(crate) fn write(&self, places: &Places) -> Result<()> {
        write_atomically(&places.fleet(), json::to_pretty(self)?.as_bytes(), Access::Private)
    }

    /// The approved bundles that their names stand for.
    pub fn pins(&self) -> impl Iterator<Item = Pin> {
        let installed =
            self.bindings.iter().filter(|(name, binding)| self.approved.get(*name) == Some(&binding.digest));
        installed.map(|(name, binding)| Pin { name: name.clone(), digest: binding.digest })
    }

    /// Whether `policies` revoke everyone who signed it.
    pub fn is_disowned_by(&self, policies: &Policies) -> bool {
        let is_revoked = |signer| policies.files().any(|file| file.policy.revoked.has_signer(signer));
        !self.signers.is_empty() && self.signers.iter().all(is_revoked)
    }

    pub fn whom_to_ask(&self) -> String {
        self.file.contact.clone().unwrap_or_else(|| format!("whoever keeps {}", self.origin))
    }
}

impl Host {
    /// `None` if `sync` has never run.
    pub fn fleet(&self) -> Result<Option<Fleet>> {
        Fleet::read(self.places())
    }

    /// Whether the fleet decides which bundle `name` stands for.
    pub fn is_fleets(&self, name: &Name) -> bool {
        self.fleet().ok().flatten().is_some_and(|fleet| fleet.pins().any(|pin| pin.name == *name))
    }

    /// Deletes the bundles that the fleet no longer approves, even those that a config pins. One that runs stays for now.
    pub fn collect_withdrawn(&self) -> Result<()> {
        let withdrawn = self.fleet()?.map(|fleet| fleet.withdrawn).unwrap_or_default();
        if withdrawn.is_disjoint(&self.store().digests()?) {
            return Ok(());
        }
        self.collect(|| Ok(&self.store().digests()? - &withdrawn)).map(drop)
    }

    /// `policies` less the fleet's own word.
    pub fn without_fleet(&self, mut policies: Policies) -> Policies {
        policies.narrowing.retain(|file| file.path != Some(self.places().fleet()));
        policies
    }

    /// `launch` with the fleet's grants. `None` unless this very bundle is approved.
    pub(crate) fn with_fleet_grants(
        &self,
        trusted: &TrustedManifest,
        launch: &LaunchOptions,
    ) -> Result<Option<LaunchOptions>> {
        let name = &trusted.manifest().name;
        let Some(fleet) = self.fleet()?.filter(|fleet| fleet.approved.get(name) == Some(&trusted.digest())) else {
            return Ok(None);
        };
        if fleet.file.has_settings_for(name) && fleet.is_disowned_by(&self.without_fleet(self.policies()?)) {
            return Err(Error::refused(format!(
                "the grants of `{name}` come from a fleet file whose signer is revoked"
            ))
            .help("run `sealcask sync` on one that a trusted key has signed"));
        }
        Ok(Some(fleet.file.granting(name, launch)))
    }
}
