//! What the tests of sealcask share. A failure here is a failed test, so these functions panic.
#![allow(clippy::unwrap_used)]

mod outcome;
mod tools;
mod user;

pub use outcome::{Outcome, Run};
pub use tools::{ensure_built, offline, repository, test_cache, tool};
pub use user::{User, write_file};
