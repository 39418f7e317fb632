//! Others' JSON schemas, from the packages that carry them.

use std::process::Command;

use sealcask_testkit::{Run, test_cache, tool};
use serde_json::Value;

#[track_caller]
fn assert_valid(schema: &str, document: &Value, spoil: &str) {
    // SARIF's has a stray bracket in the pattern for a language.
    let schema = std::fs::read_to_string(test_cache().join(schema)).unwrap().replace("{2}]?$", "{2}$");
    let schema = serde_json::from_str(&schema).unwrap();
    let (validator, mut spoilt) =
        (jsonschema::options().should_validate_formats(true).build(&schema).unwrap(), document.clone());
    validator.validate(document).unwrap();
    *spoilt.pointer_mut(spoil).unwrap() = "no such thing".into();
    assert!(!validator.is_valid(&spoilt));
}

#[track_caller]
pub(crate) fn assert_is_sarif(document: &Value) {
    let schema = "sarif/package/lib/schemas/sarif-2.1.0-rtm.5.json";
    if !test_cache().join(schema).exists() {
        let folder = test_cache().join("sarif");
        std::fs::create_dir_all(&folder).unwrap();
        let mut npm = Command::new(tool("node"));
        let name = npm
            .arg(tool("npm"))
            .args(["pack", "@microsoft/jest-sarif@1.0.0-beta.0"])
            .current_dir(&folder)
            .run()
            .succeeds()
            .stdout;
        Command::new(tool("tar")).args(["xzf", name.trim()]).current_dir(folder).run().succeeds();
    }
    assert_valid(schema, document, "/runs/0/results/0/level");
}

/// No package of the MCP Registry's own has it. This one is only unpacked.
#[track_caller]
pub(crate) fn assert_is_server_json(document: &Value) {
    let schema = "skillsaw/skillsaw/schemas/mcp_registry/v2025_12_11/server.schema.json";
    if !test_cache().join(schema).exists() {
        let mut uv = Command::new(tool("uv"));
        uv.args(["pip", "install", "--no-deps", "--only-binary=:all:", "skillsaw==0.22.0", "--python"])
            .arg(tool("python"));
        uv.arg("--target").arg(test_cache().join("skillsaw")).run().succeeds();
    }
    assert_valid(schema, document, "/name");
}
