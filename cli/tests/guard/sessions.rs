//! Servers that start, end and start again behind one client.

use std::fs::{self, File};
use std::process::Command;

use sealcask_testkit::{McpSession, Run, User, tool};
use serde_json::json;

use crate::rig::{self, error, recorded, state, text};

fn connect(user: &User, file: &str) -> McpSession {
    user.write("gateway.toml", format!("routes = ['*::*::*']\n{file}"));
    let mut session = McpSession::start(user.command(["gateway", "gateway.toml"]));
    session.initialize();
    session
}

#[test]
fn a_start_that_hangs_holds_up_no_other_member_and_its_cancelled_call_never_runs() {
    let user = rig::user();
    user.write("token", "at first a file");
    let mut session = connect(&user, "[servers.moody]\n[servers.late]\nbundle = 'moody'\nsecret = { TOKEN = 'token' }");
    // Each start reads the secret anew, and now waits for its writer.
    fs::remove_file(user.path("token")).unwrap();
    Command::new(tool("mkfifo")).arg(user.path("token")).run().succeeds();
    let cancelled = session.ask("tools/call", json!({"name": "late__remember"}));
    let late = session.ask("tools/call", json!({"name": "late__state"}));
    session.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": cancelled}}));
    assert_eq!(text(&session.call("moody__weather", json!({}))), "sunny");
    assert_eq!(recorded(&user, "launch", "server").len(), 1);
    drop(File::create(user.path("token")).unwrap());
    assert!(text(&session.receive(|message| message["id"] == late)).ends_with(r#""home":[]}"#));
    assert_eq!(session.finish().succeeds().stdout, "");
}

#[test]
fn each_new_server_is_given_the_handshake_and_the_client_sees_none_of_it() {
    let user = rig::user();
    let mut session =
        connect(&user, "[servers.moody]\n[servers.rude]\nbundle = 'moody'\nargs = ['refuses-initialize']");
    for _ in 0..2 {
        assert!(error(&session.call("rude__weather", json!({}))).contains("its handshake failed"));
        assert_eq!(state(&mut session, "moody__state")["cancelled"], json!([]));
        assert!(error(&session.call("moody__crash", json!({}))).contains("status 7"));
    }
    assert_eq!(session.finish().succeeds().says("sealcask: [rude] the handshake failed: no such method").stdout, "");
    assert_eq!(recorded(&user, "exit", "status").len(), 4);
}
