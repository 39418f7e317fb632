//! Keys, signatures, the policy, the bundle format and the store, through the real binary.
#![allow(clippy::unwrap_used)]

mod forge;
mod golden;
mod keys;
mod limits;
mod one_program;
mod own_seals;
mod policy;
mod properties;
mod signatures;
mod store;
mod store_faults;
mod support;
mod system_policy;
