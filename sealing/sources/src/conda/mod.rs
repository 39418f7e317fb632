//! Runtimes, the base and tools, from conda-forge.

mod archive;
mod channel;
mod excerpts;
mod index;
mod names;
mod settings;
mod solve;
mod strip;

pub(crate) use archive::Symbols;
pub(crate) use channel::{Channel, merge_used};
pub(crate) use names::{BESIDE_GLIBC, ECOSYSTEM, NEWEST_GLIBC, is_in_base, name_in, subdir, sysroot_spec, usual_glibc};
pub(crate) use solve::needed_by;
