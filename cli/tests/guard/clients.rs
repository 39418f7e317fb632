//! The official SDKs and rmcp as clients, with `initialize` and without.

use std::process::Stdio;

use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use sealcask_testkit::{Era, Sdk, User, Wishes};
use serde_json::{Value, json};

use crate::gateway::write_file;
use crate::rig::{self, TOOL_COUNT};

pub(crate) const ERAS: [(Era, &str); 2] = [(Era::Initialize, "2025-11-25"), (Era::Stateless, "2026-07-28")];
const RUN: [&str; 4] = ["run", "moody", "--env", "EXTRA=1"];

fn calls() -> [(&'static str, Value); 3] {
    [("echo", json!({"text": "a\u{1b}"})), ("count", json!({"n": "one"})), ("extra", json!({}))]
}

fn assert_guarded(results: &Value) {
    assert_eq!(results[0]["content"][0]["text"], "a⟦U+001B⟧", "{results}");
    assert_eq!(results[1]["isError"], true, "{results}");
    assert!(results[2]["error"].as_str().unwrap().contains("withheld"), "{results}");
}

fn sdk_works_through_the_guard_and_the_gateway(sdk: Sdk) {
    let user = rig::user();
    write_file(&user, "");
    for (era, revision) in ERAS {
        let seen = sdk.session(&user, era, &RUN, &calls());
        assert_eq!(seen["revision"], revision);
        assert_guarded(&seen["results"]);

        let calls = [("files__count", json!({"n": 1})), ("moody__weather", json!({}))];
        let wishes = Wishes { answer: Some(json!({"decision": "allow"})), ..Wishes::default() };
        let seen = sdk.session_with(&user, era, &["gateway", "gateway.toml"], &calls, &wishes);
        assert_eq!(
            (&seen["revision"], seen["tools"].as_array().unwrap().len()),
            (&json!(revision), 3 * TOOL_COUNT - 1)
        );
        assert_eq!(seen["results"][1]["content"][0]["text"], "sunny", "{seen}");
        assert!(seen["questions"][0].as_str().unwrap().contains("files::moody::weather"), "{seen}");
    }
}

#[test]
fn the_typescript_sdk_works() {
    sdk_works_through_the_guard_and_the_gateway(Sdk::TypeScript);
}

#[test]
fn the_python_sdk_works() {
    sdk_works_through_the_guard_and_the_gateway(Sdk::Python);
}

/// The number of tools, and the results.
async fn rmcp_session(user: &User, era: Era, args: &[&str], calls: &[(&'static str, Value)]) -> (usize, Value) {
    let mut command = tokio::process::Command::from(user.command(args));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lifecycle = match era {
        Era::Initialize => ClientLifecycleMode::Initialize,
        Era::Stateless => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] },
    };
    let transport = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
    let client = ().serve_with_lifecycle(transport, lifecycle).await.unwrap();
    let (tools, mut results) = (client.list_all_tools().await.unwrap(), Vec::new());
    for (name, arguments) in calls {
        let params = CallToolRequestParams::new(*name).with_arguments(arguments.as_object().unwrap().clone());
        results.push(
            client
                .call_tool(params)
                .await
                .map_or_else(|error| json!({"error": error.to_string()}), |result| json!(result)),
        );
    }
    client.cancel().await.unwrap();
    assert!(child.wait().await.unwrap().success());
    (tools.len(), json!(results))
}

#[tokio::test]
async fn rmcp_works() {
    let user = rig::user();
    write_file(&user, "");
    for (era, _) in ERAS {
        let (tools, results) = rmcp_session(&user, era, &RUN, &calls()).await;
        assert_eq!(tools, TOOL_COUNT);
        assert_guarded(&results);

        let calls = [("files__weather", json!({})), ("moody__weather", json!({}))];
        let (_, results) = rmcp_session(&user, era, &["gateway", "gateway.toml"], &calls).await;
        assert_eq!(results[0]["content"][0]["text"], "sunny");
        assert!(results[1]["error"].as_str().unwrap().contains("no route"), "{results}");
    }
}
