//! A revocation revokes what was meant, and says what that is here.

use std::fs;

use sealcask_testkit::{Fixture, write_file};
use serde_json::json;

use crate::support::{at_version, install, sh, small, user};

fn holding(name: &str, purl: &str) -> Fixture {
    let packages = json!([{"purl": purl, "layer": "app", "path": "/cask/app"}]);
    small(name).edit(|manifest| manifest.packages = serde_json::from_value(packages).unwrap())
}

#[test]
fn a_list_of_versions_revokes_each_and_the_matches_are_shown() {
    let user = user();
    let digests =
        [1, 2, 3].map(|patch| install(&user, &holding(&format!("a{patch}"), &format!("pkg:npm/debug@4.4.{patch}"))));
    let shown = sh(&user, "trust revoke npm:debug@4.4.2,4.4.3").succeeds().says("matches 2 stored");
    shown.says("a3 1.0.0, which holds npm:debug@4.4.3, is refused").says("does not match npm:debug@4.4.1");
    assert_eq!(["a1", "a2", "a3"].map(|name| sh(&user, &format!("verify {name}")).code), [0, 113, 113].map(Some));

    let report = sh(&user, "trust revoke npm:debug@4.4.2,4.4.3 --json").succeeds().json();
    assert_eq!((&report["changed"], &report["matches"][0]["digest"]), (&json!(false), &json!(digests[1])));
    sh(&user, "trust revoke pypi:debug").succeeds().says("matches no bundle").says("does not match npm:debug@4.4.1");
    sh(&user, &format!("trust revoke {}", digests[0])).succeeds().says("a1 1.0.0, is refused");
    sh(&user, "trust revoke second.pub").succeeds().says("matches no bundle");
    sh(&user, "trust revoke first.pub").succeeds().says("matches 3 stored");
}

#[test]
fn a_slip_is_refused_and_one_that_a_released_policy_holds_revokes_what_it_meant() {
    let user = user();
    install(&user, &holding("a", "pkg:npm/%40hono/node-server@1.0.0"));
    let path = user.sealcask_home().join("config/policy.toml");
    let before = fs::read_to_string(&path).unwrap();
    sh(&user, "trust revoke npm:hono/node-server").exits(114).says("did you mean `npm:@hono/node-server`?");
    sh(&user, "trust revoke npm:@hono/node-server@>=2,<1").exits(114).says("no version can meet");
    assert_eq!(fs::read_to_string(&path).unwrap(), before);
    for (range, code) in [("npm:hono/node-server", 113), ("npm:@hono/node-server@2.0.0,1.0.0", 113), ("pypi:a<1,>2", 0)]
    {
        write_file(&path, format!("{before}\n[revoked]\npackages = ['{range}']"));
        sh(&user, "verify a").exits(code);
    }
    sh(&user, "trust list").succeeds().says("no version can meet");
}

#[test]
fn a_revoked_bundle_leaves_the_store() {
    let user = user();
    let bad = install(&user, &holding("a", "pkg:npm/debug@4.4.2"));
    sh(&user, "trust revoke npm:debug@4.4.2").succeeds();
    assert_eq!(sh(&user, "gc --json").succeeds().json()["removed"], json!([]));
    let mended = install(&user, &at_version(holding("a", "pkg:npm/debug@4.4.3"), "2.0.0"));
    assert_eq!(sh(&user, "gc --json").succeeds().json()["removed"], json!([bad]));
    sh(&user, &format!("trust revoke {mended}")).succeeds();
    sh(&user, "remove a").succeeds();
    assert_eq!(sh(&user, "list --containing debug --json").succeeds().json(), json!([]));
}
