//! `sealcask serve` with the official SDKs and MCP's conformance suite.

use std::process::Command;

use sealcask_testkit::{Run, Sdk, Wishes, in_own_network, installed_from_npm, tool};
use serde_json::json;

use crate::gateway::write_file;
use crate::http_rig::{ANN, Served};
use crate::rig::{self, TOOL_COUNT};

#[test]
fn both_sdks_work_in_both_eras_and_can_be_asked() {
    let (user, sdks) = (rig::user(), [Sdk::TypeScript, Sdk::Python]);
    sdks.iter().for_each(|sdk| drop(sdk.folder()));
    in_own_network(|| {
        write_file(&user, "");
        let served = Served::with_tokens(&user, "gateway.toml");
        let wishes = Wishes { answer: Some(json!({"decision": "allow"})), ..Wishes::default() };
        let calls = [("files__echo", json!({"text": "é"})), ("moody__weather", json!({}))];
        for (sdk, (era, revision)) in sdks.into_iter().flat_map(|sdk| crate::clients::ERAS.map(|era| (sdk, era))) {
            let seen = sdk.session_over_http(&user, era, (&served.url, ANN), &calls, &wishes);
            assert_eq!(
                (&seen["revision"], seen["tools"].as_array().unwrap().len()),
                (&json!(revision), 3 * TOOL_COUNT - 1)
            );
            assert_eq!([0, 1].map(|at| &seen["results"][at]["content"][0]["text"]), ["é", "sunny"], "{seen}");
            assert!(seen["questions"].to_string().contains("files::moody::weather"), "{seen}");
        }
    });
}

/// The others are about what a server's own tools return.
const SCENARIOS: [&str; 8] = [
    "server-initialize",
    "tools-call-simple-text",
    "tools-call-with-logging",
    "tools-call-with-progress",
    "tools-call-sampling",
    "tools-call-elicitation",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
];

#[test]
fn the_conformance_suites_scenarios_for_the_transport_pass() {
    let (user, suite) = (rig::user(), installed_from_npm("@modelcontextprotocol/conformance@0.1.16"));
    in_own_network(|| {
        let served = Served::start(&user, "moody --guard-off pins -- conforms");
        for scenario in SCENARIOS {
            let mut node = Command::new(tool("node"));
            user.configure(&mut node).arg(suite.join("node_modules/.bin/conformance"));
            node.args(["server", "--url", &served.url, "--scenario", scenario]).run().succeeds().prints(", 0 failed");
        }
    });
}
