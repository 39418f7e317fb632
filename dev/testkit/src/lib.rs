//! What the tests of sealcask share. A failure here is a failed test, so these functions panic.
#![allow(clippy::unwrap_used)]

mod advisories;
mod fixture;
mod keyring;
mod killer;
mod mcp_session;
mod npm;
mod npm_registry;
mod outcome;
mod own_network;
mod python;
mod sdk;
mod tools;
mod user;
mod web_folder;

pub use advisories::{advisory, write_advisories};
pub use fixture::{Fixture, compile_c};
pub use keyring::Keyring;
pub use killer::Killer;
pub use mcp_session::McpSession;
pub use npm::{FILESYSTEM_SERVER, sealed_filesystem, sealed_npm, sealed_npm_with};
pub use npm_registry::{NODE_SERVER, NpmPackage, NpmRegistry};
pub use outcome::{Outcome, Run};
pub use own_network::{in_own_network, mount_over};
pub use python::{PYTHON_PROBE, sealed_python_probe, sealed_time, wheel};
pub use sdk::{Era, Sdk, Wishes, installed_from_npm, installed_from_pypi};
pub use tools::{ensure_built, git, offline, repository, test_cache, tool};
pub use user::{User, spare_shared_downloads, write_file};
pub use web_folder::serve_folder;
