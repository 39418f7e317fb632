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

pub use explain::Explanation;
pub use plan::Plan;
pub(crate) use plan::home_folders;
pub use sensitive::SensitivePaths;

/// A value that the server was given, and that must not come back out. So it has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    pub name: String,
    pub value: Vec<u8>,
}
