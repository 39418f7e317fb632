//! From an npm source to a bundle, through the real binary, the real npm and real runtimes.
#![allow(clippy::unwrap_used)]

mod awkward;
mod build_step;
mod building;
mod furniture;
mod glibc;
mod install_scripts;
mod main_job;
mod odd_folders;
mod other_lockfiles;
mod pins;
mod projects;
mod refusals;
mod settings;
mod specs;
mod support;
mod workspaces;
