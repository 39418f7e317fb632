//! OSV's advisories.

mod database;
mod matching;
mod mirror;
mod record;
mod screen;
mod zip_index;

pub use database::Database;
pub(crate) use matching::find;
pub use mirror::Mirror;
pub(crate) use record::Ecosystem;
pub use screen::Screen;
