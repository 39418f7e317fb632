//! The domains that an MCP App may reach from the client.

use std::fs;

use sealcask_testkit::User;
use serde_json::{Value, json};

use crate::rig::{self, connect};

const PINNED: &str = "https://api.app.test";

/// The domains that the client is given, and stderr.
fn read_app(user: &User, flags: &[&str]) -> (Value, String) {
    let mut session = connect(user, flags);
    let mut app = session.request("resources/read", json!({"uri": "ui://chart"}))["result"]["contents"][0].take();
    assert_eq!(app["text"], "<p>");
    (app["_meta"]["ui"]["csp"]["connectDomains"].take(), session.finish().succeeds().stderr)
}

#[test]
fn a_domain_must_be_both_granted_and_pinned() {
    let user = rig::user();
    let (domains, said) = read_app(&user, &[]);
    assert!(domains == json!([]) && said.contains("--net api.app.test:443"), "{domains} {said}");
    assert!(rig::recorded(&user, "refusal", "reason")[0].as_str().unwrap().contains(PINNED));

    let flags = ["--net", "*.app.test:443", "--env", "DOMAINS=https://new.app.test,https://other.test,*"];
    let (domains, said) = read_app(&user, &flags);
    assert!(domains == json!([PINNED]) && said.contains("`https://new.app.test` is withheld: it is new"), "{said}");
    user.sealcask(&[&["approve", "moody", "--yes"][..], &flags].concat()).succeeds().prints("new app domain");
    assert_eq!(read_app(&user, &flags).0, json!([PINNED, "https://new.app.test"]));
}

#[test]
fn inspect_and_diff_show_the_domains() {
    let user = rig::user();
    user.sealcask(&["inspect", "moody"]).succeeds().prints(&format!("app domains:     {PINNED}"));
    assert_eq!(user.sealcask(&["inspect", "moody", "--json"]).json()["app_domains"], json!([PINNED]));

    let lock = fs::read_to_string(rig::sealed().join("sealcask.lock")).unwrap();
    user.write("old.lock", &lock);
    user.write("new.lock", lock.replace(PINNED, "https://other.test"));
    user.sealcask(&["diff", "old.lock", "new.lock"])
        .prints("Wider permissions")
        .prints("added app domain https://other.test")
        .prints(&format!("removed app domain {PINNED}"));
}
