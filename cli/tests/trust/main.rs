//! Keys, signatures, the policy, the bundle format and the store, through the real binary.
#![allow(clippy::unwrap_used)]

mod audit;
mod drop_ins;
mod fleet;
mod forge;
mod golden;
mod homes;
mod keys;
mod limits;
mod one_program;
mod own_seals;
mod policy;
mod policy_files;
mod properties;
mod recording;
mod reporting;
mod revocations;
mod signatures;
mod store;
mod store_faults;
mod support;
mod system_policy;
