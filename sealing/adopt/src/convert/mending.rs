//! Failures at start-up that a key of the spec mends, and that give the server nothing of the host's.

use sealcask_manifests::layout::APP;
use sealcask_manifests::{Error, Spec, WritablePath};

const MAX_WRITABLE: usize = 4;
/// .NET opens it, and then OpenSSL, by name, so no file shows the need.
const LACKS_ICU: &str = "find a valid ICU package";

/// Tells whether it has changed `spec`.
pub(super) fn mend(spec: &mut Spec, error: &Error) -> bool {
    let lines = || error.evidence().flat_map(|(_, text)| text.lines());
    if lines().any(|line| line.contains(LACKS_ICU)) {
        return spec.programs.insert("icu".to_owned()) | spec.programs.insert("openssl=3".to_owned());
    }
    // The user's own server would find what it has written there no more.
    let is_new_to_it = !spec.all_files && spec.permissions.writable.len() < MAX_WRITABLE;
    let refused = lines().filter(|line| line.contains("ead-only file system")).flat_map(|line| line.split(['\'', '"']));
    let mut logs =
        refused.filter(|word| word.starts_with(APP) && is_for_logs(word)).flat_map(str::parse::<WritablePath>);
    logs.next().is_some_and(|path| is_new_to_it && spec.permissions.writable.insert(path))
}

/// Anything else may be state, of which the bare server has some already.
fn is_for_logs(path: &str) -> bool {
    path.ends_with(".log") || path.ends_with("/logs") || path.ends_with("/log")
}
