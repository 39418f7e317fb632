//! The watch over those limits of a server that the kernel does not enforce.

mod home;
mod usage;
mod watch;

pub(crate) use home::HomeWalk;
pub(crate) use watch::Watch;
