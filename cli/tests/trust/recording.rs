//! What a policy can ask of the audit log, and the record of its own changes.

use std::os::unix::net::UnixDatagram;

use sealcask_testkit::User;
use serde_json::{Value, json};

use crate::support::{RAN, install, publish, runnable, sh, small, user, with_own_mounts};

fn add_to_policy(user: &User, text: &str) {
    let policy = user.sealcask_home().join("config/policy.toml");
    std::fs::write(&policy, std::fs::read_to_string(&policy).unwrap() + text).unwrap();
}

#[test]
fn a_launch_that_cannot_be_recorded_is_refused_where_the_policy_says_so() {
    let user = user();
    install(&user, &runnable("a"));
    let read_only = r#"mount --bind -o ro ../sealcask/audit ../sealcask/audit; exec "$0" run a"#;
    with_own_mounts(&user, read_only).succeeds().says(RAN).says("missing records");
    add_to_policy(&user, "[audit]\nrequired = true");
    with_own_mounts(&user, read_only).exits(113).says("audit log").never_shows(RAN);
    sh(&user, "run a").succeeds().says(RAN);
    assert_eq!(sh(&user, "audit show --json --kind launch").succeeds().json().as_array().unwrap().len(), 1);
}

#[test]
fn records_are_copied_to_syslog_and_the_journal() {
    let user = user();
    add_to_policy(&user, "[audit]\ncopy_to = ['syslog', 'journal']");
    publish(&user, &small("a"), "a.cask");
    let sockets = ["dev/log", "run/systemd/journal/socket"].map(|path| {
        std::fs::remove_file(user.write(path, "")).unwrap();
        UnixDatagram::bind(user.path(path)).unwrap()
    });
    with_own_mounts(&user, r#"mount --bind run /run; mount --bind dev /dev; exec "$0" install a.cask"#).succeeds();
    let [syslog, journal] = sockets.map(|socket| {
        let mut bytes = [0; 4096];
        socket.set_nonblocking(true).unwrap();
        let length = socket.recv(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    });
    let log = std::fs::read_to_string(user.sealcask_home().join("audit/000001.jsonl")).unwrap();
    let line = log.lines().last().unwrap();
    assert!(
        line.contains(r#""kind":"install""#) && syslog.starts_with("<86>sealcask[") && syslog.ends_with(line),
        "{syslog}"
    );
    assert!(journal.ends_with(&format!("\nMESSAGE={line}\n")), "{journal}");
}

#[test]
fn each_change_of_a_policy_is_recorded_once_whoever_made_it() {
    let user = user();
    install(&user, &runnable("a"));
    sh(&user, "trust revoke npm:axios").succeeds();
    sh(&user, "run a").succeeds();
    add_to_policy(&user, "# by hand\n");
    for _ in 0..2 {
        sh(&user, "run a").succeeds();
    }
    let records = sh(&user, "audit show --json --kind policy").succeeds().json();
    let changes: Vec<&Value> = records.as_array().unwrap().iter().map(|record| &record["changes"]).collect();
    assert_eq!(changes[1..], [&json!(["revoke npm:axios"]), &json!([])]);
    assert!(changes[0][0].as_str().unwrap().starts_with("trust key:"));
}
