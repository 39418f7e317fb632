//! Prompts and resources through the gateway.

use sealcask_testkit::{McpSession, User};
use serde_json::{Value, json};

use crate::rig::{self, error, recorded, text};

fn start(user: &User, top: &str, of_b: &str) -> McpSession {
    let member = |name| format!("[servers.{name}]\nbundle = 'moody'\nenv = ['NOTE={name}']\n");
    user.write("gateway.toml", format!("{top}\n{}{}{of_b}", member("a"), member("b")));
    McpSession::start(user.command(["gateway", "gateway.toml"]))
}

fn each(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
}

fn read(session: &mut McpSession, uri: &str) -> Value {
    session.request("resources/read", json!({"uri": uri}))
}

#[test]
fn every_page_is_listed_and_each_address_leads_to_its_own_server() {
    let user = rig::user();
    let mut session = start(&user, "routes = ['*::*::*']", "");
    assert!(session.initialize()["capabilities"]["resources"].is_object());
    let mut content = |uri: &str| read(&mut session, uri)["result"]["contents"][0].take();
    assert_eq!(content("b://monday")["text"], "b://monday of b", "no list is needed first");
    assert_eq!(content("note://a")["text"], "note://a of a");
    assert_eq!(
        content("sealcask:b/note://shared"),
        json!({"uri": "sealcask:b/note://shared", "text": "note://shared of b"})
    );
    assert!(error(&read(&mut session, "note://shared")).contains("`a`, `b` all have that resource"));
    assert!(error(&read(&mut session, "note://nobody")).contains("no server of the gateway lists"));
    let listed = session.request("resources/list", json!({}))["result"]["resources"].take();
    assert_eq!(each(&listed, "uri"), ["sealcask:a/note://shared", "note://a", "sealcask:b/note://shared", "note://b"]);
    session.ask("resources/templates/list", json!({}));
    assert_eq!(
        each(&session.finish().succeeds().json()["result"]["resourceTemplates"], "uriTemplate"),
        ["a://{day}", "b://{day}"]
    );
}

#[test]
fn prompts_and_resources_need_routes_and_count_as_results() {
    let user = rig::user();
    let mut session = start(&user, "routes = ['a::b::note://*', 'a::b::*-day']", "");
    session.request("initialize", json!({"protocolVersion": "2025-03-26", "capabilities": {}}));
    assert_eq!(
        each(&session.request("prompts/list", json!({}))["result"]["prompts"], "name"),
        ["a__greet", "b__greet"]
    );
    assert!(recorded(&user, "launch", "server").is_empty());
    session.request("resources/list", json!({}));
    let mut prompt = |name: &str| session.request("prompts/get", json!({"name": name, "arguments": {"who": "Ann"}}));
    let link = prompt("a__greet")["result"]["messages"][0]["content"].take();
    assert!(link["type"] == "text" && link["text"].as_str().unwrap().contains("Ann"), "{link}");
    assert!(error(&prompt("b__greet")).contains("no route `a::b::greet`"));
    assert!(error(&prompt("b__other")).contains("no prompt"));
    assert!(error(&read(&mut session, "b://private-day")).contains("no route `a::b::b://private-day`"));
    assert_eq!(read(&mut session, "note://b")["result"]["contents"][0]["text"], "note://b of b");
    assert!(error(&session.call("a__weather", json!({}))).contains("no route `b::a::weather`"));
    user.sealcask(&["audit", "show"]).succeeds().prints("tool=resources/read").never_shows("private-day");
}

#[test]
fn the_list_of_a_server_that_reads_from_outside_counts_as_its_result() {
    let user = rig::user();
    user.write("notes/a", "");
    for (more, is_heard) in [("", true), ("no_resources = true", false)] {
        let mut session = start(&user, "", &format!("read = ['notes']\n{more}"));
        let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
        assert_eq!(session.request("resources/list", json!({"_meta": meta}))["result"]["cacheScope"], "private");
        let reply = session.call("a__weather", json!({}));
        assert!(if is_heard { error(&reply).contains("no route `b::a::weather`") } else { text(&reply) == "sunny" });
    }
}
