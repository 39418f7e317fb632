//! A user who has sealed and installed `moody`, the server in `server.js`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sealcask_manifests::Sha256;
use sealcask_testkit::{McpSession, Run, User, ensure_built, tool, write_file};
use serde_json::{Value, json};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_sealcask");
const SERVER: &str = include_str!("server.js");
const PACKAGE: &str = r#"{"name": "moody", "version": "1.0.0", "bin": "server.js"}"#;
const SPEC: &str =
    "name = 'moody'\nsource = 'path:.'\n[check]\ncall = { tool = 'echo', arguments = { text = 'hi' } }\n";

/// What a client without capabilities is shown.
pub(crate) const TOOL_COUNT: usize = 13;

/// The project with its lock, and in `home/` the places of a user who has installed it.
pub(crate) fn sealed() -> PathBuf {
    ensure_built(BINARY, &format!("moody-{:.12}", Sha256::of(SERVER.as_bytes()).hex()), |folder| {
        let user = User::sealing(BINARY);
        seal(&user, SPEC);
        copy(&user.sealcask_home(), &folder.join("home"));
        write_file(&folder.join("sealcask.lock"), user.read("sealcask.lock"));
    })
}

/// Leaves `moody.cask` in the user's folder, and installs it.
pub(crate) fn seal(user: &User, spec: &str) {
    for (name, content) in [("server.js", SERVER), ("package.json", PACKAGE), ("sealcask.toml", spec)] {
        user.write(name, content);
    }
    user.sealcask(&["lock"]).succeeds();
    user.sealcask(&["build", "-o", "moody.cask"]).succeeds();
    user.trust_and_install(&user.path("moody.cask"));
}

pub(crate) fn user() -> User {
    let (user, home) = (User::new(BINARY), sealed().join("home"));
    fs::create_dir_all(user.sealcask_home()).unwrap();
    copy(&home.join("config"), &user.sealcask_home().join("config"));
    std::os::unix::fs::symlink(home.join("store"), user.sealcask_home().join("store")).unwrap();
    user
}

fn copy(from: &Path, to: &Path) {
    Command::new(tool("cp")).arg("-a").arg(from).arg(to).run().succeeds();
}

pub(crate) fn add_to_policy(user: &User, text: &str) {
    let path = user.sealcask_home().join("config/policy.toml");
    fs::write(&path, fs::read_to_string(&path).unwrap() + "\n" + text).unwrap();
}

pub(crate) fn revoke(user: &User) {
    user.sealcask(&["trust", "revoke", "npm:moody"]).succeeds();
}

/// Waits for what is bound to happen.
#[track_caller]
pub(crate) fn eventually(has_happened: impl Fn() -> bool) {
    let mut tries = (0..3000).map(|_| std::thread::sleep(std::time::Duration::from_millis(40)));
    assert!(has_happened() || tries.any(|()| has_happened()), "it never happened");
}

/// `sealcask run moody` with `flags`, before any message.
pub(crate) fn start(user: &User, flags: &[&str]) -> McpSession {
    McpSession::start(user.command(["run", "moody"].iter().chain(flags)))
}

pub(crate) fn connect(user: &User, flags: &[&str]) -> McpSession {
    let mut session = start(user, flags);
    session.initialize();
    session
}

/// The text of a reply that must be a result.
#[track_caller]
pub(crate) fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {reply}"))
}

/// The message of a reply that must be an error.
#[track_caller]
pub(crate) fn error(reply: &Value) -> &str {
    reply["error"]["message"].as_str().unwrap_or_else(|| panic!("no error in {reply}"))
}

/// What the server's `state` tool, under the name `tool`, reports.
pub(crate) fn state(session: &mut McpSession, tool: &str) -> Value {
    serde_json::from_str(text(&session.call(tool, json!({})))).unwrap()
}

pub(crate) fn records(user: &User, kind: &str) -> Vec<Value> {
    user.sealcask(&["audit", "show", "--json", "--kind", kind]).succeeds().json().as_array().unwrap().clone()
}

/// One field of each record of a kind.
pub(crate) fn recorded(user: &User, kind: &str, field: &str) -> Vec<Value> {
    records(user, kind).iter().map(|record| record[field].clone()).collect()
}
