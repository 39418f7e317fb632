//! Which paths in a granted folder a server may not read or change.
//!
//! The [`Rules`] go by name, so they hold for what is made or replaced after the launch. The jail asks them about
//! each call. Nothing here writes.

mod git;
mod git_config;
mod names;
mod refusal;
mod rules;
mod survey;

pub use git::git_folders_of_linked;
pub use git_config::{GitConfig, Setting};
pub use names::is_protected;
pub use refusal::{Reason, Refusal};
pub use rules::{Act, Rules};
