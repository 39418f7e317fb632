//! When a lock moves, and when it does not.

use sealcask_testkit::{NpmPackage, NpmRegistry, test_cache};
use serde_json::json;

use crate::support::{app_packages, described, lock_in, user_of, write_spec};

fn library(version: &str, code: &str) -> NpmPackage {
    NpmPackage::new("library", version, json!({})).file("index.js", code)
}

#[test]
fn a_breaking_release_reaches_only_an_update_which_says_how_to_avoid_it() {
    let server = NpmPackage::server(
        "server",
        "1.0.0",
        json!({"dependencies": {"library": "*"}}),
        "described = require('library')",
    );
    let fresh = library("1.1.0", "throw 'too young'").published(&jiff::Timestamp::now().to_string());
    let (user, registry) = user_of([server, library("1.0.0", "module.exports = 'old'"), fresh], "");
    user.sealcask(&["lock"]).succeeds();
    registry.publish(&library("1.0.1", "module.exports = 'mended'"));
    registry.publish(&library("2.0.0", "throw new Error('the API is gone')"));

    write_spec(&user, "args = ['--new']");
    user.sealcask(&["lock"]).succeeds();
    assert_eq!(described(&lock_in(&user.path(""))), "old");

    let kept = user.read("sealcask.lock");
    user.sealcask(&["lock", "--update"]).exits(1).says("the API is gone").says("`before = ").says("`constraints`");
    assert!(user.read("sealcask.lock") == kept);

    write_spec(&user, "constraints = ['library>1.0.0,<2']");
    user.sealcask(&["lock"]).succeeds();
    assert_eq!(described(&lock_in(&user.path(""))), "mended");
}

#[test]
fn a_pin_whose_tarball_cannot_be_had_moves_only_if_it_was_withdrawn() {
    let server = NpmPackage::server("server", "1.0.0", json!({"dependencies": {"library": "*"}}), "");
    // No other run has this tarball, so none misses it in the cache.
    let pinned = library("1.0.0", &format!("// {}", jiff::Timestamp::now()));
    let (user, registry) = user_of([server.clone(), pinned], "");
    user.sealcask(&["lock"]).succeeds();
    let hash = app_packages(&lock_in(&user.path("")))["node_modules/library"].hash.unwrap();
    std::fs::remove_file(test_cache().join(format!("downloads/archives/sha512-{}", hash.hex()))).unwrap();
    write_spec(&user, "args = ['--new']");

    registry.publish(&library("1.0.0", "// replaced"));
    registry.publish(&library("1.1.0", ""));
    user.sealcask(&["lock"]).exits(112).says("npm:library@1.0.0").says("lock --update");
    user.write(".npmrc", NpmRegistry::serving([server, library("1.1.0", "")]).npmrc());
    user.sealcask(&["lock"]).succeeds().says("has withdrawn npm:library@1.0.0");
}
