//! A name, its spec and its own seal move together, whatever comes in between.

use std::fs;
use std::io::{Read, Write};
use std::process::Stdio;

use sealcask_testkit::write_file;
use serde_json::json;

use crate::desk::{Desk, release};

const SPEC: &str = "sealcask/config/specs/notes/sealcask.toml";
const LOCK: &str = "sealcask/config/specs/notes/sealcask.lock";

fn version(desk: &Desk) -> serde_json::Value {
    desk.sealcask(&["inspect", "notes", "--json"]).succeeds().json()["version"].clone()
}

/// Runs `update`, does `meanwhile` while it waits at its question, and then says yes. Gives the refusal.
fn update_refused_after(desk: &Desk, meanwhile: impl FnOnce()) -> String {
    let mut command = desk.command(&["update", "notes"]);
    let mut update = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stderr, mut said) = (update.stderr.take().unwrap(), Vec::new());
    while !said.ends_with(b"[y/N] ") {
        let mut byte = [0];
        stderr.read_exact(&mut byte).unwrap_or_else(|_| panic!("no question: {}", String::from_utf8_lossy(&said)));
        said.extend(byte);
    }
    meanwhile();
    let before = desk.snapshot();
    update.stdin.take().unwrap().write_all(b"y\n").unwrap();
    let refusal = std::io::read_to_string(stderr).unwrap();
    assert_eq!(update.wait().unwrap().code(), Some(1), "{refusal}");
    assert_eq!(desk.snapshot(), before);
    refusal
}

#[test]
fn an_update_overwrites_nothing_that_changed_while_it_waited_for_an_answer() {
    let desk = Desk::with_notes_installed();
    desk.registry.as_ref().unwrap().publish(&release("notes-server", "2.0.0"));
    let spec = fs::read_to_string(desk.path(SPEC)).unwrap();
    let edit = || write_file(&desk.path(SPEC), format!("args = ['mine']\n{spec}"));
    assert!(update_refused_after(&desk, edit).contains("edited meanwhile"));

    let replace = || drop(desk.sealcask(&["add", "npm:notes-server@1", "--name", "notes"]).succeeds());
    assert!(update_refused_after(&desk, replace).contains("replaced or removed meanwhile"));

    write_file(&desk.path(SPEC), spec);
    let remove = || drop(desk.sealcask(&["remove", "notes"]).succeeds());
    assert!(update_refused_after(&desk, remove).contains("replaced or removed meanwhile"));
}

#[test]
fn an_add_that_was_killed_after_binding_the_name_is_not_undone_by_an_update() {
    let desk = Desk::with_notes_installed();
    desk.sealcask(&["add", "npm:notes-server@1.0.0", "--name", "notes"]).succeeds();
    let of_first = [SPEC, LOCK].map(|file| (file, fs::read(desk.path(file)).unwrap()));
    desk.registry.as_ref().unwrap().publish(&release("notes-server", "2.0.0"));
    desk.sealcask(&["add", "npm:notes-server@2.0.0", "--name", "notes"]).succeeds();
    // These two are all that `add` writes after the name.
    of_first.iter().for_each(|(file, bytes)| write_file(&desk.path(file), bytes));
    desk.sealcask(&["update", "--yes"]).succeeds().prints("notes 2.0.0 is as new as");
    assert_eq!(version(&desk), "2.0.0");
}

#[test]
fn a_purge_leaves_no_spec_and_no_own_seal() {
    let desk = Desk::with_notes_installed();
    let first = desk.digest_of("notes");
    for source in ["npm:notes-server@1", "npm:notes-server@1.0.0"] {
        desk.sealcask(&["add", source, "--name", "notes"]).succeeds();
    }
    desk.sealcask(&["gc"]).succeeds().prints("removed 1");
    desk.sealcask(&["remove", "notes", "--purge"]).succeeds();
    assert!(!desk.path("sealcask/config/specs/notes").exists());
    assert_eq!(desk.sealcask(&["trust", "list", "--json"]).succeeds().json()["own_seals"], json!([]));
    let holding = Vec::from_iter(desk.files_holding(&first).into_iter().map(|(file, _)| file));
    assert_eq!(holding, ["sealcask/audit/000001.jsonl"]);
}

#[test]
fn edits_to_the_kept_spec_outlive_a_rollback() {
    let desk = Desk::with_notes_installed();
    desk.sealcask(&["add", "npm:notes-server@1", "--name", "notes"]).succeeds().never_shows("had edited");
    write_file(&desk.path(SPEC), "name = 'notes'\nsource = 'npm:notes-server'\nargs = ['my-own-edit']\n");
    desk.sealcask(&["rollback", "notes"]).succeeds().says("had edited");
    assert_eq!(desk.files_holding("my-own-edit").len(), 1);
}
