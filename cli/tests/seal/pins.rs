//! When a lock moves, and when it does not.

use sealcask_testkit::NpmPackage;
use serde_json::json;

use crate::support::{described, lock_in, user_of, write_spec};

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
