//! Noticing that the host has replaced a granted path. A mount keeps showing what was there at the start.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sealcask_places::HostPath;

/// Each says which path, and what has become of it.
pub(crate) enum GrantChange {
    /// A new jail would show the new one.
    Replaced(String),
    /// The plan no longer fits.
    Gone(String),
}

/// With the device and inode that each had. A mounted inode's number cannot be reused.
#[derive(Default)]
pub(crate) struct MountedGrants(Vec<(HostPath, Option<(u64, u64)>)>);

impl MountedGrants {
    /// To be called before they are mounted.
    pub(crate) fn as_they_are(paths: &[HostPath]) -> Self {
        Self(paths.iter().map(|path| (path.clone(), identity(&path.real))).collect())
    }

    pub(crate) fn change(&self) -> Option<GrantChange> {
        let mut change = None;
        for (HostPath { spelling, real, .. }, _) in self.0.iter().filter(|(path, was)| identity(&path.spelling) != *was)
        {
            let shown = spelling.display();
            match spelling.canonicalize() {
                Ok(now) if now == *real => {
                    change = Some(GrantChange::Replaced(format!("the granted {shown} was replaced")))
                }
                Ok(now) => {
                    let now = now.display();
                    return Some(GrantChange::Gone(format!(
                        "the granted {shown} now leads to {now}; start the server again"
                    )));
                }
                Err(cause) => return Some(GrantChange::Gone(format!("the granted {shown} is gone: {cause}"))),
            }
        }
        change
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}
