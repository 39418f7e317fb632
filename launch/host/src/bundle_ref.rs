//! The ways to name a bundle on the command line, and the one way to open it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use sealcask_bundle::{Cask, Names, Store};
use sealcask_manifests::{Error, Name, Result, Sha256};
use sealcask_places::Places;
use sealcask_registry::Reference;
use sealcask_verifier::{BlobSource, Image, Policies, TrustedManifest};

use crate::commands::release::remote;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum BundleRef {
    File(PathBuf),
    Installed {
        name: Name,
        digest: Option<Sha256>,
    },
    /// With its `oci://`.
    Registry(String),
}

/// A bundle whose documents match their hashes, and where the rest of it is. It is not trusted yet.
#[derive(Clone)]
pub(crate) struct Opened {
    pub image: Image,
    pub source: Arc<dyn BlobSource>,
}

impl BundleRef {
    pub(crate) fn open(&self) -> Result<Opened> {
        match self.resolved()? {
            Self::File(path) => Opened::file(&path),
            Self::Installed { name, digest } => Opened::installed(&Places::from_env()?, &name, digest),
            Self::Registry(reference) => remote::open(&reference, None),
        }
    }

    /// Like [`Self::open`], followed by the other platforms' bundles if this is a multi-platform index.
    pub(crate) fn open_every_platform(&self) -> Result<Vec<Opened>> {
        match self {
            Self::Registry(reference) => remote::open_every_platform(reference),
            local => Ok(vec![local.open()?]),
        }
    }

    /// For a launch, which never waits on a network.
    pub(crate) fn open_local(&self) -> Result<Opened> {
        match self {
            Self::Registry(reference) => Err(Error::usage("a bundle is not run straight from a registry")
                .help(format!("install it first, with `sealcask install {}`", reference.parse::<Reference>()?))),
            local => local.open(),
        }
    }

    /// A bare word is a file only if no bundle has that name, so that no folder's files can stand in for one.
    pub(crate) fn resolved(&self) -> Result<Self> {
        if let Self::Installed { name, digest: None } = self
            && Path::new(name.as_str()).is_file()
            && Names::new(&Places::from_env()?).get(name)?.is_none()
        {
            return Ok(Self::File(name.as_str().into()));
        }
        Ok(self.clone())
    }
}

impl Opened {
    /// Checks the signatures and applies the policies.
    pub(crate) fn trust(&self, policies: &Policies) -> Result<TrustedManifest> {
        TrustedManifest::check(self.image.clone(), &*self.source, policies)
    }

    pub(crate) fn load(source: Arc<dyn BlobSource>, digest: Sha256) -> Result<Self> {
        Ok(Self { image: Image::load(&*source, digest)?, source })
    }

    fn file(path: &Path) -> Result<Self> {
        let cask = Cask::open(path)?;
        let digest = cask.digest();
        Self::load(Arc::new(cask), digest).map_err(|error| error.with("bundle", path.display()))
    }

    fn installed(places: &Places, name: &Name, pinned: Option<Sha256>) -> Result<Self> {
        let store = Store::new(places);
        let digest = pinned.map_or_else(|| Names::new(places).require(name).map(|binding| binding.digest), Ok)?;
        let stored = match pinned {
            Some(_) => store.open(&digest)?,
            None => store.find(&digest)?.ok_or_else(|| {
                Error::mismatch(format!("the store has lost bundle `{name}`"))
                    .with("digest", digest)
                    .help("repair it by running `sealcask install` or `sealcask add` for this bundle again")
            })?,
        };
        let opened = Self::load(Arc::new(stored), digest).map_err(|error| error.with("bundle", name))?;
        let signed_name = &opened.image.manifest().name;
        if signed_name != name {
            return Err(Error::refused(format!("this bundle is `{signed_name}`, not `{name}`"))
                .with("digest", digest)
                .help("`sealcask list` shows the digest of each name"));
        }
        Ok(opened)
    }
}

impl FromStr for BundleRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if Reference::has_scheme(text) {
            return Ok(Self::Registry(text.to_owned()));
        }
        if text.contains('/') || text.ends_with(".cask") {
            return Ok(Self::File(text.into()));
        }
        match text.split_once('@').filter(|(_, digest)| digest.contains(':')) {
            Some((name, digest)) => Ok(Self::Installed { name: name.parse()?, digest: Some(digest.parse()?) }),
            None => {
                Ok(text.parse().map_or_else(|_| Self::File(text.into()), |name| Self::Installed { name, digest: None }))
            }
        }
    }
}

impl fmt::Display for BundleRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(out),
            Self::Installed { name, digest: None } => name.fmt(out),
            Self::Installed { name, digest: Some(digest) } => write!(out, "{name}@{digest}"),
            Self::Registry(reference) => reference.fmt(out),
        }
    }
}
