//! The servers' homes, and whose each one is.
//!
//! `NAME/INSTANCE/` holds `home/` and `homes.json`, which lists the package and signers whose bundles may use it. Another
//! package, or a bundle from other signers, gets `home-2/`, and so on.

mod holder;
mod homes;
mod owners;

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use sealcask_manifests::{Error, IoContext, Name, Result};
use sealcask_places::{Places, ensure_private_folder};
use sealcask_verifier::TrustedManifest;

pub use holder::Holder;
pub use homes::Homes;
use homes::{check_writable, edit_owners, read_owners};
use owners::Owner;

/// What is kept for one instance of a name.
#[derive(Clone, Debug)]
pub struct State {
    homes: Homes,
    folder: PathBuf,
}

impl State {
    pub fn new(places: &Places, name: &Name, instance: Option<&Name>) -> Self {
        let homes = Homes::of(places, name);
        Self { folder: homes.folder.join(instance.map_or("default", Name::as_str)), homes }
    }

    /// The home of this bundle, made if it is new.
    pub fn ensure_home(&self, trusted: &TrustedManifest) -> Result<PathBuf> {
        let home = self.find_home(trusted, false)?;
        home.claim().map(|_| home.folder())
    }

    /// Whether there are homes, and none is this bundle's.
    pub fn has_only_others_homes(&self, trusted: &TrustedManifest) -> Result<bool> {
        let index = self.find_home(trusted, false)?.index;
        Ok(index > 0 && index == read_owners(&self.folder)?.homes.len())
    }

    /// Writes nothing.
    pub(crate) fn find_home(&self, trusted: &TrustedManifest, inherit: bool) -> Result<KeptHome> {
        let claims = self.homes.claims_of(trusted)?;
        let index = read_owners(&self.folder)?.admit(&claims, inherit);
        Ok(KeptHome { state: self.clone(), claims, inherit, index })
    }
}

/// The home that a launch would use.
#[derive(Clone, Debug)]
pub(crate) struct KeptHome {
    state: State,
    claims: BTreeSet<Owner>,
    inherit: bool,
    index: usize,
}

impl KeptHome {
    pub(crate) fn folder(&self) -> PathBuf {
        self.state.folder.join(if self.index == 0 { "home".to_owned() } else { format!("home-{}", self.index + 1) })
    }

    /// Whether an earlier signer or package has a home here that this bundle does not get.
    pub(crate) fn is_set_apart(&self) -> bool {
        self.index > 0
    }

    /// The home is not purged while the result is held.
    pub(crate) fn claim(&self) -> Result<File> {
        check_writable(&self.state.folder)?;
        let in_use = self.state.homes.hold()?;
        let mut owners = read_owners(&self.state.folder)?;
        let (before, mut index) = (owners.clone(), owners.admit(&self.claims, self.inherit));
        if owners != before {
            index = edit_owners(&self.state.folder, |owners| owners.admit(&self.claims, self.inherit))?;
        }
        if index != self.index {
            return Err(Error::other("this server's homes have changed hands since its launch was planned")
                .help("start the server again, to give it a home of its own"));
        }
        let folder = self.folder();
        ensure_private_folder(&folder)?;
        // The server may have locked itself out.
        fs::set_permissions(&folder, Permissions::from_mode(0o700)).cannot("set the mode of", &folder).map(|()| in_use)
    }
}
