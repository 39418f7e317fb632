//! What commands say before, while and after they act.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use sealcask_testkit::{Run, tool};
use serde_json::Value;

use crate::support::{BINARY, at_version, install, publish, sh, small, user};

#[test]
fn an_install_shows_what_a_bundle_permits_and_asks_if_that_is_more_than_before() {
    let user = user();
    install(&user, &small("a"));
    sh(&user, "install last.cask").succeeds().says("permits no network");
    let wider = |version| {
        at_version(small("a"), version).edit(|manifest| {
            manifest.permissions.network.insert("public".parse().unwrap());
            manifest.permissions.secrets.insert("MAIL_TOKEN".parse().unwrap());
        })
    };
    publish(&user, &wider("2.0.0"), "2.cask");
    user.command(["install", "2.cask"])
        .run_with_input(b"y\n")
        .exits(113)
        .says("public")
        .says("MAIL_TOKEN")
        .says("--yes");
    let on_a_terminal = |answer: &[u8]| {
        let line = format!("{BINARY} install 2.cask");
        user.configure(&mut Command::new(tool("script"))).args(["-qec", &line, "/dev/null"]).run_with_input(answer)
    };
    on_a_terminal(b"n\n").exits(113);
    sh(&user, "list").succeeds().prints("1.0.0");
    on_a_terminal(b"y\n").succeeds();
    install(&user, &wider("3.0.0"));
    install(&user, &at_version(small("a"), "4.0.0"));
    publish(&user, &wider("5.0.0"), "5.cask");
    sh(&user, "install 5.cask --yes").succeeds();
}

#[test]
fn with_json_stdout_is_one_value_whether_a_command_succeeds_or_fails() {
    let user = user();
    let digest = small("a").write(&user.path("a.cask"));
    let revoke = format!("trust revoke {digest}");
    for (line, code) in [
        ("verify a.cask", 110),
        ("sign a.cask --key first.key", 0),
        ("install a.cask", 0),
        ("update", 0),
        ("update a", 1),
        ("rollback a", 1),
        ("adopt --undo", 1),
        ("init npm:a", 0),
        ("init npm:a", 1),
        ("build", 113),
        ("keygen first", 1),
        ("keygen new", 0),
        ("trust add new.pub", 0),
        ("trust remove new.pub", 0),
        (&revoke, 0),
        ("call a tool", 113),
        ("list --no-such-flag", 2),
        ("remove a --purge", 0),
    ] {
        let report = sh(&user, &format!("{line} --json")).exits(code).json();
        assert_eq!(report["error"]["exit_code"], if code == 0 { Value::Null } else { code.into() }, "{line}: {report}");
    }
}

#[test]
fn with_json_an_error_that_follows_a_report_is_a_line_of_json_on_stderr() {
    let user = user();
    small("a").write(&user.path("old.cask"));
    at_version(small("a"), "2.0.0").write(&user.path("new.cask"));
    let outcome = sh(&user, "diff old.cask new.cask --fail-on any --json").exits(113);
    assert!(outcome.json().is_object());
    assert_eq!(outcome.stderr.parse::<Value>().unwrap()["error"]["kind"], "refused");
}

#[test]
fn a_wait_says_what_it_waits_for() {
    let user = user();
    install(&user, &small("a"));
    let held = File::open(user.sealcask_home().join("store/v1/lock")).unwrap();
    held.lock().unwrap();
    let mut gc = user.command(["gc"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(gc.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(
        said.contains(&format!("(process {}), which holds", std::process::id())) && said.ends_with("v1/lock"),
        "{said}"
    );
    drop(held);
    assert!(gc.wait().unwrap().success());
}
