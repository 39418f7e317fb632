//! Moving clients' configs onto sealed servers, and keeping them there.
//!
//! Whatever is shown or asked on the way goes through the sealer's [`sealcask_sealer::Dialogue`].

mod additions;
mod answers;
mod backup;
mod check;
mod checkout;
mod client_config;
mod client_entry;
mod config_file;
mod convert;
mod jobs;
mod moved_secrets;
mod needs;
mod pins;
mod record;
mod sealed_entry;
mod trial;
mod undo;

pub use additions::Additions;
pub use answers::Answers;
pub use check::Gate;
pub use client_config::ClientConfig;
pub use client_entry::{ClientEntry, own_command};
pub use convert::{AdoptOptions, SummaryRow, adopt};
pub use jobs::Outcomes;
pub use pins::{ChangedSource, Move, OutdatedRow, UpdateOptions, changed_sources, outdated, roll_back, update};
pub use record::pinned_digests;
pub use undo::undo;
