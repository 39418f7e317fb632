//! What these tests share.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sealcask_keys::PrivateKey;
use sealcask_manifests::{Purl, Sha256};
use sealcask_testkit::{Fixture, Outcome, Run, User, compile_c, ensure_built, repository, tool};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_sealcask");

/// Says that it ran, and then lives until its input ends.
const SERVER: &str = r#"
#include <unistd.h>
int main(void) { char byte; write(2, "the server ran\n", 15); while (read(0, &byte, 1) > 0) {} return 0; }
"#;
pub(crate) const RAN: &str = "the server ran";

/// A user who has the keys of `testdata/keys` in their folder, and trusts none of them.
pub(crate) fn stranger() -> User {
    let user = User::new(BINARY);
    for file in files_below(&repository().join("testdata/keys")) {
        user.write(file.file_name().unwrap().to_str().unwrap(), fs::read(&file).unwrap());
    }
    user
}

/// A user who trusts the key `first`.
pub(crate) fn user() -> User {
    let user = stranger();
    sh(&user, "trust add first.pub").succeeds();
    user
}

/// Runs sealcask with the words of `line`.
pub(crate) fn sh(user: &User, line: &str) -> Outcome {
    user.command(line.split_whitespace()).run()
}

/// Runs `script` with mounts of its own, and with sealcask as `$0`.
pub(crate) fn with_own_mounts(user: &User, script: &str) -> Outcome {
    let mut unshare = Command::new(tool("unshare"));
    user.configure(&mut unshare).args(["--map-root-user", "--mount", "sh", "-ec", script, BINARY]).run()
}

pub(crate) fn private_key(name: &str) -> PrivateKey {
    PrivateKey::read(&repository().join(format!("testdata/keys/{name}.key")), std::iter::empty()).unwrap()
}

/// A few entries of each kind in each layer. It cannot be run.
pub(crate) fn small(name: &str) -> Fixture {
    Fixture::new(name)
        .file("/etc/motd", "base\n")
        .executable("/cask/runtime/bin/engine", "runtime\n")
        .link("/cask/runtime/bin/alias", "engine")
        .file("/cask/app/empty", "")
        .file("/cask/app/index.js", format!("console.log('{name}')\n"))
}

pub(crate) fn runnable(name: &str) -> Fixture {
    let folder = ensure_built(BINARY, "trust-server", |folder| compile_c(SERVER, &folder.join("server")));
    small(name).program(&folder.join("server"))
}

pub(crate) fn keeper_program() -> PathBuf {
    let source = include_str!("keeper.c");
    let key = format!("keeper-{:.12}", Sha256::of(source.as_bytes()).hex());
    ensure_built(BINARY, &key, |folder| compile_c(source, &folder.join("server"))).join("server")
}

/// The server of `keeper.c`, as the npm package `package`.
pub(crate) fn keeper(name: &str, package: &str) -> Fixture {
    small(name).program(&keeper_program()).edit(|manifest| manifest.server = Purl::new("npm", package, "1.0.0"))
}

pub(crate) fn at_version(fixture: Fixture, version: &str) -> Fixture {
    fixture.edit(|manifest| {
        manifest.version = version.to_owned();
        manifest.server.version = version.to_owned();
    })
}

/// Writes `fixture` to `file`, signed by `first`.
pub(crate) fn publish(user: &User, fixture: &Fixture, file: &str) -> Sha256 {
    let digest = fixture.write(&user.path(file));
    sh(user, &format!("sign {file} --key first.key")).succeeds();
    digest
}

/// Publishes `fixture` as `last.cask`, and installs it.
pub(crate) fn install(user: &User, fixture: &Fixture) -> Sha256 {
    let digest = publish(user, fixture, "last.cask");
    sh(user, "install last.cask").succeeds();
    digest
}

/// The store's files, less its locks.
pub(crate) fn stored_files(user: &User) -> Vec<PathBuf> {
    files_below(&user.sealcask_home().join("store")).into_iter().filter(|file| !file.ends_with("lock")).collect()
}

pub(crate) fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect()
}

/// Bytes that do not compress, the same for the same seed.
pub(crate) fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}
