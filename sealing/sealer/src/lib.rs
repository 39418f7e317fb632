//! From a spec to a signed and installed bundle.
//!
//! `add`, `adopt` and `update` all lock and build through a [`Sealer`], and take effect at [`Sealer::commit`].

mod adding;
pub mod anywhere;
mod commit;
mod dialogue;
mod gates;
mod home_owners;
mod importing;
mod installing;
mod introducing;
mod kept_specs;
mod local_source;
mod locked;
mod no_secrets;
mod own_seal;
mod packing;
mod project;
mod project_steps;
mod remedies;
mod removal;
mod sealer;
mod signing;
mod spare_files;
mod vetting;

pub use adding::spec_for;
pub use dialogue::Dialogue;
pub use gates::{check_built_from, read_lock};
pub use importing::Named;
pub use kept_specs::{KeptSpecs, collect_downloads};
pub use local_source::{LocalSource, SourceChange};
pub use locked::{Locked, SPECS_FOLDER};
pub use own_seal::Built;
pub use project::Project;
pub use removal::remove;
pub use sealcask_sources::{Network, OwnFiles, Progress, is_python_script_with_metadata};
pub use sealer::{LockError, Sealer};
pub use signing::{sign, sign_fleet_file};
