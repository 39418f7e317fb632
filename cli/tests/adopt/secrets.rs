//! Binding secrets by default, and moving them to a real keyring.

use sealcask_testkit::{Keyring, Run, write_file};
use serde_json::{Value, json};

use crate::desk::{Desk, npx};

const TOKEN: &str = "s3cr3tV4lue0fTheN0tesT0ken";

fn with_env(args: &[&str], env: Value) -> Value {
    let mut entry = npx(args);
    entry["env"] = env;
    entry
}

#[test]
fn a_token_is_bound_to_its_own_host_and_a_password_is_not() {
    let desk = Desk::with_notes_installed();
    let env = json!({"NOTES_URL": "https://notes.test/v1", "NOTES_TOKEN": TOKEN, "NOTES_PASSWORD": "an0ther-s3cret", "OPENAI_API_KEY": "y3t-an0ther-s3cret"});
    desk.write_config(json!({"notes": with_env(&["notes-server"], env)}));
    desk.sealcask(&["adopt", "--yes"]).succeeds().prints("bound    NOTES_TOKEN=notes.test:443\n").never_shows(TOKEN);
    assert_eq!(desk.config_text().matches("--secret-host").count(), 1);

    write_file(&desk.path("project/policy.toml"), "version = 1\n[ceiling]\nunbound_secrets = ['*_PASSWORD']\n");
    let config = desk.path(crate::desk::CONFIG);
    desk.command(&["check", "--policy", "policy.toml"]).arg(config).run().exits(113).prints("OPENAI_API_KEY");
}

#[test]
fn add_signs_a_binding_that_the_host_can_lift_and_diff_reports() {
    let desk = Desk::new();
    let add = "add npm:notes-server --name notes --secret API_TOKEN --network api.test:443";
    desk.paste(&format!("sealcask {add}")).succeeds().says("API_TOKEN=api.test:443");
    let bound = format!("notes@{}", desk.digest_of("notes"));
    desk.sealcask(&["inspect", "notes"]).prints("secret hosts:    API_TOKEN=api.test:443");
    let explain =
        |value: &str, more: &str| desk.paste(&format!("API_TOKEN={value} sealcask run notes --explain {more}"));
    explain(TOKEN, "").succeeds().prints("bound    API_TOKEN=api.test:443");
    explain(TOKEN, "--secret-host API_TOKEN=none").succeeds().never_shows("bound ");
    explain("short", "").succeeds().says("the server does not get it");

    desk.paste(&format!("sealcask {add} --secret-host API_TOKEN=none")).succeeds();
    desk.sealcask(&["diff", &bound, "notes", "--fail-on", "permissions"]).exits(113).prints("secret host");
    desk.sealcask(&["diff", "notes", &bound, "--fail-on", "permissions"]).succeeds();
}

#[test]
fn moved_secrets_are_in_no_file_and_come_back() {
    let (desk, keyring) = (Desk::with_notes_installed(), Keyring::start());
    let sealcask = |words: &[&str]| desk.command(words).envs([keyring.variable()]).run();
    let env = json!({"API_TOKEN": TOKEN, "OTHER_TOKEN": "${env:OTHER}", "MODE": "plain"});
    let original =
        desk.write_config(json!({"notes": with_env(&["notes-server", "--api-key", "a \"quoted\" k3y"], env)}));
    let no_bus = format!("unix:path={}", desk.path("nothing").display());
    desk.command(&["adopt", "--yes", "--move-secrets"]).env("DBUS_SESSION_BUS_ADDRESS", &no_bus).run().exits(1);
    assert_eq!(desk.config_text(), original);

    sealcask(&["adopt", "--yes", "--move-secrets"])
        .succeeds()
        .prints("moved to the keyring: API_TOKEN")
        .never_shows(TOKEN);
    assert!(desk.files_holding(TOKEN).is_empty() && desk.files_holding("k3y").is_empty());
    assert_eq!(desk.entry("notes")["env"]["OTHER_TOKEN"], "${env:OTHER}");
    keyring.search().prints(TOKEN).prints("a \"quoted\" k3y");

    let moved = desk.config_text();
    desk.command(&["adopt", "--undo"])
        .env("DBUS_SESSION_BUS_ADDRESS", &no_bus)
        .run()
        .exits(1)
        .says("nothing is undone");
    assert_eq!(desk.config_text(), moved);
    sealcask(&["adopt", "--undo"]).succeeds().never_shows(TOKEN);
    assert_eq!((desk.config_text(), sealcask(&["secret", "list"]).stdout), (original, String::new()));
}

#[test]
fn a_checkout_cannot_name_a_command_or_a_key_of_the_users() {
    let desk = Desk::with_notes_installed();
    let pin = format!("notes@{}", desk.digest_of("notes"));
    let commanding = json!({"command": "sealcask", "args": ["run", pin, "--secret-env", "A=cmd:touch ran"]});
    let servers = json!({"a": commanding, "b": with_env(&["notes-server"], json!({"API_TOKEN": "keyring:bank"}))});
    write_file(&desk.path("project/.mcp.json"), json!({ "mcpServers": servers }).to_string());
    desk.sealcask(&["check", ".mcp.json"]).exits(113).prints("runs a command outside the jail");
    desk.sealcask(&["adopt", "--yes", ".mcp.json"]).prints("b=secret-env:API_TOKEN=keyring:bank");

    let keyring = Keyring::start();
    desk.command(&["secret", "set", "bank"]).envs([keyring.variable()]).run_with_input(TOKEN.as_bytes()).succeeds();
    let servers = json!({"notes": npx(&["notes-server"]), "b": {"command": "true", "env": {"X": "keyring:bank"}}});
    let original = json!({ "mcpServers": servers }).to_string();
    write_file(&desk.path("project/.mcp.json"), &original);
    for flag in ["--yes", "--undo"] {
        desk.command(&["adopt", flag, ".mcp.json"]).envs([keyring.variable()]).run().succeeds();
    }
    assert_eq!(std::fs::read_to_string(desk.path("project/.mcp.json")).unwrap(), original);
}
