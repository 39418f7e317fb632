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

use std::fmt;

pub use explain::Explanation;
pub use plan::Plan;
pub(crate) use plan::home_folders;
pub use sensitive::SensitivePaths;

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
