//! `binary:` sources that are WASI modules.

use std::process::Command;

use sealcask_testkit::{McpSession, Run, User, repository, tool};
use serde_json::json;

use crate::{SEALCASK, user_with_spec};

#[test]
fn a_module_runs_under_the_same_grants_and_guard() {
    let user = User::sealing(SEALCASK);
    let source = repository().join("testdata/wasi/server.wat");
    Command::new(tool("wat2wasm")).arg(source).arg("-o").arg(user.path("server.wasm")).run().succeeds();
    user.sealcask(&["add", "binary:server.wasm"]).succeeds();
    // The engine is handed `/tmp` in any case.
    let elsewhere = tempfile::tempdir_in("/var/tmp").unwrap();
    let path = |name: &str| elsewhere.path().join(name).display().to_string();
    for file in ["read/note", "write/.env", "other/note", "token"] {
        sealcask_testkit::write_file(path(file).as_ref(), "a-secret-word");
    }
    std::fs::write(path("read/note"), "hello").unwrap();
    let (read, write, secret) = (path("read"), path("write"), format!("TOKEN={}", path("token")));
    let grants = ["--read", &read, "--write", &write, "--env", "LEVEL=2", "--secret", &secret];
    let mut session = McpSession::start(user.command([&["run", "server"][..], &grants, &["--", "--own"]].concat()));
    session.initialize();
    let mut said = |tool, path: String| session.call(tool, json!({ "path": path }))["result"]["content"].to_string();

    for (tool, path, words) in [
        ("read", path("read/note"), &["hello"][..]),
        ("write", path("write/new"), &["written"]),
        ("write", path("read/new"), &["failed", "--write"]),
        ("read", path("other/note"), &["failed", "outside what the server is granted"]),
        ("read", path("write/.env"), &["failed", "hidden"]),
        ("read", "/run/secrets/TOKEN".to_owned(), &["REDACTED"]),
        ("settings", String::new(), &["--own", "LEVEL=2"]),
    ] {
        let reply = said(tool, path);
        assert!(words.iter().all(|word| reply.contains(word)) && !reply.contains("a-secret-word"), "{reply}");
    }
    // It begins its reply before it opens the file, so the denial comes while that is being read.
    for _ in 0..300 {
        let reply = said("read", path("write/.env"));
        assert!(reply.contains("hidden"), "{reply}");
    }
    let mut edited = |file| session.call("write", json!({ "path": path(file), "edit": true })).to_string();
    assert!(!edited("write/new").contains("--write"));
    let refused = edited("read/note");
    assert!(refused.contains("granted only for reading"), "{refused}");
    assert_eq!(std::fs::read_to_string(path("read/note")).unwrap(), "hello");
    assert_eq!(std::fs::read_to_string(path("write/new")).unwrap(), "written");
    session.finish().succeeds();
}

#[test]
fn a_component_is_refused_with_the_target_to_build_for() {
    let user = user_with_spec("name = 'tool'\nsource = 'binary:tool.wasm'\n");
    user.write("tool.wasm", b"\0asm\x0d\0\x01\0");
    user.sealcask(&["lock"]).exits(114).says("component").says("wasm32-wasip1");
}
