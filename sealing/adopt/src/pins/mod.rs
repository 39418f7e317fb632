//! Moving a pin on, or back.

mod hold;
mod outdated;
mod rollback;
mod subject;
mod update;

pub use outdated::{OutdatedRow, outdated};
pub use rollback::roll_back;
pub use update::{UpdateOptions, update};
