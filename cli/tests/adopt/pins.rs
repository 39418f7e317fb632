//! `outdated`, `update` and `rollback` for bundles that were sealed here.

use std::fs;

use sealcask_testkit::{Run, write_file};
use serde_json::json;

use crate::desk::{Desk, npx, release, text_of};

fn running_version(desk: &Desk) -> String {
    let about: serde_json::Value = text_of(desk.start("notes").call("about", json!({}))).parse().unwrap();
    about["version"].as_str().unwrap().to_owned()
}

#[test]
fn an_update_moves_the_name_the_configs_and_the_locks_and_a_rollback_returns_them() {
    let desk = Desk::with_notes_installed();
    let original = desk.write_config(json!({"notes": npx(&["notes-server"])}));
    write_file(&desk.path("project/.mcp.json"), &original);
    desk.sealcask(&["adopt", "--yes"]).succeeds();
    let spec = desk.path("project/.sealcask/notes/sealcask.toml");
    let shared = || {
        ["project/.mcp.json", "project/.sealcask/notes/sealcask.lock"].map(|path| fs::read(desk.path(path)).unwrap())
    };
    let (first, shared_at_first) = (desk.digest_of("notes"), shared());
    let wider = "# ours\nname = 'notes'\nsource = 'npm:notes-server@1.0.0'\n[permissions]\nnetwork = ['a.test:443']\n";
    fs::write(&spec, wider).unwrap();
    desk.registry.as_ref().unwrap().publish(&release("notes-server", "2.0.0"));

    let rows = desk.sealcask(&["outdated", "--json"]).succeeds().json();
    assert_eq!(["current", "wanted", "latest"].map(|key| &rows[0][key]), ["1.0.0", "1.0.0", "2.0.0"], "{rows}");

    let updated = desk.command(&["update", "notes", "--latest"]).run_with_input(b"y\n").succeeds();
    let asked = updated.prints("2.0.0").prints("a.test:443").stderr;
    assert!(asked.find("wider permissions").unwrap() < asked.find("Update `notes`?").unwrap());
    let second = desk.digest_of("notes");
    assert_eq!(running_version(&desk), "2.0.0");
    assert!(String::from_utf8_lossy(&shared()[0]).contains(&second) && shared()[1] != shared_at_first[1]);
    assert_eq!(fs::read_to_string(&spec).unwrap(), wider.replace("'npm:notes-server@1.0.0'", "\"npm:notes-server\""));

    desk.sealcask(&["gc"]).succeeds();
    desk.sealcask(&["rollback", "notes"]).succeeds().prints(&first);
    assert_eq!((running_version(&desk), desk.digest_of("notes")), ("1.0.0".to_owned(), first));
    assert!(shared() == shared_at_first);

    desk.sealcask(&["trust", "revoke", "npm:notes-server@2.0.0"]).succeeds();
    desk.sealcask(&["rollback", "notes"]).exits(113).says("revoked");
    desk.sealcask(&["adopt", "--undo"]).succeeds();
    assert_eq!(desk.config_text(), original);
}

#[test]
fn nothing_moves_if_an_entry_fails_with_the_new_release() {
    let desk = Desk::with_notes_installed();
    desk.write_config(json!({"notes": npx(&["notes-server", "--crash-in=2.0.0"])}));
    desk.sealcask(&["adopt", "--yes"]).succeeds();
    let before = (desk.config_text(), desk.digest_of("notes"));
    desk.registry.as_ref().unwrap().publish(&release("notes-server", "2.0.0"));
    desk.sealcask(&["update", "--yes"]).exits(1).says("nothing is updated").says("cannot start with");
    assert_eq!((desk.config_text(), desk.digest_of("notes")), before);
    desk.sealcask(&["rollback", "notes"]).exits(1).says("no earlier bundle");
    desk.sealcask(&["update", "ntoes"]).exits(1).says("did you mean `notes`");
}

#[test]
fn a_pinned_bundle_outlives_its_name_until_the_config_lets_go() {
    let desk = Desk::with_notes_installed();
    desk.write_config(json!({"notes": {"command": crate::SEALCASK, "args": ["run", "notes"]}}));
    desk.sealcask(&["adopt", "--yes"]).succeeds();
    desk.sealcask(&["remove", "notes"]).succeeds();
    desk.sealcask(&["gc"]).succeeds().prints("removed 0");
    assert_eq!(running_version(&desk), "1.0.0");
    desk.write_config(json!({}));
    desk.sealcask(&["gc"]).succeeds().prints("removed 1");
}
