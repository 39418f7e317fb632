use std::fs;

use sealcask_testkit::Run;
use serde_json::json;

use crate::probe::Probe;
use crate::processes::descendants;
use crate::rig::{Rig, for_each_user};

const VALUES: [&str; 4] = ["value-in-a-file", "value-for-a-variable", "value-the-spec-asks-for", "value-of-the-host"];
const FLAGS: [&str; 8] =
    ["--secret", "KEY=key", "--secret-env", "PASSWORD=password", "--secret-env", "PASSED", "--secret-env", "UNSET"];

fn with_secrets(rig: &Rig, more_flags: &[&str]) -> std::process::Command {
    rig.write("key", &format!("{}\n", VALUES[0]));
    rig.write("password", &format!("\u{feff}{}\r\n", VALUES[1]));
    let mut command = rig.run(&[&FLAGS, more_flags].concat());
    command.env("TOKEN", VALUES[2]).env("PASSED", VALUES[3]);
    command
}

#[test]
fn secrets_reach_the_server_and_nothing_else() {
    for_each_user(|rig| {
        let out = rig.folder("out");
        let mut inside = Probe::start(with_secrets(rig, &["--write", &out]));
        assert_eq!(inside.does("variable|KEY_FILE"), "/run/secrets/KEY");
        inside.fails("write|/run/secrets/KEY|x", "EROFS");
        inside.fails("variable|KEY", "ENOENT");
        inside.fails("variable|UNSET", "ENOENT");
        let attempts = ["read|/run/secrets/KEY", "variable|PASSWORD", "variable|TOKEN", "variable|PASSED"];
        for (attempt, value) in attempts.into_iter().zip(VALUES) {
            inside.does(&format!("save|{out}/seen|{attempt}"));
            assert_eq!(
                rig.read("out/seen"),
                if attempt.starts_with("read") { format!("{value}\n") } else { value.into() }
            );
            assert!(!inside.does(attempt).contains(value), "{attempt}");
        }
        let processes = descendants(inside.pid());
        assert_eq!(processes.len(), 3);
        let command_lines: Vec<_> =
            processes.iter().map(|pid| fs::read(format!("/proc/{pid}/cmdline")).unwrap()).collect();
        inside.finish().succeeds().never_shows("value-");
        let kept = walkdir::WalkDir::new(rig.sealcask_home())
            .into_iter()
            .filter_map(|entry| fs::read(entry.unwrap().path()).ok());
        assert!(kept.chain(command_lines).all(|bytes| !String::from_utf8_lossy(&bytes).contains("value-")));
    });
}

#[test]
fn variables_come_from_the_bundle_its_requests_and_the_grants_in_that_order() {
    let rig = Rig::ordinary();
    let mut command = rig.run(&["--env", "ONLY_ON_THE_HOST", "--env", "GREETING=a=b", "--env", "UNSET"]);
    command.env("LOG_LEVEL", "debug");
    let mut inside = Probe::start(command);
    assert_eq!(inside.does("variables"), "BROWSER GREETING HOME LOG_LEVEL ONLY_ON_THE_HOST PATH");
    assert_eq!(["GREETING", "LOG_LEVEL"].map(|name| inside.does(&format!("variable|{name}"))), ["a=b", "debug"]);
}

#[test]
fn a_mistaken_secret_is_not_repeated_in_the_error() {
    let rig = Rig::ordinary();
    rig.run(&["--secret-env", "TOKEN=value-not-a-file"]).run().exits(1).says("`TOKEN`").never_shows("value-");
    rig.run(&["--env", "BAD NAME=value-x"]).run().exits(2).says("--env").never_shows("value-");
    rig.write("binary", "value-\0-with-nul");
    rig.run(&["--secret-env", "TOKEN=binary"]).run().exits(114).says("--secret TOKEN=FILE").never_shows("value-");
    rig.run(&["--secret-arg", "2", "--", "one"]).run().exits(2).says("from 1");
}

#[test]
fn explain_prints_the_plan_without_values_and_starts_nothing() {
    let rig = Rig::ordinary();
    let (project, git) = (rig.path("project"), rig.folder("project/.git"));
    let flags = ["--write", "project", "--net", "a.test:443", "--limit", "memory=1GiB", "--env", "PLAIN=value-plain"];
    let arguments = ["--secret-arg", "1", "--", "db://user:value-argument@host"];
    let explain = |format: &[&str]| {
        let mut command = with_secrets(&rig, &[&flags, format, &arguments].concat());
        command.run().succeeds().never_shows("value-").never_shows("has started")
    };
    explain(&["--explain"]).prints(&git).prints("a.test:443").prints("memory=1GiB").prints("GREETING=hello");
    let plan = explain(&["--explain", "--json"]).json();
    let mounted = |path: &str, access: &str| json!({"path": path, "host_path": path, "access": access});
    assert_eq!(plan["paths"], json!([mounted(&project, "write"), mounted(&git, "read")]));
    assert_eq!(plan["secrets"], json!(["TOKEN", "PASSWORD", "PASSED", "KEY", "argument 1"]));
    assert!(!rig.sealcask_home().join("state").exists());
}

#[test]
fn a_server_cannot_turn_its_secret_into_a_link_to_another_file() {
    for_each_user(|rig| {
        let (token, private) = (rig.write("project/token", "value-granted"), rig.write("private", "value-private"));
        let flags = ["--write", "project", "--secret-env", "KEY=project/token"];
        let mut inside = rig.inside(&flags);
        inside.does(&format!("save|{}|variable|KEY", rig.path("project/seen")));
        assert_eq!(rig.read("project/seen"), "value-granted");
        inside.does(&format!("delete|{token}"));
        inside.does(&format!("symlink|{private}|{token}"));
        rig.run(&flags).run().exits(113).says("`KEY`").says("which the server may change").never_shows("has started");
        rig.run(&["--read", "project", "--secret-env", "KEY=project/token"]).run().succeeds();
    });
}

#[test]
fn explain_hides_all_of_a_secret_that_holds_another() {
    let flags = ["--explain", "--secret-arg", "1", "--secret-arg", "2", "--", "the-account", "the-account/value-key"];
    Rig::ordinary().run(&flags).run().succeeds().prints("[redacted] [redacted]").never_shows("value-");
}
