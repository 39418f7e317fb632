//! What a user is told of a path that the jail refused.

use sealcask_manifests::shell;
use sealcask_protection::{Reason, Refusal};

pub(crate) fn explain_refusal(Refusal { path, reason, is_change }: &Refusal) -> String {
    let why = match reason {
        Reason::HoldsSecrets => "is hidden from the server, since it may hold secrets",
        Reason::RunsCode => "is read-only to the server, since your own tools run what it holds",
        Reason::GrantedToRead => "is granted only for reading",
        Reason::StatesLaunch => "is read-only to the server, since it holds the server's grants",
        Reason::SoughtInHome => "is not in the server's own home",
        Reason::ListOutOfReach => "says how git is to stage this repository's files, and is not granted",
        Reason::HoldsGrant => {
            return format!(
                "{path} cannot be moved or replaced by the server, since a path in it is granted by itself"
            );
        }
        Reason::HookLeftOut => return format!("the git hook {path} cannot run in the jail, and was left out"),
        Reason::HookCannotRun => {
            return format!(
                "the git hook {path} cannot run in the jail, so git was stopped; run that git \
                 command yourself"
            );
        }
    };
    let flag = if *is_change && *reason != Reason::ListOutOfReach { "--write" } else { "--read" };
    format!("{path} {why}; to allow it, add `{flag} {}`", shell::word(path))
}
