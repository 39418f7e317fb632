//! MCP clients' config files: reading their server entries, understanding them, and rewriting them in place.
//!
//! Nothing here does I/O. A config goes in as bytes and comes out as bytes.

mod allowlist;
mod client;
mod config;
mod credential;
mod document;
mod edit;
mod entry;
mod env_file;
mod infer;
mod launcher;
mod mask;
mod new_entry;
mod placeholder;
mod run_words;

pub use allowlist::AllowRule;
pub use client::{Folders, Location};
pub use config::Config;
pub use credential::{is_secret_variable, mask, mask_args, secrets_in_args};
pub use document::Unparsable;
pub use entry::{CommandLine, Entry, EntryKind, Local};
pub use env_file::EnvFile;
pub use infer::{Disk, Evidence, Inferred, names_a_registry};
pub use launcher::{LocalCode, PackageLaunch, PythonEnvironment, PythonStart, Reason};
pub use placeholder::{Dialect, Surroundings};
pub use run_words::{GrantChange, RunWords};
