//! Rights that a user gives to a running server, and what in a message asks for one. Nothing here grants anything.

mod named;
mod right;

pub use named::{NamedPath, named_paths, roots_in};
pub use right::{Place, Right};
