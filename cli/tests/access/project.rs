//! `--project`

use serde_json::json;

use crate::desk::{Desk, assert_has, code, read, said};

#[test]
fn each_project_is_its_own_working_folder() {
    let desk = Desk::new();
    let [mut ours, mut theirs] = [("project", "write"), ("other", "read")]
        .map(|(it, access)| desk.connect_in(it, &["--project", access], json!({})));
    assert_eq!([read(&mut ours, "a.txt"), read(&mut theirs, "./b.txt")], ["ours", "theirs"]);
    assert_has(&read(&mut ours, &desk.path("other/b.txt")), &["file not found"]);
    assert_eq!(said(&ours.call("write", json!({"path": "new.txt"}))), "saved");
    assert_has(&said(&theirs.call("write", json!({"path": "new.txt"}))), &["EROFS", "--write"]);
    assert_eq!(desk.0.read("project/new.txt"), "written");
}

#[test]
fn the_home_and_the_root_are_no_project() {
    let desk = Desk::new();
    desk.0.write("home/note", "private");
    for folder in ["home", "/", ""] {
        let mut session = desk.connect_in(folder, &["--project", "write"], json!({}));
        assert_eq!(code(&mut session, "process.cwd()"), r#""/cask/home""#);
        assert_has(&read(&mut session, &desk.path("home/note")), &["file not found"]);
        session.finish().succeeds().says("`--project` grants nothing");
    }
}

#[test]
fn a_server_without_a_project_is_not_believed_about_one() {
    let desk = Desk::new();
    assert_has(&read(&mut desk.connect(&[]), "./a.txt"), &["file not found", "--project", &desk.path("project")]);
}

#[test]
fn an_approval_outlasts_new_grants_and_the_paths_in_descriptions() {
    let desk = Desk::new();
    let flags = ["--project", "read", "--env", "SHOWN=1"];
    desk.sealcask(&[&["approve", "errand", "--yes"], &flags[..]].concat()).succeeds();
    let more = [&flags[..], &["--read", "../project", "--net", "a.test:443"]].concat();
    assert_eq!(read(&mut desk.connect_in("other", &more, json!({})), "b.txt"), "theirs");
}
