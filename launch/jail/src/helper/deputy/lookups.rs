//! Noticing what a program looks for in its home. It decides nothing, so a path that changes meanwhile does no harm.

use std::collections::BTreeSet;

use libc::*;
use sealcask_manifests::layout::HOME;
use seccompiler::SeccompCmpOp;

use super::caller::Caller;
use super::request::watched_calls;
use crate::helper::seccomp::Matched;

/// As many fit in the socket that carries them, even if nobody reads it meanwhile.
const MAX_NOTICED: usize = 200;

/// With the position of the path.
#[rustfmt::skip]
const LOOKING: &[(c_long, usize)] = &[
    (SYS_openat, 1), (SYS_newfstatat, 1), (SYS_statx, 1), (SYS_faccessat, 1), (SYS_faccessat2, 1),
    #[cfg(target_arch = "x86_64")] (SYS_open, 0),
    #[cfg(target_arch = "x86_64")] (SYS_stat, 0),
    #[cfg(target_arch = "x86_64")] (SYS_lstat, 0),
    #[cfg(target_arch = "x86_64")] (SYS_access, 0),
];

/// `watched`, with every form of the calls that look.
pub(crate) fn also_looking(mut watched: Vec<Matched>) -> Vec<Matched> {
    watched.retain(|(call, _)| LOOKING.iter().all(|(looking, _)| looking != call));
    watched.into_iter().chain(LOOKING.iter().map(|(call, _)| (*call, Vec::new()))).collect()
}

/// Whether the call is watched for this alone, and so is the kernel's to carry out.
pub(super) fn only_looks(call: &seccomp_data) -> bool {
    let holds = |(position, comparison, value): &(u8, SeccompCmpOp, i32)| match comparison {
        SeccompCmpOp::MaskedEq(mask) => (call.args[usize::from(*position)] & mask) as i32 == *value,
        _ => true,
    };
    !watched_calls().iter().any(|(number, tests)| *number == c_long::from(call.nr) && tests.iter().all(holds))
}

#[derive(Default)]
pub(super) struct Lookups(BTreeSet<String>);

impl Lookups {
    /// The path below the home, the first time that it is asked for.
    pub(super) fn notice(&mut self, caller: Caller<'_>, call: &seccomp_data) -> Option<String> {
        let (_, position) = LOOKING.iter().find(|(looking, _)| *looking == c_long::from(call.nr))?;
        let path = String::from_utf8(caller.text(call.args[*position]).ok()?).ok()?;
        let below = path.strip_prefix(HOME)?.strip_prefix('/')?;
        (self.0.len() < MAX_NOTICED && self.0.insert(below.to_owned())).then(|| below.to_owned())
    }
}
