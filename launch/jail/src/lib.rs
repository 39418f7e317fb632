//! Runs a program in namespaces, under Landlock and seccomp.
//!
//! The caller stays in the host's namespaces. It starts its own executable again as a single-threaded helper, which
//! builds the jail and leaves its init there; so every binary that uses this crate calls [`run_helper_if_asked`]
//! first. The jail decides nothing: it carries out a [`JailPlan`], a trial [`Program`] or a [`Step`].

mod channel;
mod folder;
mod health;
mod helper;
mod identity;
mod network;
mod opener;
mod plan;
mod processor;
mod pulse;
mod remedy;
mod running;
mod scratch;
mod setup;
mod setup_error;
mod step;
#[allow(unsafe_code)]
mod sys;

pub use folder::{disk_usage, remove_tree};
pub use health::{Finding, Verdict, examine, probe, process_limit_binds, shortcomings};
pub use helper::run_helper_if_asked;
pub use network::{Connect, ConnectWatch, Dialler, JailNetwork};
pub use opener::OPENER;
pub use plan::{Home, JailPlan, Loan, PathGrant, Program, Sharing};
pub use processor::processor_too_old_for;
pub use running::{Gauges, Jail, Pipes, Prepared};
pub use scratch::Scratch;
pub use setup::{MAX_PORTS, SHARED_MEMORY};
pub use step::Step;
pub use sys::{is_open_for_writing, passwd_home, passwd_name, release_free_memory};
