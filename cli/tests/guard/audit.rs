//! `sealcask audit`

use std::fs;

use sealcask_testkit::Run;
use serde_json::json;

use crate::rig::{self, connect, recorded, records};

#[test]
fn launches_calls_and_refusals_are_recorded_without_values() {
    let user = rig::user();
    let notes = user.write("notes/a.txt", "");
    let mut session = connect(&user, &["--read", "notes/a.txt", "--env", "MODE=private-value", "--deny-tool", "crash"]);
    session.call("echo", json!({"text": "private-value"}));
    session.call("echo", json!({"text": ["private-value"]}));
    session.finish().succeeds();

    let launch = &records(&user, "launch")[0];
    assert_eq!(launch["digest"], user.sealcask(&["inspect", "moody", "--json"]).json()["digest"]);
    assert_eq!(launch["grants"], json!([format!("read {}", notes.display()), "env MODE"]));
    assert!(launch["signers"][0].as_str().unwrap().starts_with("key:"));
    assert_eq!(recorded(&user, "call", "outcome"), ["ok", "invalid_arguments"]);
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    for record in records(&user, "call,refusal,exit") {
        assert_eq!(
            [&record["host"], &record["digest"], &record["client"]],
            [&json!(host), &launch["digest"], &json!("test")]
        );
        assert_eq!(record["user"], std::process::Command::new("id").arg("-un").run().stdout.trim());
    }
    user.sealcask(&["audit", "show", "--since", "1h", "--fail-on", "denial"])
        .succeeds()
        .prints("tool=echo")
        .never_shows("private-value");
    user.sealcask(&["audit", "show", "--fail-on", "denial,refusal"]).exits(113);
    user.sealcask(&["audit", "show", "--server", "other", "--fail-on", "refusal"]).succeeds().never_shows("moody");
    user.sealcask(&["audit", "show", "--fail-on", "refusel"]).exits(2).says("refusal");
}

#[test]
fn a_refused_launch_is_recorded_and_an_altered_log_is_found() {
    let user = rig::user();
    let config = user.sealcask_home().join("config");
    user.sealcask(&["run", "moody", "--read", config.to_str().unwrap()]).exits(113);
    fs::remove_file(config.join("policy.toml")).unwrap();
    user.sealcask(&["run", "moody"]).exits(111);
    assert_eq!(recorded(&user, "refusal", "exit_code"), [113, 111]);

    let head = user.sealcask(&["audit", "verify", "--json"]).succeeds().json()["head"].as_str().unwrap().to_owned();
    user.sealcask(&["audit", "verify", "--head", &head]).succeeds().prints(&head);
    let log = user.sealcask_home().join("audit/000001.jsonl");
    fs::write(&log, fs::read_to_string(&log).unwrap().replace("\"exit_code\":113", "\"exit_code\":1")).unwrap();
    user.sealcask(&["audit", "verify"]).exits(112).says("000001.jsonl").says("was edited");
    user.sealcask(&["audit", "show"]).exits(112).prints("exit_code=111");

    fs::remove_dir_all(log.parent().unwrap()).unwrap();
    user.sealcask(&["audit", "verify"]).succeeds();
    user.sealcask(&["audit", "verify", "--head", &head]).exits(112);
}
