//! Moving a pin on, or back.

mod hold;
mod local;
mod moved;
mod outdated;
mod pinning;
mod rollback;
mod subject;
mod update;

pub use local::{ChangedSource, changed_sources};
pub use moved::Move;
pub use outdated::{OutdatedRow, outdated};
pub use rollback::roll_back;
pub use update::{UpdateOptions, update};
