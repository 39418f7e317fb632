//! Real npm servers that are sealed once and shared.

use std::path::PathBuf;

use crate::{Run, User, ensure_built};

pub const FILESYSTEM_SERVER: &str = "npm:@modelcontextprotocol/server-filesystem@2026.8.31";

/// A folder with the spec, the lock and the signed `files.cask` of the real server-filesystem, and `key.pub`.
pub fn sealed_filesystem(binary: &str) -> PathBuf {
    sealed_npm(binary, "files", FILESYSTEM_SERVER)
}

/// A folder with the spec, the lock and the signed `NAME.cask` of `source`, and the signer's `key.pub`.
pub fn sealed_npm(binary: &str, name: &str, source: &str) -> PathBuf {
    sealed_npm_with(binary, name, &[source, "--before", "2026-12-01"])
}

/// `words` are for `init`.
pub fn sealed_npm_with(binary: &str, name: &str, words: &[&str]) -> PathBuf {
    ensure_built(binary, &format!("npm-{name}"), |folder| {
        let user = User::sealing(binary);
        let cask = format!("{name}.cask");
        let steps: [&[&str]; 5] = [
            &[&["init", "--name", name], words].concat(),
            &["lock"],
            &["build", "-o", &cask],
            &["keygen", "key"],
            &["sign", &cask, "--key", "key.key"],
        ];
        for args in steps {
            user.command(args).current_dir(folder).run().succeeds();
        }
    })
}
