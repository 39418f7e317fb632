//! `policy.d`, a server's own ceiling, labels and remote servers.

use serde_json::json;

use crate::support::{publish, sh, small, stranger, user};
use crate::system_policy::on_host;

#[test]
fn a_drop_in_adds_signers_to_the_systems_and_each_of_its_bans_holds() {
    let user = stranger();
    publish(&user, &small("a"), "a.cask");
    small("b").write(&user.path("b.cask"));
    sh(&user, "sign b.cask --key second.key").succeeds();
    sh(&user, "trust add first.pub --policy etc/sealcask/policy.toml").succeeds();
    on_host(&user, "verify b.cask").exits(111);
    sh(&user, "trust add second.pub --for b --policy etc/sealcask/policy.d/team.toml").succeeds();
    user.write("etc/sealcask/policy.d/team.toml.dpkg-old", "not a policy");
    for bundle in ["a", "b"] {
        on_host(&user, &format!("verify {bundle}.cask")).succeeds();
    }
    sh(&user, "trust revoke first.pub --policy etc/sealcask/policy.d/incident.toml").succeeds();
    on_host(&user, "verify a.cask").exits(113).says("policy.d/incident.toml");
    user.write("etc/sealcask/policy.d/half.toml", "");
    on_host(&user, "verify b.cask").exits(114).says("half.toml");
}

#[test]
fn a_drop_in_that_only_forbids_leaves_the_signers_to_the_user() {
    let user = user();
    for name in ["a", "b"] {
        publish(
            &user,
            &small(name).edit(|it| it.permissions.env = ["MODE".parse().unwrap()].into()),
            &format!("{name}.cask"),
        );
    }
    user.write("etc/sealcask/policy.d/a.toml", "version = 1\n[servers.a]\nenv = []");
    on_host(&user, "verify a.cask").exits(113).says("policy.d/a.toml");
    on_host(&user, "verify b.cask").succeeds();
    on_host(&user, "trust list").succeeds().prints("ceiling for a: env = []");
}

#[test]
fn reports_name_a_key_by_its_label() {
    let user = stranger();
    publish(&user, &small("a"), "a.cask");
    let key =
        user.sealcask(&["trust", "add", "first.pub", "--label", "Release team", "--json"]).succeeds().json()["signer"]
            .take();
    let named = format!("Release team ({})", key.as_str().unwrap());
    sh(&user, "verify a.cask").succeeds().prints(&named);
    sh(&user, "trust list").succeeds().prints(&named);
    let report = sh(&user, "verify a.cask --json").succeeds().json();
    assert_eq!((&report["signers"], &report["labels"][key.as_str().unwrap()]), (&json!([key]), &json!("Release team")));
    user.sealcask(&["trust", "add", "second.pub", "--label", "a\nb"]).exits(114).says("not a label");
    sh(&user, "trust revoke first.pub").succeeds();
    sh(&user, "verify a.cask").exits(113).says(&named);
}

#[test]
fn check_passes_only_the_remote_servers_that_the_policy_lists() {
    let user = stranger();
    user.write("policy.toml", "version = 1\nremote_servers = ['https://*.example.com']");
    let (known, other) = ("https://mcp.example.com/v1", "https://evil.test/?key=hunter2");
    let servers =
        json!({"known": {"url": known}, "other": {"serverUrl": other}, "both": {"url": known, "httpUrl": other}});
    user.write("mcp.json", json!({"mcpServers": servers}).to_string());
    sh(&user, "check mcp.json").succeeds();
    sh(&user, "check mcp.json --policy policy.toml")
        .exits(113)
        .prints("findings: 2")
        .never_shows("`known`")
        .never_shows("hunter2");
}
