//! From the name of a bundle on this machine to its documents.

use std::path::Path;
use std::sync::Arc;

use sealcask_manifests::{Error, Name, Result, Sha256};
use sealcask_verifier::{BlobSource, Cask, Image, Policies, TrustedManifest};

use crate::bundle_ref::{BundleRef, Pin};
use crate::host::Host;

/// A bundle whose documents match their hashes, and where the rest of it is. It is not trusted yet.
///
/// `gc` spares an installed bundle for as long as this is held.
#[derive(Clone)]
pub struct Opened {
    pub image: Image,
    pub source: Arc<dyn BlobSource>,
}

impl Opened {
    pub fn file(path: &Path) -> Result<Self> {
        let cask = Cask::open(path)?;
        let digest = cask.digest();
        Self::load(Arc::new(cask), digest).map_err(|error| error.with("bundle", path.display()))
    }

    /// Checks the signatures and applies the policies.
    pub fn trust(&self, policies: &Policies) -> Result<TrustedManifest> {
        TrustedManifest::check(self.image.clone(), &*self.source, policies)
    }

    fn load(source: Arc<dyn BlobSource>, digest: Sha256) -> Result<Self> {
        Ok(Self { image: Image::load(&*source, digest)?, source })
    }
}

impl Host {
    /// It never waits on a network.
    pub fn open(&self, bundle: &BundleRef) -> Result<Opened> {
        match self.resolve(bundle)? {
            BundleRef::File(path) => Opened::file(&path),
            BundleRef::Installed { name, digest } => self.open_installed(&name, digest),
            // The reference is not repeated, since it may hold a password.
            BundleRef::Registry(_) => Err(Error::usage("a bundle is not run straight from a registry")
                .help("install it first, with `sealcask install` and the same reference")),
        }
    }

    /// The pinned bundle, if it is installed and would be allowed to run.
    pub fn trusted(&self, pin: &Pin) -> Result<TrustedManifest> {
        self.open(&pin.bundle())?.trust(&self.policies()?)
    }

    /// A bare word is a file only if no bundle has that name, so that no folder's files can stand in for one.
    pub fn resolve(&self, bundle: &BundleRef) -> Result<BundleRef> {
        if let BundleRef::Installed { name, digest: None } = bundle
            && Path::new(name.as_str()).is_file()
            && self.names().get(name)?.is_none()
        {
            return Ok(BundleRef::File(name.as_str().into()));
        }
        Ok(bundle.clone())
    }

    fn open_installed(&self, name: &Name, pinned: Option<Sha256>) -> Result<Opened> {
        let digest = pinned.map_or_else(|| self.names().require(name).map(|binding| binding.digest), Ok)?;
        let stored = match pinned {
            Some(_) => self.store().open(&digest)?,
            None => self.store().find(&digest)?.ok_or_else(|| {
                Error::mismatch(format!("the store has lost bundle `{name}`"))
                    .with("digest", digest)
                    .help("repair it by running `sealcask install` or `sealcask add` for this bundle again")
            })?,
        };
        let opened = Opened::load(Arc::new(stored), digest).map_err(|error| error.with("bundle", name))?;
        let signed_name = &opened.image.manifest().name;
        if signed_name != name {
            return Err(Error::refused(format!("this bundle is `{signed_name}`, not `{name}`"))
                .with("digest", digest)
                .help("`sealcask list` shows the digest of each name"));
        }
        Ok(opened)
    }
}
