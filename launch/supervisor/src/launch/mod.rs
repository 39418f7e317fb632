//! From what the user asks for to the plan of a jail: [`host`] looks at this machine, and [`plan`] decides.

mod binding;
pub(crate) mod ca_roots;
mod environment;
mod explain;
mod git;
mod host;
mod inputs;
mod mounts;
mod opening;
mod plan;
mod project;
mod reach;
mod refusals;
mod region;
mod replaced;
mod rights;
mod secret_command;
mod sensitive;
mod wasi;

pub use explain::Explanation;
pub(crate) use opening::Opening;
pub use plan::Plan;
pub(crate) use plan::{home_folders, size_node_heap};
pub(crate) use reach::{Lack, ToolUse};
pub(crate) use refusals::{explain_missing_program, explain_refusal};
pub(crate) use replaced::{GrantChange, MountedGrants};
pub use rights::GrantStore;
pub(crate) use rights::Rights;
pub use sensitive::SensitivePaths;

/// A value that the server was given, and that must not come back out. So it has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    pub name: String,
    pub value: Vec<u8>,
}
