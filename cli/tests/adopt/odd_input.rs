//! Names, paths and files that are not as the examples have them.

use std::fs;

use sealcask_testkit::{Run, write_file};
use serde_json::json;

use crate::SEALCASK;
use crate::desk::{CONFIG, Desk, npx, text_of};

#[test]
fn a_path_that_is_not_there_yet_leaves_the_entry_until_its_folder_is() {
    let desk = Desk::with_notes_installed();
    let store = desk.path("home/data/n.json");
    let config = desk.write_config(
        json!({"notes": npx(&["notes-server", "--store", store.to_str().unwrap(), "--out", "~/Reports"])}),
    );
    desk.sealcask(&["adopt", "--yes"]).prints("unprotected").prints("n.json` does not exist yet");
    assert_eq!(desk.config_text(), config);
    ["home/data", "home/Reports"].iter().for_each(|folder| fs::create_dir(desk.path(folder)).unwrap());
    desk.sealcask(&["adopt", "--yes"]).succeeds().prints("so that folder is granted");
    assert_eq!(text_of(desk.start("notes").call("write", json!({"path": store}))), "done");
    assert_eq!(fs::read_to_string(store).unwrap(), "written");
}

#[test]
fn the_advice_for_any_entrys_name_works_when_pasted_and_does_nothing_else() {
    let desk = Desk::new();
    for name in ["My Server", "a=b", "-y", "x; touch y #", "it's", "two\nlines"] {
        desk.write_config(json!({name: npx(&["notes-server", "--out", "~/Reports"]), "a": npx(&["folder-server"])}));
        let table = desk.sealcask(&["adopt", "--dry-run"]).succeeds().stdout;
        let advice = table.split('`').find(|part| part.starts_with("--grant")).unwrap();
        desk.paste(&format!("sealcask adopt --dry-run {advice}")).succeeds().never_shows("unprotected");
    }
    assert!(!desk.path("project/y").exists());
}

#[test]
fn an_entrys_name_forges_no_line_in_a_question_and_no_link_in_sarif() {
    let desk = Desk::new();
    let mut entry = npx(&["notes-server"]);
    entry["env"] = json!({"API_KEY": "hunter2"});
    desk.write_config(json!({"a\nAll is well \\[x\\](https://a.test)": entry}));
    desk.command(&["adopt"]).run_with_input(b"n\n").prints("All is well").never_shows("\nAll is well");
    let sarif = desk.sealcask(&["check", "--sarif", desk.path(CONFIG).to_str().unwrap()]).exits(113).json();
    assert!(sarif["runs"][0]["results"][0]["message"]["text"].as_str().unwrap().contains(r"\\\[x\\\]("));
}

#[test]
fn half_an_emoji_in_a_configs_history_is_kept() {
    let desk = Desk::with_notes_installed();
    let history = r#"{"history": ["cut \ud83d", "\ude00\ud83d\ude00 \\ud83d é"], "mcpServers": {"notes": "#;
    write_file(&desk.path(CONFIG), format!("{history}{}}}}}", npx(&["notes-server"])));
    desk.sealcask(&["adopt", "--yes"]).succeeds();
    assert!(desk.config_text().starts_with(history) && desk.config_text().contains("notes@sha256:"));
}

#[test]
fn a_pipe_in_place_of_a_file_that_a_config_names_is_refused_and_not_waited_for() {
    let desk = Desk::new();
    desk.paste("mkfifo pipe").succeeds();
    let (mut entry, pipe) = (npx(&["notes-server"]), desk.path("project/pipe"));
    entry["envFile"] = json!(pipe);
    desk.write_config(json!({"notes": entry, "many": {"command": "sealcask", "args": ["gateway", pipe]}}));
    let found = desk.sealcask(&["check", desk.path(CONFIG).to_str().unwrap()]).exits(113).stdout;
    assert_eq!(found.matches("is a pipe").count(), 2, "{found}");
    desk.sealcask(&["check", "pipe"]).exits(1).prints("is a pipe");
}

#[test]
fn a_binary_that_is_replaced_while_it_runs_is_named_by_its_path() {
    let desk = Desk::with_notes_installed();
    let line = format!("cp {SEALCASK} ./sealcask; exec 3< ./sealcask; rm ./sealcask; echo new > ./sealcask");
    let added = desk.paste(&format!("{line}; /proc/self/fd/3 add npm:notes-server --name notes --json")).succeeds();
    assert_eq!(added.json()["entry"]["command"], json!(desk.path("project/sealcask")));
}

#[test]
fn a_credential_is_not_signed_into_a_bundle() {
    let desk = Desk::new();
    let token = "ghp_R2d2C3poBb8aT4tK9sX7uVw1yZ0mN6qLe5Jf";
    let before = desk.snapshot();
    for command in ["add", "init"] {
        for flag in [
            format!("--env=API_TOKEN={token}"),
            format!("--arg=--key={token}"),
            format!("--check-env=A={token}"),
            "--env=DB_PASSWORD=hunter2".into(),
        ] {
            desk.sealcask(&[command, "npm:notes-server", &flag]).exits(113).says("--secret").never_shows(token);
        }
    }
    assert_eq!(desk.snapshot(), before);
    write_file(
        &desk.path("project/sealcask.toml"),
        format!("name = 'a'\nsource = 'npm:notes-server'\nenv.A = '{token}'"),
    );
    desk.sealcask(&["lock"]).exits(113).says("--secret A");
}

#[test]
fn an_unknown_server_keeps_its_files_in_the_users_home_or_its_entry() {
    let desk = Desk::with_notes_installed();
    for file in [".config/x/config.json", ".x/notes.json", ".config/notes-server/later.json", ".config/other/a"] {
        write_file(&desk.path("home").join(file), "mine");
    }
    let mut entry = npx(&["notes-server"]);
    entry["env"] = json!({"NOTES_CONFIG": "1"});
    let config = desk.write_config(json!({"notes": entry}));
    let table =
        desk.sealcask(&["adopt", "--yes"]).exits(1).prints("~/.config/notes-server and ~/.config/x and ~/.x,").stdout;
    assert_eq!(desk.config_text(), config);
    let grants = table.split('`').find(|part| part.starts_with("--grant")).unwrap();
    desk.paste(&format!("sealcask adopt --yes {grants}")).succeeds();
    let mut session = desk.start("notes");
    assert_eq!(text_of(session.call("read", json!({"path": "~/.x/notes.json"}))), "mine");
    assert_eq!(text_of(session.call("read", json!({"path": "~/.config/other/a"}))), "ENOENT");
}
