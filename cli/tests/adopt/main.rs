//! `adopt`, `check`, `update`, `outdated` and `rollback`, through the real binary.
#![allow(clippy::unwrap_used)]

mod browsers;
mod check;
mod checkouts;
mod clients;
mod commit_point;
mod converting;
mod desk;
mod files;
mod local_code;
mod more_clients;
mod needs;
mod odd_input;
mod pasted;
mod pins;
mod remote_projects;
mod secrets;
mod sharing;
mod shells;

const SEALCASK: &str = env!("CARGO_BIN_EXE_sealcask");
