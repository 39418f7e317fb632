//! Running a test where it can bind any port and rename any host, and reach nothing.

use std::path::Path;
use std::process::Command;

use crate::{Run, offline, tool};

const INSIDE: &str = "SEALCASK_TEST_IN_OWN_NETWORK";

/// Runs the current test again in new network and mount namespaces, with only loopback, and there runs `body`.
///
/// What the test does before this call happens first with the machine's network, and then again without.
pub fn in_own_network(body: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return body();
    }
    let mut again = offline(tool("unshare"));
    again.arg("--mount").arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
        again.env_remove(proxy).env_remove(proxy.to_lowercase());
    }
    again.args(["--exact", std::thread::current().name().unwrap()]).run().succeeds().prints(" 1 passed");
}

/// Shows `file` at `path`, for a test that runs [`in_own_network`].
pub fn mount_over(path: &str, file: &Path) {
    assert!(std::env::var_os(INSIDE).is_some(), "this would change the machine's own {path}");
    Command::new(tool("mount")).arg("--bind").arg(file).arg(path).run().succeeds();
}
