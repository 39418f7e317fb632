//! The user's policy, and the commands that edit it.

use std::process::Stdio;

use jiff::{SignedDuration, Timestamp};
use sealcask_manifests::Platform;
use sealcask_testkit::{Fixture, User, write_file};
use serde_json::json;

use crate::forge::Forge;
use crate::support::{RAN, at_version, install, publish, runnable, sh, small, stranger, user};

/// `rest` continues a rule that lists `first` and `second`.
fn write_policy(user: &User, rest: &str) {
    let keys = format!("keys = ['''{}''', '''{}''']", user.read("first.pub"), user.read("second.pub"));
    write_file(&user.sealcask_home().join("config/policy.toml"), format!("version = 1\n[[trust]]\n{keys}\n{rest}"));
}

/// The server needs `middle`, which needs axios, which needs `middle` again.
fn with_axios(fixture: Fixture, version: &str) -> Fixture {
    let package =
        |purl: &str, needs: &str| json!({"purl": purl, "layer": "app", "path": "/cask/app", "dependencies": [needs]});
    fixture.edit(|manifest| {
        let (server, axios, middle) =
            (manifest.server.to_string(), format!("pkg:npm/axios@{version}"), "pkg:npm/middle@2.0.0");
        let packages = json!([package(&server, middle), package(middle, &axios), package(&axios, middle)]);
        manifest.packages = serde_json::from_value(packages).unwrap();
    })
}

#[test]
fn a_key_is_trusted_for_its_names_until_it_is_removed() {
    let user = stranger();
    publish(&user, &small("web-a"), "web.cask");
    publish(&user, &small("db"), "db.cask");
    sh(&user, "install db.cask").exits(111).says("trust add KEY.pub --for db`");
    sh(&user, "trust add first.pub --for web-*").succeeds();
    sh(&user, "trust add first.pub --for web-*").succeeds().says("already");
    sh(&user, "install db.cask").exits(111).says("no `[[trust]]` rule covers the name `db`");
    sh(&user, "install web.cask").succeeds();

    let listed = sh(&user, "trust list --json").succeeds().json();
    let id = listed["policies"][0]["trust"][0]["keys"][0]["id"].as_str().unwrap();
    sh(&user, "trust list").succeeds().prints(id).prints("web-*");
    sh(&user, "trust remove second.pub").exits(1);
    sh(&user, &format!("trust remove {id}")).succeeds();
    sh(&user, "run web-a").exits(111);
}

#[test]
fn one_signer_signing_twice_does_not_meet_a_threshold_of_two() {
    let (user, mut forge) = (stranger(), Forge::of(&small("a")));
    write_policy(&user, "threshold = 2");
    forge.sign_at("first", "2026-01-01T00:00:00Z").sign_at("first", "2026-01-02T00:00:00Z").write(&user.path("a.cask"));
    sh(&user, "verify a.cask").exits(113).says("the threshold is 2");
    sh(&user, "trust add p256.pub").succeeds();
    sh(&user, "sign a.cask --key first.key").succeeds();
    sh(&user, "install a.cask").exits(113);
    sh(&user, "sign a.cask --key p256.key").succeeds();
    sh(&user, "install a.cask").succeeds();
}

#[test]
fn a_threshold_that_nobody_can_meet_is_an_error() {
    let user = user();
    install(&user, &small("a"));
    write_policy(&user, "threshold = 3");
    for command in ["verify a", "trust list"] {
        sh(&user, command).exits(114).says("the threshold is 3, and it lists 2").says("policy.toml");
    }
    assert_eq!(sh(&user, "trust add p256.pub --json").succeeds().json()["changed"], true);
    sh(&user, "verify a").exits(113);
    sh(&user, "trust remove p256.pub").exits(114).says("was not removed").says("trust revoke");
    write_policy(&user, "");
    assert_eq!(sh(&user, "trust remove second.pub --json").succeeds().json()["rules"], 1);
}

#[test]
fn a_slow_clock_is_named() {
    let user = user();
    write_policy(&user, "max_age = '2d'");
    Forge::of(&small("a"))
        .sign_at("first", Timestamp::now() + SignedDuration::from_hours(1))
        .write(&user.path("a.cask"));
    sh(&user, "verify a.cask").exits(113).says("this machine's clock is slow");
}

#[test]
fn an_old_signature_is_refused_at_launch_until_the_bundle_is_signed_again() {
    let user = user();
    Forge::of(&runnable("a"))
        .sign_at("first", Timestamp::now() - SignedDuration::from_hours(49))
        .write(&user.path("a.cask"));
    sh(&user, "install a.cask").succeeds();
    write_policy(&user, "max_age = '2d'");
    sh(&user, "run a").exits(113).says("too old").never_shows(RAN);
    sh(&user, "sign a --key first.key").succeeds();
    sh(&user, "run a").succeeds().says(RAN);
}

#[test]
fn a_revoked_digest_key_or_package_stops_an_installed_bundle() {
    let user = user();
    let digest = install(&user, &with_axios(runnable("a"), "1.14.1"));
    for (what, words) in [
        (digest.to_string(), "this bundle is revoked"),
        ("first.pub".to_owned(), "revoked key"),
        ("npm:axios@>=1.14,<1.15".to_owned(), "generic:a@1.0.0 -> npm:middle@2.0.0 -> npm:axios@1.14.1"),
    ] {
        write_policy(&user, "");
        sh(&user, "trust revoke npm:axios@1.14.0").succeeds();
        sh(&user, "verify a").succeeds();
        sh(&user, &format!("trust revoke {what}")).succeeds();
        for command in ["run a", "run last.cask", "verify a", "install last.cask"] {
            sh(&user, command).exits(113).says(words).never_shows(RAN);
        }
    }
    sh(&user, "trust revoke axios").exits(2);
    sh(&user, "trust revoke npm:axios@latest").exits(114);
}

#[test]
fn list_finds_a_package_at_any_depth_and_in_earlier_bundles() {
    let user = user();
    install(&user, &with_axios(small("hit"), "1.14.1"));
    let earlier = install(&user, &with_axios(small("mended"), "1.14.1"));
    install(&user, &with_axios(at_version(small("mended"), "1.0.1"), "1.14.2"));
    install(&user, &small("clean"));

    let found = sh(&user, "list --containing npm:axios@1.14.1 --json").succeeds().json();
    assert_eq!(found[0]["paths"], json!([["generic:hit@1.0.0", "npm:middle@2.0.0", "npm:axios@1.14.1"]]));
    assert_eq!((&found[1]["digest"], &found[1]["current"], found.get(2)), (&json!(earlier), &json!(false), None));
    sh(&user, "list --containing axios").succeeds().prints("npm:axios@1.14.2").never_shows("clean");
    assert_eq!(sh(&user, "list --containing pypi:axios").succeeds().stdout, "");
}

#[test]
fn the_ceiling_bounds_requests_and_grants() {
    let user = user();
    let asking =
        runnable("a").edit(|manifest| manifest.permissions.network = ["api.example.com:443".parse().unwrap()].into());
    install(&user, &asking);
    write_policy(&user, "[ceiling]\nnetwork = ['*.example.org:443']");
    sh(&user, "run a").exits(113).says("api.example.com:443").never_shows(RAN);

    user.write("inside/file", "");
    user.write("outside/file", "");
    std::os::unix::fs::symlink(user.path("outside"), user.path("inside/way-out")).unwrap();
    write_policy(&user, &format!("[ceiling]\nnetwork = ['*.example.com:443']\nwrite = [{:?}]", user.path("inside")));
    sh(&user, "run a --write inside").succeeds().says(RAN);
    for grant in ["--write outside", "--write inside/way-out", "--net public"] {
        sh(&user, &format!("run a {grant}")).exits(113).says("ceiling").never_shows(RAN);
    }
}

#[test]
fn a_broken_policy_is_an_error_and_is_left_alone() {
    let user = user();
    install(&user, &small("a"));
    write_policy(&user, "[revokd]");
    let before = std::fs::read(user.sealcask_home().join("config/policy.toml")).unwrap();
    for command in ["run a", "verify a", "trust add p256.pub", "trust list"] {
        sh(&user, command).exits(114).says("did you mean `revoked`?").says("policy.toml");
    }
    assert_eq!(std::fs::read(user.sealcask_home().join("config/policy.toml")).unwrap(), before);
}

#[test]
fn edits_at_once_to_a_named_policy_all_survive_with_its_comments() {
    let user = stranger();
    user.write("fleet.toml", "# for the fleet\nversion = 1\n");
    let edits = (0..6).map(|n| {
        user.command(["trust", "revoke", &format!("npm:p{n}"), "--policy", "fleet.toml"]).stderr(Stdio::null()).spawn()
    });
    assert!(edits.collect::<Vec<_>>().into_iter().all(|edit| edit.unwrap().wait().unwrap().success()));
    let listed = sh(&user, "trust list --policy fleet.toml --json").succeeds().json();
    assert_eq!(listed["policies"][0]["revoked"]["packages"].as_array().unwrap().len(), 6);
    assert!(user.read("fleet.toml").starts_with("# for the fleet\n") && !user.sealcask_home().exists());
}

#[test]
fn another_platforms_bundle_verifies_and_is_refused_at_launch_by_name() {
    let user = user();
    let other = if Platform::HOST == Platform::Amd64 { Platform::Arm64 } else { Platform::Amd64 };
    install(&user, &runnable("a").edit(|manifest| manifest.platform = other));
    sh(&user, "run a").exits(113).says(&other.to_string()).never_shows(RAN);
}
