//! A package that is known to be malicious is refused before it runs.

use std::net::TcpListener;

use sealcask_testkit::{NpmPackage, NpmRegistry, Run, User, advisory, serve_folder};
use serde_json::json;

use crate::scanning::zipped;
use crate::support::BINARY;

#[test]
fn add_adopt_lock_and_update_refuse_it_and_go_on_where_the_list_is_out_of_reach() {
    let (user, keys) = (User::sealing(BINARY), json!({"dependencies": {"helper": "*"}}));
    let helper = |version, code: &str| NpmPackage::new("helper", version, json!({})).file("index.js", code);
    let registry =
        NpmRegistry::serving([NpmPackage::server("server", "1.0.0", keys, "require('helper')"), helper("1.0.0", "")]);
    user.write(".npmrc", registry.npmrc());
    let sealcask = |mirror: &str, line: &str| user.command(line.split(' ')).env("SEALCASK_ADVISORIES", mirror).run();

    // It takes connections, and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://user:hunter2@{}", silent.local_addr().unwrap());
    sealcask(&silent, "add npm:server").succeeds().says("not checked for malicious packages").never_shows("hunter2");

    registry.publish(&helper("1.0.1", "throw 'it ran'"));
    user.write("osv/npm/all.zip", zipped(&[advisory("MAL-7", "npm:helper", &["1.0.1"])]));
    user.write("sealcask.toml", "name = 'server'\nsource = 'npm:server'");
    let config = json!({"mcpServers": {"other": {"command": "npx", "args": ["-y", "server"]}}}).to_string();
    user.write("mcp.json", &config);
    let mirror = format!("http://127.0.0.1:{}/osv", serve_folder(user.path("")));
    for line in ["add npm:server", "lock", "update server --yes", "adopt mcp.json --yes"] {
        let refusal = sealcask(&mirror, line).exits(113).never_shows("it ran").never_shows("not checked");
        assert!((refusal.stdout + &refusal.stderr).contains("npm:helper@1.0.1 is known to be malicious"), "{line}");
    }
    let inside = json!({"name": "helper", "version": "1.0.1"}).to_string();
    registry.publish(
        &NpmPackage::server("server", "2.0.0", json!({}), "throw 'it ran'")
            .file("node_modules/helper/package.json", inside),
    );
    sealcask(&mirror, "lock").exits(113).says("npm:helper@1.0.1").never_shows("it ran");
    assert!(!user.path("sealcask.lock").exists() && user.read("mcp.json") == config);
}
