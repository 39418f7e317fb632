//! Speaking MCP with a jailed server, always through the guard.
//!
//! All messages pass through one thread around `poll`, so that each costs one wake-up in each direction.

mod check;
mod client;
mod compiling;
pub(crate) mod console;
mod guarded;
mod launcher;
mod oversight;
pub(crate) mod pipes;
pub(crate) mod preview;
pub(crate) mod questions;
mod serve;
pub(crate) mod session;

pub use check::check_startup;
pub(crate) use client::{Era, MAX_ROUNDS, PATIENCE, introduction};
pub use compiling::make_compile_cache;
pub use console::Console;
pub use guarded::ApprovalStore;
pub(crate) use guarded::Guarded;
pub use launcher::{Launcher, TrustedBundle};
pub(crate) use oversight::Oversight;
pub use oversight::PolicySource;
