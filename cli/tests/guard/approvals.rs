//! The start-up check's views, and `sealcask approve`.

use std::fs;

use sealcask_testkit::{McpSession, Run, User};
use serde_json::{Value, json};

use crate::rig::{self, connect, text};

fn stored_approval(user: &User) -> String {
    let files = walkdir::WalkDir::new(user.sealcask_home().join("config/approvals")).into_iter().map(Result::unwrap);
    let approvals = files.filter(|file| file.path().extension().is_some_and(|end| end == "json"));
    approvals.map(|file| fs::read_to_string(file.path()).unwrap()).collect()
}

#[test]
fn the_lock_holds_every_page_for_each_client_and_revision() {
    let lock: Value = serde_json::from_slice(&fs::read(rig::sealed().join("sealcask.lock")).unwrap()).unwrap();
    let definitions = &lock["definitions"];
    let all = json!(["bare/2025-11-25", "bare/2026-07-28", "capable/2025-11-25", "capable/2026-07-28"]);
    let views = |name: &str| {
        &definitions["tools"].as_array().unwrap().iter().find(|tool| tool["definition"]["name"] == name).unwrap()["views"]
    };
    assert_eq!((views("weather"), views("sample")), (&all, &json!(["capable/2025-11-25", "capable/2026-07-28"])));
    assert_eq!(definitions["prompts"], json!([{"definition": {"name": "greet"}, "views": all}]));
    assert_eq!(definitions["instructions"], json!([{"definition": "Be kind.", "views": all}]));
}

#[test]
fn a_server_of_one_era_is_listed_however_it_takes_the_other() {
    for (quirk, revision) in [
        ("refuses-discover", "2025-11-25"),
        ("dies-on-discover", "2025-11-25"),
        ("ignores-discover", "2025-11-25"),
        ("refuses-initialize", "2026-07-28"),
    ] {
        let user = rig::user();
        user.sealcask(&["approve", "moody", "--yes", "--env", "EXTRA=1", "--", quirk]).succeeds();
        let stored: Value = serde_json::from_str(&stored_approval(&user)).unwrap();
        assert_eq!(
            stored["definitions"]["views"],
            json!([format!("bare/{revision}"), format!("capable/{revision}")]),
            "{quirk}"
        );
        if quirk == "refuses-initialize" {
            user.sealcask(&["call", "moody", "extra", "--env", "EXTRA=1", "--", quirk]).succeeds().prints("extra");
        }
    }
}

#[test]
fn an_approval_holds_for_its_settings_only_and_keeps_no_secret() {
    let user = rig::user();
    user.write("token", "first-4q9z1x");
    let settings = ["--env", "EXTRA=Works", "--secret-env", "TOKEN=token"];
    let with = |command: &[&str], more: &[&str]| user.command(command.iter().chain(&settings).chain(more));
    let call = ["call", "moody", "extra"];

    with(&call, &[]).run().exits(113).says("tool `extra` is withheld: it is new");
    with(&["approve", "moody"], &[])
        .run_with_input(b"n\n")
        .exits(1)
        .prints("new tool `extra`")
        .prints("Works as [REDACTED:TOKEN]");
    with(&call, &[]).run().exits(113);
    with(&["approve", "moody"], &[]).run_with_input(b"y\n").succeeds();
    assert!(!stored_approval(&user).contains("4q9z1x"));

    user.write("token", "second-77b2e0");
    with(&call, &[]).run().succeeds();
    with(&call, &["--", "another-argument"]).run().exits(113);

    rig::add_to_policy(&user, "[ceiling]\napprovals = false\n");
    with(&call, &[]).run().exits(113).says("the policy allows no approvals");
    with(&["approve", "moody", "--yes"], &[]).run().exits(113);
}

#[test]
fn what_appears_only_in_a_session_can_be_approved_afterwards() {
    let user = rig::user();
    let call_after_change = || {
        let mut session = connect(&user, &[]);
        session.call("change", json!({"description": "Now with wind"}));
        let reply = session.call("weather", json!({}));
        session.finish();
        reply
    };
    assert!(call_after_change().get("error").is_some());
    user.sealcask(&["approve", "moody", "--yes"]).succeeds().says("nothing to approve");
    user.sealcask(&["approve", "moody", "--withheld", "--yes"])
        .succeeds()
        .prints("-   \"description\": \"The weather tool\"")
        .prints("+   \"description\": \"Now with wind\"");
    assert_eq!(text(&call_after_change()), "sunny");
}

#[test]
fn a_bundle_without_a_check_offers_nothing_until_approved_and_again_after_a_purge() {
    let user = User::sealing(rig::BINARY);
    rig::seal(&user, "name = 'moody'\nsource = 'path:.'\n[check]\nskip = 'it needs its database'\n");
    user.write("gateway.toml", "[servers.moody]");
    let tool_counts = || {
        [["run", "moody"], ["gateway", "gateway.toml"]].map(|command| {
            let mut session = McpSession::start(user.command(command));
            session.initialize();
            let count = session.tool_names().len();
            session.finish().succeeds();
            count
        })
    };
    let call = || user.sealcask(&["call", "moody.cask", "weather"]);

    assert_eq!(tool_counts(), [0, 0]);
    user.sealcask(&["approve", "moody", "--yes"]).succeeds().prints("new tool `weather`");
    assert_eq!(tool_counts(), [rig::TOOL_COUNT; 2]);
    call().succeeds().prints("sunny");

    user.sealcask(&["call", "moody", "weather", "--", "other-settings"]).exits(113);
    user.sealcask(&["remove", "moody", "--purge"]).succeeds().says("deleted the approvals");
    user.sealcask(&["approve", "moody.cask", "--withheld"]).succeeds().says("nothing to approve");
    call().exits(113).says("sealed without a start-up check");
}

#[test]
fn a_server_that_fails_to_start_shows_its_stderr_without_its_secret() {
    let user = rig::user();
    user.write("token", "first-4q9z1x");
    user.sealcask(&["approve", "moody", "--secret-env", "TOKEN=token", "--", "fails"])
        .exits(1)
        .says("cannot log in with [REDACTED:TOKEN]")
        .never_shows("4q9z1x");
}
