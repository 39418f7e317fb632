//! Moving a pin on, or back.

mod hold;
mod outdated;
mod rollback;
mod subject;
mod update;

pub(crate) use outdated::OutdatedArgs;
pub(crate) use rollback::RollbackArgs;
pub(crate) use update::UpdateArgs;
