//! What the user asks of an adoption.

use std::path::PathBuf;

use sealcask_clients::GrantChange;

pub struct AdoptOptions {
    /// With none, it is every config that is found.
    pub config: Option<PathBuf>,
    pub dry_run: bool,
    /// Others use the config too.
    pub shared: bool,
    /// Each with the name of its entry.
    pub grants: Vec<(String, GrantChange)>,
}
