//! The ways to name a bundle.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use derive_more::Display;
use sealcask_manifests::{Error, Name, Result, Sha256, Source, shell};
use sealcask_places::expand_tilde;
use sealcask_verifier::Image;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BundleRef {
    File(PathBuf),
    Installed {
        name: Name,
        digest: Option<Sha256>,
    },
    /// With its `oci://`.
    Registry(String),
}

/// `NAME@sha256:DIGEST`
#[derive(Display, Clone, Debug, PartialEq, Eq)]
#[display("{name}@{digest}")]
pub struct Pin {
    pub name: Name,
    pub digest: Sha256,
}

impl BundleRef {
    /// As a file in `folder` means it.
    pub(crate) fn written_in(bundle: &str, folder: &Path) -> Result<Self> {
        Ok(match bundle.parse()? {
            Self::File(path) => Self::File(expand_tilde(&path).unwrap_or_else(|| folder.join(path))),
            other => other,
        })
    }

    /// For the commands that take a gateway's file or a fleet file in a bundle's place.
    pub fn toml_file(&self) -> Option<&Path> {
        let path = match self {
            Self::File(path) => Some(path.as_path()),
            Self::Installed { name, digest: None } => Some(Path::new(name.as_str())).filter(|path| path.is_file()),
            _ => None,
        };
        path.filter(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")))
    }

    pub fn name(&self) -> Option<&Name> {
        if let Self::Installed { name, .. } = self { Some(name) } else { None }
    }

    pub fn pin(&self) -> Option<Pin> {
        let Self::Installed { name, digest } = self else { return None };
        Some(Pin { name: name.clone(), digest: (*digest)? })
    }
}

impl Pin {
    pub fn of(image: &Image) -> Self {
        Self { name: image.manifest().name.clone(), digest: image.digest() }
    }

    pub fn bundle(&self) -> BundleRef {
        BundleRef::Installed { name: self.name.clone(), digest: Some(self.digest) }
    }

    #[must_use]
    pub fn with_digest(&self, digest: Sha256) -> Self {
        Self { name: self.name.clone(), digest }
    }

    pub fn short(&self) -> String {
        format!("{}@sha256:{}…", self.name, &self.digest.hex()[..12])
    }
}

impl FromStr for BundleRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.starts_with("oci://") || text.starts_with("oci+http://") {
            return Ok(Self::Registry(text.to_owned()));
        }
        if text.parse::<Source>().is_ok() && !Path::new(text).exists() {
            return Err(Error::usage(format!("`{text}` is a package, and only a sealed bundle can be used"))
                .help(format!("seal it first with `sealcask add {}`, and then use its name", shell::word(text))));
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
