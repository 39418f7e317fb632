//! The lock: every input of a build, pinned. It holds no registry address and no credential.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    About, Definitions, Integrity, Layer, Limits, Name, Package, Permissions, Platform, Provenances, Purl, Result,
    Sha256, TreePath, VariableName, is_default, json, text,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    pub format: u32,
    pub name: Name,
    pub server: Purl,
    pub spec_digest: Sha256,
    pub resolved_as_of: Timestamp,
    /// The resolver and its version, as in `npm 11.6.2`.
    pub resolver: String,
    /// The version of the rules that turn packages into a tree.
    pub packing_rules: u32,
    /// These three are as the manifest will have them, so that a lock can be reviewed by itself.
    pub env: BTreeMap<VariableName, String>,
    pub permissions: Permissions,
    pub limits: Limits,
    pub platforms: BTreeMap<Platform, LockedPlatform>,
    pub definitions: Definitions,
    #[serde(default, skip_serializing_if = "is_default")]
    pub about: About,
    #[serde(default, skip_serializing_if = "is_default")]
    pub provenance: Provenances,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedPlatform {
    pub entry_point: Vec<String>,
    /// Sorted by layer, path and purl.
    pub packages: Vec<LockedPackage>,
    /// What `build_scripts` and a project's build step are run with. None of it is packed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub toolchain: Vec<LockedPackage>,
}

/// Where a package's bytes come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// The user's registry for its ecosystem, by name and version.
    #[default]
    Registry,
    /// The archive of the package that it lies inside.
    Bundled,
    /// The user's own project, which its repository pins.
    Project,
    /// The archive or executable that `file` or the spec names.
    File,
    /// The files at the address of a `git:` or `archive:` source. The project among them is listed by itself.
    Checkout,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedPackage {
    pub purl: Purl,
    pub layer: Layer,
    /// The folder that it is unpacked into.
    pub path: TreePath,
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Origin,
    /// The archive's file name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hash: Option<Integrity>,
    /// The archive's length in bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub license: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependencies: BTreeSet<Purl>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub install_scripts: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub native_code: bool,
    /// The files that building it made, where `build_scripts` names it; of a Debian package, those that are packed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub built: Option<BTreeMap<String, Sha256>>,
}

impl LockedPackage {
    /// The package as the manifest lists it.
    pub fn to_package(&self) -> Package {
        Package {
            purl: self.purl.clone(),
            layer: self.layer,
            path: self.path.clone(),
            hash: self.hash,
            license: self.license.clone(),
            dependencies: self.dependencies.clone(),
            install_scripts: self.install_scripts,
            native_code: self.native_code,
        }
    }
}

impl Lock {
    pub const FORMAT: u32 = 1;
    pub const FILE_NAME: &str = "sealcask.lock";

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = text::decode(bytes)?.text;
        json::parse_format(text.as_bytes(), "the lock", Self::FORMAT, |lock: &Self| lock.format)
    }

    /// Of every platform, and of every toolchain.
    pub fn all_packages(&self) -> impl Iterator<Item = &LockedPackage> {
        self.platforms.values().flat_map(|locked| locked.packages.iter().chain(&locked.toolchain))
    }

    pub fn has_shell(&self) -> bool {
        self.platforms.values().flat_map(|locked| &locked.packages).any(|package| package.purl.is_shell())
    }

    pub fn to_text(&self) -> Result<String> {
        json::to_pretty(self)
    }

    /// Of the content, not the file, so that a checkout with other line ends builds the same bundle.
    pub fn digest(&self) -> Result<Sha256> {
        Ok(Sha256::of(&json::to_compact(self)?))
    }
}
