//! `binary:` sources.

use std::fs;

use sealcask_manifests::{Platform, Sha256};
use sealcask_testkit::{Run, User, compile_c, ensure_built};
use serde_json::json;

use crate::file_server::{FileServer, PASSWORD};
use crate::{SEALCASK, call, lock_in, package, tar_gz, user_with_spec};

pub(crate) const SERVER_SOURCE: &str = include_str!("server.c");
pub(crate) const OTHER_PLATFORM: Platform = match Platform::HOST {
    Platform::Amd64 => Platform::Arm64,
    Platform::Arm64 => Platform::Amd64,
};

pub(crate) fn static_server() -> Vec<u8> {
    let folder = ensure_built(SEALCASK, "static-server", |folder| compile_c(SERVER_SOURCE, &folder.join("server")));
    fs::read(folder.join("server")).unwrap()
}

/// The same file, with a header that says it is for the other processor.
pub(crate) fn for_other_platform(mut elf: Vec<u8>) -> Vec<u8> {
    const MACHINE_OFFSET: usize = 18;
    elf[MACHINE_OFFSET] = if OTHER_PLATFORM == Platform::Arm64 { 183 } else { 62 };
    elf
}

#[test]
fn an_executable_is_pinned_by_its_hash_and_runs() {
    let user = user_with_spec("name = 'tool'\nsource = 'binary:tool-v1.2.3'\n");
    user.write("tool-v1.2.3", static_server());
    user.sealcask(&["lock"]).succeeds();
    assert_eq!(
        package(&lock_in(&user.path("")), "pkg:generic/tool@1.2.3")["hash"],
        json!(Sha256::of(&static_server()))
    );
    user.sealcask(&["build", "-o", "tool.cask"]).succeeds();
    user.trust_and_install(&user.path("tool.cask"));
    assert_eq!(call(&user, "tool", "run", json!({})), "no git");

    let lock = lock_in(&user.path(""));
    for (name, value) in [("NODE_OPTIONS", "--import=data:,1"), ("PATH", "/cask/home")] {
        let mut edited = lock.clone();
        edited["env"][name] = json!(value);
        user.write("sealcask.lock", edited.to_string());
        user.sealcask(&["lock", "--check"]).exits(113).says("`env`");
        user.sealcask(&["build", "-o", "tool.cask"]).exits(113).says("`env`");
    }
    user.write("sealcask.lock", lock.to_string());

    user.write("tool-v1.2.3", [static_server(), vec![0]].concat());
    user.sealcask(&["build", "-o", "tool.cask"]).exits(112).says("does not match the lock");
}

#[test]
fn a_download_is_checked_and_its_login_stays_out_of_the_lock() {
    let site = FileServer::https();
    let archive =
        tar_gz(&[("tool/README", b"hello"), ("tool/server", &static_server()), ("tool/setup", &static_server())]);
    fs::write(site.path("tool.tar.gz"), &archive).unwrap();
    let user = User::sealing(SEALCASK);
    let roots = [fs::read(site.path("cert.pem")).unwrap(), fs::read(system_roots()).unwrap()].concat();
    let roots = user.write("roots.pem", roots);
    let lock = |keys: &str| {
        let address = site.address_with_login("tool.tar.gz?token=in-the-query");
        user.write("sealcask.toml", format!("name = 'tool'\nsource = 'binary:{address}'\n{keys}"));
        user.command(["lock"]).env("SSL_CERT_FILE", &roots).run().never_shows(PASSWORD).never_shows("in-the-query")
    };
    lock(&format!("sha256 = '{}'\n", Sha256::of(b"").hex())).exits(112).says("does not match the spec's `sha256`");
    lock("").exits(1).says("several programs").says("bin = \"tool/server\"");
    lock(&format!("bin = 'server'\nsha256 = '{}'\n", Sha256::of(&archive).hex().to_uppercase())).succeeds();
    for private in [PASSWORD, "in-the-query", "127.0.0.1"] {
        assert!(!user.read("sealcask.lock").contains(private), "{private}");
    }
    fs::write(site.path("tool.tar.gz"), tar_gz(&[("tool/server", &static_server())])).unwrap();
    lock("bin = 'server'\n").exits(112).says("changed since it was pinned");
    fs::write(site.path("tool.tar.gz"), &archive).unwrap();
    lock("bin = 'server'\n").succeeds();
    drop(site);
    user.sealcask(&["build", "--offline", "-o", "tool.cask"]).succeeds();
}

fn system_roots() -> String {
    std::env::var("SSL_CERT_FILE").unwrap_or_else(|_| "/etc/ssl/certs/ca-certificates.crt".to_owned())
}

#[test]
fn what_cannot_run_is_refused_with_the_reason() {
    let user = user_with_spec("name = 'tool'\nsource = 'binary:tool'\n");
    for (bytes, reason) in [
        (b"#!/bin/sh\n".to_vec(), "it is a script"),
        (b"<html>Not found".to_vec(), "neither a Linux executable nor"),
        (for_other_platform(static_server()), "another processor"),
        (tar_gz(&[("README", b"")]), "holds no program"),
        (tar_gz(&[("tool", &static_server())])[..9000].to_vec(), "damaged"),
    ] {
        user.write("tool", bytes);
        user.sealcask(&["lock"]).exits(114).says(reason);
    }
    user_with_spec("name = 'tool'\nsource = 'binary:http://127.0.0.1/tool'\n")
        .sealcask(&["lock"])
        .exits(114)
        .says("HTTPS");
}

#[test]
fn each_platform_has_its_own_file_and_runs_only_there() {
    let (host, other) = (Platform::HOST, OTHER_PLATFORM.to_string());
    let user = user_with_spec(&format!(
        "name = 'tool'\nsource = 'binary:ours'\nplatforms = ['{host}', '{other}']\n[binaries.'{other}']\nsource = 'binary:theirs'\n"
    ));
    user.write("ours", static_server());
    user.write("theirs", for_other_platform(static_server()));
    user.sealcask(&["lock"]).succeeds();
    user.sealcask(&["build", "--platform", &other, "-o", "tool.cask"]).succeeds();
    user.sealcask(&["keygen", "k"]).succeeds();
    user.sealcask(&["sign", "tool.cask", "--key", "k.key"]).succeeds();
    user.sealcask(&["trust", "add", "k.pub"]).succeeds();
    user.sealcask(&["run", "tool.cask"]).exits(113).says(&other);

    let mut lock = lock_in(&user.path(""));
    let theirs = lock["platforms"][&other]["packages"].as_array_mut().unwrap();
    theirs.iter_mut().find(|package| package["layer"] == "app").unwrap()["built"] = json!({"a.node": Sha256::of(b"")});
    user.write("sealcask.lock", lock.to_string());
    user.sealcask(&["lock"]).succeeds();
    assert_eq!(lock_in(&user.path("")), lock);
}
