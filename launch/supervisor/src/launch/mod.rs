//! From what the user asks for to the plan of a jail: [`host`] looks at this machine, and [`plan`] decides.

pub(crate) mod ca_roots;
mod environment;
mod explain;
mod host;
mod host_path;
mod mounts;
mod plan;
mod protected;
mod sensitive;

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use sealcask_manifests::{Grants, Name};

pub use explain::Explanation;
pub use plan::Plan;
pub(crate) use plan::home_folders;
pub use sensitive::SensitivePaths;

use crate::LimitOverrides;

/// All that the host says about one launch.
#[derive(Clone, Default)]
pub struct Launch {
    pub grants: Grants,
    /// They follow the bundle's own.
    pub args: Vec<String>,
    /// The positions in `args`, from 1, of those that hold a secret.
    pub secret_args: Vec<NonZeroUsize>,
    /// PEM files of certificate authorities to trust beside the bundle's.
    pub ca_files: Vec<PathBuf>,
    pub limits: LimitOverrides,
    pub home: HomeChoice,
    /// The server's working folder, if not its home.
    pub working_folder: Option<PathBuf>,
    pub allow_sensitive: bool,
    /// What relative paths start from, if not this process's working folder.
    pub base_folder: Option<PathBuf>,
    /// The file that says all this, by its absolute path. It stays read-only in a write grant.
    pub stated_in: Option<PathBuf>,
    /// Host variables to use ahead of this process's own.
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HomeChoice {
    /// The home of the bundle's name, or of one instance of it. With `inherit`, even if another signer made it.
    Kept {
        instance: Option<Name>,
        inherit: bool,
    },
    Ephemeral,
}

impl Default for HomeChoice {
    fn default() -> Self {
        Self::Kept { instance: None, inherit: false }
    }
}

/// A value that the server was given, and that must not come back out.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    pub name: String,
    pub value: Vec<u8>,
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Secret").field("name", &self.name).finish_non_exhaustive()
    }
}
