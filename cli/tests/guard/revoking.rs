//! A change of the policy, for servers that already run.

use std::fs::{self, File};
use std::io::Write;

use sealcask_testkit::{McpSession, Run};
use serde_json::json;

use crate::rig::{self, TOOL_COUNT, add_to_policy, connect, error, eventually, recorded, records, revoke, text};

#[test]
fn a_revocation_stops_run_and_call_and_fails_their_calls_with_the_reason() {
    let user = rig::user();
    let (mut busy, lazy) = (connect(&user, &[]), connect(&user, &["--lazy"]));
    let open = busy.ask("tools/call", json!({"name": "slow", "arguments": {"ms": 600_000}}));
    std::thread::scope(|scope| {
        let call = scope.spawn(|| user.command(["call", "moody", "slow", r#"{"ms": 600000}"#]).run());
        eventually(|| records(&user, "launch").len() == 2);
        revoke(&user);
        call.join().unwrap().exits(113).says("revoked package");
    });
    assert!(error(&busy.receive(|message| message["id"] == open)).contains("holds a revoked package"));
    for session in [busy, lazy] {
        session.wait().exits(113).says("the policy has changed").says("npm:moody");
    }
    assert_eq!(
        (recorded(&user, "refusal", "exit_code"), recorded(&user, "exit", "status").len()),
        (vec![json!(113); 3], 2)
    );
}

#[test]
fn a_half_written_policy_stops_nothing_and_allows_nothing() {
    let user = rig::user();
    let path = user.sealcask_home().join("config/policy.toml");
    let (whole, mut session) = (fs::read_to_string(&path).unwrap(), connect(&user, &[]));

    let mut outlasts = |ms: u32| assert_eq!(text(&session.call("slow", json!({"ms": ms}))), "late");
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    user.sealcask(&["run", "moody"]).exits(114);
    outlasts(3000);
    // Each of these two is a valid policy, while its writer has more to say.
    let mut writer = File::create(&path).unwrap();
    let (start, rest) = whole.split_at("version = 1\n".len());
    writer.write_all(start.as_bytes()).unwrap();
    outlasts(3000);
    writer.write_all(rest.as_bytes()).unwrap();
    user.sealcask(&["run", "moody"]).exits(1).says("is being written");
    // It is judged by the signatures that it had.
    fs::remove_file(user.sealcask_home().join("store")).unwrap();
    writer.write_all(b"[servers.moody]\nmemory = '1MiB'\n").unwrap();
    drop(writer);
    session.wait().exits(113).says("above the policy's ceiling");
}

#[test]
fn a_broken_policy_does_not_hold_up_a_revocation_in_another() {
    let user = rig::user();
    fs::create_dir_all(user.path("etc/sealcask/policy.d")).unwrap();
    let mut command = std::process::Command::new(sealcask_testkit::tool("unshare"));
    user.configure(&mut command).args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        "mount --bind etc /etc; exec $0 run moody",
        rig::BINARY,
    ]);
    let mut session = McpSession::start(command);
    session.initialize();
    add_to_policy(&user, "[[");
    user.write("etc/sealcask/policy.d/incident.toml", "version = 1\n[revoked]\npackages = ['npm:moody']\n");
    session.wait().exits(113).says("policy.d/incident.toml");
}

#[test]
fn a_tool_that_the_policy_comes_to_deny_is_taken_from_a_running_server() {
    let user = rig::user();
    add_to_policy(&user, "[servers.'moo*']\ndeny_tools = ['crash']\n[servers.other]\ndeny_tools = ['*']");
    let mut session = connect(&user, &["--allow-tool", "*"]);
    assert!(error(&session.call("crash", json!({}))).contains("denied"));
    assert_eq!(text(&session.call("weather", json!({}))), "sunny");
    let mut lazy = connect(&user, &["--lazy"]);
    add_to_policy(&user, "[ceiling]\ndeny_tools = ['weather']");
    lazy.receive(|message| message["method"] == "notifications/tools/list_changed");
    assert_eq!((lazy.tool_names().len(), records(&user, "launch").len()), (TOOL_COUNT - 2, 1));
    session.receive(|message| message["method"] == "notifications/tools/list_changed");
    assert!(error(&session.call("weather", json!({}))).contains("denied"));
    assert_eq!(session.tool_names().len(), TOOL_COUNT - 2);
    session.finish().succeeds();
}

#[test]
fn a_gateway_drops_a_refused_member_with_its_spare_and_keeps_the_others() {
    let user = rig::user();
    user.write(
        "gateway.toml",
        "routes = ['*::*::*']\n[servers.moody]\n[servers.wide]\nbundle = 'moody'\nfresh = true\nenv = ['MODE=a']",
    );
    let mut session = McpSession::start(user.command(["gateway", "gateway.toml"]));
    session.initialize();
    let life = rig::state(&mut session, "moody__state")["life"].take();
    session.call("wide__weather", json!({}));
    eventually(|| records(&user, "launch").len() == 3);
    add_to_policy(&user, "[ceiling]\nenv = []");
    session.receive(|message| message["method"] == "notifications/tools/list_changed");
    eventually(|| records(&user, "exit").len() == 2);
    assert!(session.tool_names().iter().all(|name| name.starts_with("moody__")));
    assert!(error(&session.call("wide__weather", json!({}))).contains("above the policy's ceiling"));
    assert_eq!(rig::state(&mut session, "moody__state")["life"], life);

    let open = session.ask("tools/call", json!({"name": "moody__slow", "arguments": {"ms": 600_000}}));
    revoke(&user);
    assert!(error(&session.receive(|message| message["id"] == open)).contains("revoked package"));
    session.finish().succeeds();
    assert_eq!(records(&user, "launch").len(), 3);
}
