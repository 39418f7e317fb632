//! `init`, and what `add` asks before it downloads anything.

use sealcask_manifests::{Spec, catalog};
use sealcask_testkit::{Run, offline};

use crate::support::{BINARY, user};

#[test]
fn init_writes_the_flags_as_keys_and_never_overwrites() {
    let user = user();
    user.sealcask(&[
        "init",
        "npm:@maker/mcp@1",
        "--before",
        "2026-12-01",
        "--constraint",
        "zod@3",
        "--secret",
        "TOKEN",
    ])
    .succeeds();
    let written = user.read("sealcask.toml");
    let expected = "name = 'maker-mcp'\nsource = 'npm:@maker/mcp@1'\nbefore = 2026-12-01\nconstraints = ['zod@3']\n\
                    [permissions]\nsecrets = ['TOKEN']";
    assert_eq!(Spec::parse(written.as_bytes()).unwrap(), Spec::parse(expected.as_bytes()).unwrap());
    user.sealcask(&["init", "npm:other"]).exits(1).says("already exists");
    assert_eq!(user.read("sealcask.toml"), written);
}

#[test]
fn init_starts_from_the_catalog() {
    let user = user();
    user.sealcask(&["init", "npm:@modelcontextprotocol/server-memory@2026.8.31"]).succeeds().says("from the catalog");
    assert!(user.read("sealcask.toml").contains("/cask/home/memory.jsonl"));
}

#[test]
fn a_source_that_is_none_is_a_usage_error() {
    let user = user();
    for source in ["server", "npm:", "npm:me/repo", "npm:git+https://me:hunter2@a.test/r"] {
        user.sealcask(&["init", source]).exits(2).never_shows("hunter2");
        user.sealcask(&["add", source, "--name", "a"]).exits(2).never_shows("hunter2");
    }
    user.sealcask(&["lock"]).exits(1).says("sealcask init");
    assert!(!user.path("sealcask.toml").exists());
}

#[test]
fn add_asks_before_it_accepts_network_or_secrets() {
    let entries = catalog::entries();
    let spec = entries.iter().map(|entry| &entry.spec).find(|spec| !spec.permissions.secrets.is_empty()).unwrap();
    let user = user();
    let add =
        |answer: &[u8]| user.configure(offline(BINARY).args(["add", &spec.source.to_string()])).run_with_input(answer);
    add(b"").exits(1).says(spec.permissions.secrets.first().unwrap().as_str()).says("--yes");
    add(b"n\n").exits(1).says("nothing was added");
    assert!(!user.sealcask_home().join("store").exists());
}
