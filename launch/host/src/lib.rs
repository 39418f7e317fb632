//! This machine's decisions, and the one way from a name to a running server.
//!
//! A program that starts servers through [`Host`] obeys the system's policy and the user's, as `sealcask run` does.
//!
//! ```no_run
//! use sealcask_host::{Host, LaunchOptions};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     // The jail is built by a second copy of this program.
//!     sealcask_host::run_helper_if_asked();
//!     let options = LaunchOptions { read: vec!["/srv/notes".into()], args: vec!["/srv/notes".into()], ..Default::default() };
//!     let launcher = Host::of_this_user()?.launcher(&"filesystem".parse()?, &options)?;
//!     println!("{}", launcher.call("list_directory", r#"{"path": "/srv/notes"}"#)?);
//!     Ok(())
//! }
//! ```

mod allowances;
mod approvals;
mod at_rest;
mod bundle_ref;
mod definition_review;
mod fleet;
mod fleet_file;
mod gateway;
mod gateway_file;
mod host;
mod installing;
mod launching;
mod names;
mod opening;
mod other_writers;
mod own_seals;
mod policies;
mod policy_edit;
mod policy_watch;
mod recipe;
mod revocations;
mod shared;

pub use allowances::{Allowances, Offer};
pub use at_rest::read_at_rest;
pub use bundle_ref::{BundleRef, Pin};
pub use definition_review::DefinitionReview;
pub use fleet::Fleet;
pub use fleet_file::FleetFile;
pub use gateway_file::GatewayFile;
pub use host::Host;
pub use installing::InstallOptions;
pub use names::Binding;
pub use opening::Opened;
pub use other_writers::check_mode_alone;
pub use policies::{policy_trusting, read_policy_file, read_public_key, refreshed_root};
pub use policy_edit::edit_policy;
pub use revocations::{Match, Matches};
pub use sealcask_jail::run_helper_if_asked;
pub use sealcask_options::LaunchOptions;
pub use shared::Shared;
