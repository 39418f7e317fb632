//! What a user is told of a path that the jail refused.

use std::path::Path;

use sealcask_access::{Place, Right};
use sealcask_protection::{Reason, Refusal};

/// Why it was refused, and what would allow it.
pub(crate) fn explain_refusal(Refusal { path, reason, is_change }: &Refusal) -> (String, Option<Right>) {
    let why = match reason {
        Reason::HoldsSecrets => "is hidden from the server, since it may hold secrets",
        Reason::RunsCode => "is read-only to the server, since your own tools run what it holds",
        Reason::GrantedToRead => "is granted only for reading",
        Reason::StatesLaunch => "is read-only to the server, since it holds the server's grants",
        Reason::SoughtInHome => "is not in the server's own home",
        Reason::ListOutOfReach => "says how git is to stage this repository's files, and is not granted",
        Reason::HoldsGrant => "cannot be moved or replaced by the server, since a path in it is granted by itself",
        Reason::BesideGrant => "is not granted, but for one file, and the server writes another there",
        Reason::HookLeftOut => "cannot run in the jail, so git went on without that hook",
        Reason::HookCannotRun => {
            "cannot run in the jail, so git was stopped at that hook; run that git command yourself"
        }
    };
    let can_be_granted = !matches!(reason, Reason::HoldsGrant | Reason::HookLeftOut | Reason::HookCannotRun);
    let place = can_be_granted.then(|| Place::of(Path::new(path)).ok()).flatten();
    (format!("{path} {why}"), place.map(|it| Right::to_path(it, *is_change && *reason != Reason::ListOutOfReach)))
}
