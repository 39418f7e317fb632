//! A gateway between a member that speaks only 2026-07-28 and clients of each revision.

use sealcask_testkit::{Era, McpSession, Sdk, User, Wishes};
use serde_json::{Value, json};

use crate::rig::{self, TOOL_COUNT, error, recorded, text};

fn user() -> User {
    let user = rig::user();
    user.sealcask(&["approve", "moody", "--yes", "--", "refuses-initialize"]).succeeds();
    user.write("gateway.toml", "[servers.moody]\n[servers.new]\nbundle = 'moody'\nargs = ['refuses-initialize']");
    user
}

#[test]
fn an_older_client_gets_each_tool_in_its_own_terms_or_the_reason_why_not() {
    let user = user();
    let mut session = McpSession::start(user.command(["gateway", "gateway.toml"]));
    session.request("initialize", json!({"protocolVersion": "2025-03-26", "capabilities": {}}));
    let tools = session.request("tools/list", json!({}))["result"]["tools"].take();
    let tool = |name: &str| tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).cloned();
    let list = tool("new__list").unwrap();
    assert_eq!((&list["outputSchema"], &list["inputSchema"]["properties"]), (&Value::Null, &json!({"any": {}})));
    assert_eq!(tool("new__task"), None);

    assert!(error(&session.call("new__task", json!({}))).contains("only as a task"));
    let reply = session.call("new__list", json!({}));
    assert_eq!((text(&reply), &reply["result"]["structuredContent"]), ("[1,2]", &json!({"result": [1, 2]})));
    assert!(text(&session.call("new__link", json!({}))).contains("file:///a.txt"));
    assert_eq!(text(&session.call("new__twice", json!({}))), "round two");
    session.finish().succeeds().says("sealcask: [new] tool `task` is left out");
}

#[test]
fn a_call_of_two_rounds_needs_one_consent_and_keeps_its_state() {
    let user = user();
    let calls = [("moody__weather", json!({})), ("new__twice", json!({})), ("new__list", json!({}))];
    for (era, structured) in [(Era::Initialize, json!({"result": [1, 2]})), (Era::Stateless, json!([1, 2]))] {
        let wishes = Wishes { answer: Some(json!({"decision": "allow"})), ..Wishes::default() };
        let seen = Sdk::TypeScript.session_with(&user, era, &["gateway", "gateway.toml"], &calls, &wishes);
        assert_eq!(seen["tools"].as_array().unwrap().len(), 2 * TOOL_COUNT + 3);
        assert_eq!(seen["results"][1]["content"][0]["text"], "round two", "{seen}");
        assert_eq!(seen["results"][2]["structuredContent"], structured, "{seen}");
        assert_eq!(seen["questions"].as_array().unwrap().len(), 2, "{seen}");
    }
    assert_eq!(recorded(&user, "route", "decision").iter().filter(|decision| *decision == "approved").count(), 4);
}

#[test]
fn a_members_state_that_the_client_holds_survives_a_question() {
    let user = user();
    let mut session = McpSession::start(user.command(["gateway", "gateway.toml"]));
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let mut call = |name: &str, state: &Value, content: Value| {
        let answer = json!({"sealcask-route": {"action": "accept", "content": content}});
        session.request(
            "tools/call",
            json!({"name": name, "_meta": meta, "requestState": state, "inputResponses": answer}),
        )
    };
    call("moody__weather", &Value::Null, json!({}));
    let asked = call("new__twice", &json!("its own"), json!({}))["result"]["requestState"].take();
    assert!(error(&call("new__twice", &asked, json!({}))).contains("the user did not allow it"));
    let asked = call("new__twice", &json!("its own"), json!({}))["result"]["requestState"].take();
    assert_eq!(text(&call("new__twice", &asked, json!({"decision": "allow"}))), "its own");
}
