//! Long messages, slow readers and endings.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use sealcask_testkit::Run;
use serde_json::{Value, json};

use crate::rig::{self, connect, error, text};

fn call(id: u64, tool: &str, arguments: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
        .to_string()
        + "\n"
}

fn peak_memory(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
}

#[test]
fn long_messages_cross_in_both_directions_while_nobody_reads_a_flooded_stderr() {
    let user = rig::user();
    let mut command = user.command(["run", "moody"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let long = "0123456789".repeat(2_000_000);
    // Nothing is read until all is written, so the first reply meets the second request in the guard.
    for request in [
        call(1, "echo", json!({"text": long})),
        call(2, "echo", json!({"text": long})),
        call(3, "flood", json!({"bytes": 20 << 20})),
    ] {
        stdin.write_all(request.as_bytes()).unwrap();
    }
    let replies: Vec<Value> =
        BufReader::new(stdout).lines().take(3).map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    assert!(text(&replies[0]) == long && text(&replies[1]) == long && text(&replies[2]) == "flooded");
    assert!(peak_memory(child.id()) < 256 << 20);
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_flood_on_stderr_arrives_whole_when_it_is_read() {
    let outcome =
        rig::user().command(["run", "moody"]).run_with_input(call(1, "flood", json!({"bytes": 4 << 20})).as_bytes());
    assert_eq!(
        outcome.succeeds().stderr.lines().filter(|line| *line == format!("[server] {}", "x".repeat(1023))).count(),
        4 << 10
    );
}

#[test]
fn a_message_past_the_limit_is_refused_by_name_and_the_session_goes_on() {
    let user = rig::user();
    let mut session = connect(&user, &[]);
    session.send(" ".repeat((64 << 20) + 1));
    assert!(error(&session.receive(|message| message["id"].is_null())).contains("64MiB"));
    assert_eq!(text(&session.call("weather", json!({}))), "sunny");
}

#[test]
fn replies_that_are_owed_arrive_after_the_input_ends() {
    let request = call(1, "slow", json!({"ms": 500}));
    let outcome = rig::user().command(["run", "moody"]).run_with_input(request.trim_end().as_bytes()).succeeds();
    assert_eq!(text(&outcome.json()), "late");
}

#[test]
fn a_crash_fails_the_open_calls_and_its_status_is_passed_on() {
    let user = rig::user();
    let mut session = connect(&user, &[]);
    assert!(error(&session.call("crash", json!({}))).contains("exited with status 7"));
    session.wait().exits(7);
}

#[test]
fn a_signal_ends_the_server_without_waiting_for_a_call() {
    let user = rig::user();
    let mut session = connect(&user, &[]);
    session.ask("tools/call", json!({"name": "slow", "arguments": {"ms": 600_000}}));
    session.call("weather", json!({}));
    kill_process(Pid::from_raw(session.pid().cast_signed()).unwrap(), Signal::TERM).unwrap();
    session.wait().exits(128 + 15).prints("exited with status 143");
}

#[test]
fn millions_of_small_values_are_checked_in_a_few_times_their_size() {
    let user = rig::user();
    for (value, is_valid) in [(json!(0), true), (json!({"a": 0}), true), (json!([]), false)] {
        let mut session = connect(&user, &[]);
        session.call("many", json!({"value": 0, "times": 1}));
        let (before, bytes) = (peak_memory(session.pid()), 4_000_000);
        let reply = session.call("many", json!({"value": value, "times": bytes / (value.to_string().len() + 1)}));
        assert_eq!(reply["result"]["isError"] != true, is_valid, "{value}");
        let growth = peak_memory(session.pid()) - before;
        assert!(growth < 6 * bytes as u64, "{value}: {growth}");
        session.finish().succeeds().never_shows("not applied");
    }
}

#[test]
fn a_server_that_does_not_read_is_stopped_when_the_input_ends() {
    let user = rig::user();
    let mut session = connect(&user, &[]);
    session.call("deafen", json!({}));
    session.ask("tools/call", json!({"name": "echo", "arguments": {"text": "x".repeat(2 << 20)}}));
    session.finish().exits(128 + 15).says("does not read its input").prints("exited with status 143");
}
