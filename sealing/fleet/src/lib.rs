//! Makes the installed servers match a fleet file, all or nothing.
//!
//! Bundles are fetched and stored first, where nothing uses them. One write of the host's then moves every name.

mod fetching;
mod report;
mod syncing;

pub use fetching::push;
pub use report::{Action, Change, Report};
pub use syncing::{check, sync};
