//! Native code: which files are for the bundle's platform, and whether their libraries are there.

mod check;
mod loader;
mod object;

pub use check::{MissingLibrary, check_libraries};
pub(crate) use loader::needed_closure;
pub(crate) use object::{Object, is_native};
