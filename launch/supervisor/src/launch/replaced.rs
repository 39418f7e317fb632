//! Noticing that the host has replaced a granted path. A mount keeps showing what was there at the start.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sealcask_access::Right;
use sealcask_places::HostPath;

use super::Plan;

/// Each says which path, and what has become of it.
pub(crate) enum GrantChange {
    /// A new jail would show the new one.
    Replaced(String),
    /// The plan no longer fits.
    Gone(String),
}

/// With the device and inode that each had. A mounted inode's number cannot be reused.
pub(crate) struct MountedGrants(Vec<Mounted>);

struct Mounted {
    path: HostPath,
    identity: Option<(u64, u64)>,
    /// No flag states it, so the next plan can do without it.
    is_optional: bool,
}

impl MountedGrants {
    /// To be called before they are mounted.
    pub(crate) fn as_they_are(plan: &Plan) -> Self {
        let is_optional =
            |path: &HostPath| plan.rights().keys().filter_map(Right::place).any(|it| it.real == path.real);
        let mounted = |path: &HostPath| Mounted {
            path: path.clone(),
            identity: identity(&path.real),
            is_optional: is_optional(path),
        };
        Self(plan.mounted.iter().map(mounted).collect())
    }

    pub(crate) fn change(&self) -> Option<GrantChange> {
        let mut change = None;
        for Mounted { path: HostPath { spelling, real, .. }, is_optional, .. } in
            self.0.iter().filter(|it| identity(&it.path.spelling) != it.identity)
        {
            let shown = spelling.display();
            match spelling.canonicalize() {
                Ok(now) if now == *real => {
                    change = Some(GrantChange::Replaced(format!("the granted {shown} was replaced")))
                }
                _ if *is_optional => change = Some(GrantChange::Replaced(format!("the granted {shown} is gone"))),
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
