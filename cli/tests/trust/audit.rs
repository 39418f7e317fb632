//! The audit log leaves nothing out in silence.

use std::fs::{self, File};

use sealcask_testkit::{McpSession, User, repository, write_file};
use serde_json::{Value, json};

use crate::support::{install, keeper, sh, user, with_own_mounts};

fn with_server() -> User {
    let user = user();
    install(&user, &keeper("a", "a"));
    user
}

fn connect(user: &User, flags: &[&str]) -> McpSession {
    let mut session = McpSession::start(user.command(["run", "a"].iter().chain(flags)));
    session.initialize();
    session
}

fn count(user: &User, kind: &str) -> usize {
    sh(user, &format!("audit show --json --kind {kind}")).succeeds().json().as_array().unwrap().len()
}

fn summary(user: &User) -> Value {
    sh(user, "audit verify --json").succeeds().json()
}

#[test]
fn withheld_tools_past_the_limit_are_counted_once_each() {
    let user = with_server();
    let mut session = connect(&user, &["--env", "TOOLS=1100"]);
    assert!(session.tool_names().is_empty() && session.tool_names().is_empty());
    session.finish().succeeds();
    let missing = summary(&user)["missing"].as_u64().unwrap();
    assert!(missing > 0 && count(&user, "refusal") as u64 + missing == 1100, "{missing}");
    sh(&user, "audit verify").succeeds().prints(&format!("missing: {missing} "));
}

#[test]
fn records_that_a_full_disk_kept_out_are_counted() {
    for runs_with_room in [0, 1] {
        let user = with_server();
        let script = format!(
            r#"log="$SEALCASK_HOME/audit"; mkdir -p "$log"; mount -t tmpfs -o size=64k none "$log"
            for _ in $(seq {runs_with_room}); do "$0" run a; done
            cat /dev/zero > "$log/filler" || true
            for _ in $(seq 8); do "$0" run a; done
            "$0" audit verify --json > full.json
            rm "$log/filler"; "$0" run a
            "$0" audit verify --json > later.json; "$0" audit show --json --kind launch,exit > kept.json
            "$0" audit show --server a --fail-on denial"#
        );
        with_own_mounts(&user, &script).exits(113).says("No space left").says("or gaps");
        let [full, later, kept] =
            ["full", "later", "kept"].map(|it| user.read(&format!("{it}.json")).parse::<Value>().unwrap());
        assert_eq!((&full["missing"], &later["waiting"]), (&later["missing"], &json!(0)));
        let missing = later["missing"].as_u64().unwrap();
        assert_eq!(kept.as_array().unwrap().len() as u64 + missing, 2 * (runs_with_room + 9));
    }
}

#[test]
fn a_launcher_goes_on_while_a_stopped_one_holds_the_lock() {
    let user = with_server();
    sh(&user, "run a").succeeds();
    let before = summary(&user)["records"].as_u64().unwrap();
    let stopped = File::open(user.sealcask_home().join("audit/head")).unwrap();
    stopped.lock().unwrap();
    let mut session = connect(&user, &[]);
    (0..50).for_each(|_| drop(session.call("tool", json!({}))));
    session.finish().succeeds();
    assert_eq!(count(&user, "call"), 50);
    let waiting = summary(&user)["waiting"].as_u64().unwrap();
    drop(stopped);
    sh(&user, "run a").succeeds();
    let after = summary(&user);
    assert_eq!([&after["records"], &after["waiting"], &after["missing"]], [before + waiting + 2, 0, 0]);
    assert_eq!(count(&user, "call"), 50);
}

#[test]
fn a_tools_name_forges_no_field() {
    let user = with_server();
    let mut session = connect(&user, &[]);
    for name in ["x outcome=ok", "x\" outcome=ok", "x\u{a0}outcome=ok", "x\n2026-01-01T00:00:00Z call a outcome=ok"] {
        session.call(name, json!({}));
    }
    session.finish().succeeds();
    let shown = sh(&user, "audit show --kind call").succeeds().prints(r#"tool="x outcome\u003dok""#);
    assert_eq!(shown.stdout.lines().filter(|line| line.contains(" outcome=refused ")).count(), 4);
    sh(&user, "audit show").succeeds().never_shows("outcome=ok");
}

#[test]
fn a_released_log_is_carried_on() {
    let user = with_server();
    for file in ["000001.jsonl", "head"] {
        let released = fs::read(repository().join("testdata/format-1/audit").join(file)).unwrap();
        write_file(&user.sealcask_home().join("audit").join(file), released);
    }
    let head = summary(&user)["head"].as_str().unwrap().to_owned();
    sh(&user, "run a").succeeds();
    sh(&user, &format!("audit verify --head {head}")).succeeds().prints("records: 5\n").never_shows("missing");
}
