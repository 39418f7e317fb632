//! Throwaway signers and bundles, and the network namespace that the tests run in.

pub(crate) mod front;
pub(crate) mod ordeal;
pub(crate) mod registry;
pub(crate) mod schemas;
pub(crate) mod sigstore;

use std::process::Command;

use sealcask_manifests::{Manifest, Sha256};
use sealcask_testkit::{Fixture, Outcome, Run, User, in_own_network, tool};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_sealcask");

/// Runs `test` where its servers, and all the programs that it starts, can reach each other and nothing else.
pub(crate) fn isolated(test: impl FnOnce(&User)) {
    in_own_network(|| test(&User::new(BINARY)));
}

pub(crate) fn assert_isolated() {
    let routes = std::fs::read_to_string("/proc/self/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "this must run inside `isolated`");
}

/// One of the real tools, as `user`. `line` is its name and arguments.
pub(crate) fn program(user: &User, line: &str) -> Command {
    assert_isolated();
    let mut words = line.split_whitespace();
    let mut command = Command::new(tool(words.next().unwrap()));
    user.configure(&mut command).args(words).env("COSIGN_PASSWORD", "throwaway");
    with_no_logins(user, command)
}

pub(crate) fn command(user: &User, line: &str) -> Command {
    with_no_logins(user, user.command(line.split_whitespace()))
}

fn with_no_logins(user: &User, mut command: Command) -> Command {
    for name in ["DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"] {
        command.env_remove(name);
    }
    command.env("HOME", user.path(""));
    command
}

pub(crate) fn sealcask(user: &User, line: &str) -> Outcome {
    command(user, line).run()
}

/// Writes the key pair `name.key` and `name.pub`. The key has no password, which keeps signing quick.
pub(crate) fn key_pair(user: &User, name: &str) {
    let key = sigstore::Key::from_seed(name);
    user.write(&format!("{name}.key"), key.private_pem());
    user.write(&format!("{name}.pub"), key.public_pem());
}

/// Writes the unsigned bundle `file`, whose name is `demo` unless `edit` changes it.
pub(crate) fn unsigned(user: &User, file: &str, edit: impl FnOnce(&mut Manifest)) -> Sha256 {
    let noise: Vec<u8> = (0..4096u32).flat_map(|block| Sha256::of(&block.to_be_bytes()).0).collect();
    Fixture::new("demo").file("/cask/app/noise", noise).edit(edit).write(&user.path(file))
}

/// Like [`unsigned`], then signed with `release.key`.
pub(crate) fn signed(user: &User, file: &str, edit: impl FnOnce(&mut Manifest)) -> Sha256 {
    let digest = unsigned(user, file, edit);
    key_pair(user, "release");
    sealcask(user, &format!("sign {file} --key release.key")).succeeds();
    digest
}

/// Pushes a signed `demo.cask` to `url`.
pub(crate) fn publish(user: &User, url: &str) -> Sha256 {
    let digest = signed(user, "demo.cask", |_| {});
    sealcask(user, &format!("push demo.cask {url}")).succeeds();
    digest
}

pub(crate) fn verify(user: &User, bundle: &str) -> Outcome {
    sealcask(user, &format!("verify {bundle} --key release.pub"))
}

/// Writes `policy.toml`, which needs the signature of each of `signers`.
pub(crate) fn require_all(user: &User, signers: &[&str]) {
    let keys: Vec<String> = signers.iter().map(|name| user.read(&format!("{name}.pub"))).collect();
    let policy = format!("version = 1\n[[trust]]\nnames = ['*']\nkeys = {keys:?}\nthreshold = {}\n", keys.len());
    user.write("policy.toml", policy);
}
