//! Entries and gateway files that a user wrote or pasted, and that `adopt` has never seen.

use std::fs;

use sealcask_testkit::write_file;
use serde_json::{Value, json};

use crate::SEALCASK;
use crate::desk::{Desk, release, text_of};

#[test]
fn each_runs_the_new_bundle_after_two_updates_and_a_collection() {
    let desk = Desk::with_notes_installed();
    let added = desk.sealcask(&["add", "npm:notes-server", "--name", "notes", "--json"]).succeeds().json();
    let pin = format!("notes@{}", added["digest"].as_str().unwrap());
    let gateway = |pin: &str| format!("# mine\r\n[servers.notes]\r\nbundle = '{pin}' # pinned\r\n");
    write_file(&desk.path("home/gateway.toml"), gateway(&pin));
    desk.write_config(json!({
        "pasted": added["entry"],
        "pinned": {"command": SEALCASK, "args": ["run", pin]},
        "many": {"command": SEALCASK, "args": ["gateway", desk.path("home/gateway.toml")]},
    }));
    let mut digests = Vec::new();
    for version in ["2.0.0", "3.0.0"] {
        desk.registry.as_ref().unwrap().publish(&release("notes-server", version));
        let moved = desk.sealcask(&["update", "--yes", "--json"]).succeeds().json()["bundles"][0].take();
        assert_eq!((&moved["status"], moved["files"].as_array().unwrap().len()), (&json!("moved"), 2));
        digests.push(moved["to"].as_str().unwrap().to_owned());
    }
    desk.sealcask(&["gc"]).succeeds().prints("removed 1");
    for (entry, tool) in [("pasted", "about"), ("pinned", "about"), ("many", "notes__about")] {
        let about: Value = text_of(desk.start(entry).call(tool, json!({}))).parse().unwrap();
        assert_eq!(about["version"], "3.0.0", "{entry}");
    }
    desk.sealcask(&["rollback", "notes"]).succeeds();
    assert_eq!(fs::read_to_string(desk.path("home/gateway.toml")).unwrap(), gateway(&format!("notes@{}", digests[0])));
}
