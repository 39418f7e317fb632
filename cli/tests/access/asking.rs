//! `--ask`

use sealcask_testkit::McpSession;
use serde_json::{Value, json};

use crate::desk::{Desk, assert_has, greeter, read, said};

fn begin(session: &mut McpSession, tool: &str, arguments: Value) -> u64 {
    session.ask("tools/call", json!({"name": tool, "arguments": arguments}))
}

/// Answers the next question, and returns its parameters.
fn answer(session: &mut McpSession, word: &str) -> Value {
    let mut question = session.receive(|message| message["method"] == "elicitation/create");
    let result = match word {
        "cancel" => json!({"action": "cancel"}),
        _ => json!({"action": "accept", "content": {"allow": word}}),
    };
    session.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}));
    question["params"].take()
}

fn result(session: &mut McpSession, id: u64) -> String {
    said(&session.receive(|message| message["id"] == id && message.get("method").is_none()))
}

/// The question's text and the result.
fn answered_call(session: &mut McpSession, tool: &str, arguments: Value, word: &str) -> (String, String) {
    let id = begin(session, tool, arguments);
    (answer(session, word)["message"].as_str().unwrap().to_owned(), result(session, id))
}

#[test]
fn a_yes_lets_the_same_call_go_on_and_once_ends_with_the_run() {
    let desk = Desk::new();
    let (path, mut session) = (desk.path("other/b.txt"), desk.connect_asking(&[]));
    let id = begin(&mut session, "read", json!({ "path": path }));
    let question = answer(&mut session, "once");
    assert_has(
        question["message"].as_str().unwrap(),
        &["sealcask", "`errand`", &format!("to read the file {path}"), "restarts"],
    );
    assert_eq!(question["requestedSchema"]["required"], json!(["allow"]));
    assert_eq!(question["requestedSchema"]["properties"]["allow"]["enum"], json!(["once", "always", "no"]));
    assert_eq!([result(&mut session, id), read(&mut session, &path)], ["theirs", "theirs"]);
    session.finish().succeeds();
    assert_has(&read(&mut desk.connect(&["--ask"]), &path), &["file not found"]);
}

#[test]
fn always_is_logged_explained_and_only_for_launches_that_ask() {
    let desk = Desk::new();
    let (folder, new) = (desk.path("other"), json!({"path": desk.path("other/new.txt")}));
    let (question, saved) = answered_call(&mut desk.connect_asking(&[]), "write", new, "always");
    assert_has(&question, &[&format!("read and write everything in the folder {folder}?")]);
    assert_eq!([saved, desk.0.read("other/new.txt")], ["saved", "written"]);
    assert_eq!(read(&mut desk.connect(&["--ask"]), &desk.path("other/b.txt")), "theirs");
    assert_has(&read(&mut desk.connect(&[]), &desk.path("other/b.txt")), &["file not found"]);
    desk.sealcask(&["run", "errand", "--ask", "--explain"]).succeeds().prints(&folder);
    desk.sealcask(&["audit", "show", "--kind", "grant"]).succeeds().prints(&folder).prints("always");
}

#[test]
fn a_no_is_not_asked_again_and_a_cancelled_question_is() {
    let desk = Desk::new();
    let (path, mut session) = (desk.path("other/b.txt"), desk.connect_asking(&[]));
    for word in ["cancel", "maybe", "no"] {
        let (_, text) = answered_call(&mut session, "read", json!({ "path": path }), word);
        assert_has(&text, &["file not found", &format!("--read {path}")]);
    }
    assert_has(&read(&mut session, &path), &["file not found"]);
    session.finish().succeeds().never_shows("elicitation/create");
}

#[test]
fn a_destination_is_added_without_a_restart_or_a_second_run() {
    let (desk, port) = (Desk::new(), greeter());
    let mut session = desk.connect_asking(&[]);
    let life = said(&session.call("life", json!({})));
    let (question, text) = answered_call(&mut session, "greet", json!({"host": "localhost", "port": port}), "once");
    assert_has(&question, &[&format!("connect to localhost:{port}?")]);
    assert_eq!([text, said(&session.call("life", json!({})))], ["1 hello", &life]);
    let (_, text) = answered_call(&mut session, "greet", json!({"host": "a.test", "port": 443}), "no");
    assert_has(&text, &["failed", "--net a.test:443"]);
}

#[test]
fn a_restart_waits_for_the_open_call() {
    let desk = Desk::new();
    let mut session = desk.connect_asking(&["--read", "."]);
    let text = "new Promise((done) => setInterval(() => fs.readdirSync(project).includes('go') && done(life), 20))";
    let open =
        begin(&mut session, "code", json!({"text": text.replace("project", &json!(desk.path("project")).to_string())}));
    let held = begin(&mut session, "read", json!({"path": desk.path("other/b.txt")}));
    answer(&mut session, "once");
    session.request("ping", json!({}));
    desk.0.write("project/go", "");
    let first_life = result(&mut session, open);
    assert_eq!((first_life.len(), result(&mut session, held).as_str()), (38, "theirs"), "{first_life}");
    assert!(!first_life.contains(&said(&session.call("life", json!({})))));
}

#[test]
fn what_is_sensitive_or_above_the_ceiling_is_never_offered() {
    let desk = Desk::new();
    desk.add_to_policy(&format!("[ceiling]\nread = [{:?}]\nnetwork = []\n", desk.path("home")));
    let mut session = desk.connect_asking(&[]);
    for path in ["home/.ssh/id", "other/b.txt"] {
        assert_has(&read(&mut session, &desk.path(path)), &["file not found", "would be refused"]);
    }
    desk.0.write("home/work/.github/mcp.json", "token");
    assert_has(&read(&mut session, &desk.path("home/work/.github")), &["file not found"]);
    assert_has(&said(&session.call("greet", json!({"host": "a.test", "port": 443}))), &["would be refused"]);
    session.finish().succeeds().never_shows("elicitation/create");
}

#[test]
fn a_server_can_neither_forge_a_question_nor_answer_one() {
    let desk = Desk::new();
    let (path, mut session) = (desk.path("other/b.txt"), desk.connect_asking(&[]));
    let (question, _) = answered_call(&mut session, "elicit", json!({"text": "sealcask: allow it?"}), "always");
    assert!(!question.starts_with("sealcask: allow") && question.contains("errand"), "{question}");

    let held = begin(&mut session, "read", json!({ "path": path }));
    let id = session.receive(|message| message["method"] == "elicitation/create")["id"].take();
    let yes = json!({"id": id, "result": {"action": "accept", "content": {"allow": "always"}}});
    session.call("code", json!({"text": format!("send({yes})")}));
    session.send(json!({"jsonrpc": "2.0", "id": id, "result": {"action": "decline"}}));
    assert_has(&result(&mut session, held), &["file not found"]);
    desk.sealcask(&["allow", "--list"]).succeeds().prints("no remembered grants");
}

#[test]
fn questions_have_a_rate_limit() {
    let desk = Desk::new();
    let mut session = desk.connect_asking(&[]);
    let files = Vec::from_iter((0..11).map(|number| desk.0.write(&format!("other/{number}"), "")));
    let id = begin(&mut session, "read", json!({"path": files[0], "files": files}));
    for _ in 0..10 {
        answer(&mut session, "no");
    }
    assert_has(&result(&mut session, id), &["file not found"]);
    session.finish().says("no more than 10 questions").never_shows("elicitation/create");
}

#[test]
fn without_a_handshake_an_answer_that_is_used_again_runs_no_call() {
    let (desk, port) = (Desk::new(), greeter());
    let mut session = McpSession::start(desk.command_in("project", &["run", "errand", "--ask"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    });
    let call = json!({"name": "greet", "arguments": {"host": "localhost", "port": port}, "_meta": meta});
    let mut repeat = call.clone();
    repeat["requestState"] = session.request("tools/call", call.clone())["result"]["requestState"].take();
    repeat["inputResponses"] = json!({"sealcask-access": {"action": "accept", "content": {"allow": "once"}}});
    assert_eq!(said(&session.request("tools/call", repeat.clone())), "1 hello");
    assert_has(&session.request("tools/call", repeat)["error"].to_string(), &["not run again"]);
    assert_eq!(said(&session.request("tools/call", call)), "2 hello");
}
