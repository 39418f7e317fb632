//! `--roots`

use sealcask_testkit::{Era, McpSession, Sdk, Wishes, sealed_filesystem};
use serde_json::{Value, json};

use crate::desk::{BINARY, Desk, assert_has, code, read, said};

fn offer(session: &mut McpSession, folders: &[&str]) {
    let id = session.receive(|message| message["method"] == "roots/list")["id"].take();
    let roots = Vec::from_iter(folders.iter().map(|folder| json!({"uri": format!("file://{folder}")})));
    session.send(json!({"jsonrpc": "2.0", "id": id, "result": {"roots": roots}}));
}

fn change(session: &mut McpSession, folders: &[&str]) {
    session.send(json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}));
    offer(session, folders);
}

fn with_roots() -> Value {
    json!({"roots": {"listChanged": true}})
}

#[test]
fn server_filesystem_follows_the_roots() {
    let (desk, sealed) = (Desk::new(), sealed_filesystem(BINARY));
    desk.sealcask(&["trust", "add", sealed.join("key.pub").to_str().unwrap()]).succeeds();
    let run = ["run", &sealed.join("files.cask").display().to_string(), "--roots", "read"];
    let mut session = McpSession::start(desk.command_in("", &run));
    session.initialize_with(with_roots());
    let read = |session: &mut McpSession, path| said(&session.call("read_text_file", json!({"path": desk.path(path)})));
    offer(&mut session, &[&desk.path("project")]);
    assert_eq!(read(&mut session, "project/a.txt"), "ours");
    change(&mut session, &[&desk.path("other")]);
    assert_eq!(read(&mut session, "other/b.txt"), "theirs");
    assert_has(&read(&mut session, "project/a.txt"), &["outside what the server is granted"]);
}

#[test]
fn the_jail_loses_a_withdrawn_root_and_never_has_a_sensitive_one() {
    let desk = Desk::new();
    let mut session = desk.connect_in("", &["--roots", "write"], with_roots());
    offer(&mut session, &[&desk.path("home/.ssh"), &desk.path("other"), "/"]);
    assert_eq!(read(&mut session, &desk.path("other/b.txt")), "theirs");
    assert_has(&read(&mut session, &desk.path("home/.ssh/id")), &["file not found", "would be refused"]);
    change(&mut session, &[]);
    assert_has(&read(&mut session, &desk.path("other/b.txt")), &["file not found"]);
    session.finish().succeeds().says("is not granted");
}

#[test]
fn roots_grant_nothing_without_the_flag() {
    let desk = Desk::new();
    let wishes = Wishes { roots: vec![desk.0.path("other")], answer: None };
    let calls = [("read", json!({"path": desk.path("other/b.txt")}))];
    let seen = Sdk::TypeScript.session_with(&desk.0, Era::Initialize, &["run", "errand"], &calls, &wishes);
    assert_eq!(seen["results"][0]["content"][0]["text"], "file not found");
}

#[test]
fn the_official_clients_give_roots_and_answers_in_both_eras() {
    for (sdk, era) in
        [Sdk::TypeScript, Sdk::Python].into_iter().flat_map(|it| [(it, Era::Initialize), (it, Era::Stateless)])
    {
        let desk = Desk::new();
        let wishes = Wishes { roots: vec![desk.0.path("other")], answer: Some(json!({"allow": "once"})) };
        let calls = [
            ("read", json!({"path": desk.path("other/b.txt")})),
            ("write", json!({"path": desk.path("project/new.txt")})),
            // The SDK's own network has nobody listening.
            ("greet", json!({"host": "localhost", "port": 9})),
        ];
        let seen = sdk.session_with(&desk.0, era, &["run", "errand", "--roots", "read", "--ask"], &calls, &wishes);
        let text = |index: usize| said(&json!({"result": seen["results"][index]}));
        assert_eq!(
            [text(0), text(1), desk.0.read("project/new.txt")],
            ["theirs", "saved", "written"],
            "{sdk:?} {era:?}"
        );
        assert!(text(2).starts_with("failed") && !text(2).contains("--net"), "{seen}");
        assert_eq!(seen["questions"].as_array().unwrap().len(), 2, "{seen}");
    }
}

#[test]
fn a_root_is_no_way_to_what_a_flag_names_or_allows() {
    let desk = Desk::new();
    for file in ["project/token", "project/db/a"] {
        desk.0.write(file, "hunter2-hunter2");
    }
    let flags = ["--roots", "write", "--write", "db", "--secret", "TOKEN=token", "--allow-sensitive"];
    let mut session = desk.connect_in("project", &flags, with_roots());
    offer(&mut session, &[&desk.path("project"), &desk.path("home")]);
    for (name, outcome) in [("token", "cannot be moved"), ("db", "cannot be moved"), ("a.txt", "null")] {
        assert_has(&code(&mut session, &format!("fs.renameSync('{name}', 'moved')")), &[outcome]);
    }
    assert_has(&read(&mut session, &desk.path("home/.ssh/id")), &["file not found"]);
}

#[test]
fn a_root_that_is_granted_anyway_restarts_nothing() {
    let desk = Desk::new();
    let mut session = desk.connect_in("project", &["--project", "write", "--roots", "write"], with_roots());
    offer(&mut session, &[&desk.path("project")]);
    assert_eq!(read(&mut session, "a.txt"), "ours");
    session.finish().succeeds().never_shows("started again");
}
