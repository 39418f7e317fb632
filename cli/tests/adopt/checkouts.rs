//! What `--yes` accepts from a config that anyone with commit access could have written.

use std::fs;

use sealcask_testkit::write_file;
use serde_json::{Value, json};

use crate::desk::{Desk, npx, release};

const SHARED: &str = "project/.mcp.json";

fn launches(desk: &Desk) -> usize {
    desk.sealcask(&["audit", "show", "--json", "--kind", "launch"]).json().as_array().unwrap().len()
}

/// Leaves the project as a fresh clone is, and gives the pin in its config.
fn clone_with_a_pin(desk: &Desk) -> Value {
    write_file(&desk.path(SHARED), json!({"mcpServers": {"notes": npx(&["notes-server"])}}).to_string());
    desk.sealcask(&["adopt", "--yes"]).succeeds();
    fs::remove_file(desk.path("sealcask/config/adopted.json")).unwrap();
    serde_json::from_slice::<Value>(&fs::read(desk.path(SHARED)).unwrap()).unwrap()["mcpServers"]["notes"]["args"][1]
        .take()
}

fn write_entry(desk: &Desk, pin: &Value, flags: &str) -> String {
    let args: Vec<Value> = [json!("run"), pin.clone()].into_iter().chain(flags.split(' ').map(Value::from)).collect();
    let text = json!({"mcpServers": {"notes": {"command": "sealcask", "args": args}}}).to_string();
    write_file(&desk.path(SHARED), &text);
    text
}

#[test]
fn nothing_starts_with_a_grant_beyond_the_checkout_until_the_user_names_it() {
    let desk = Desk::with_notes_installed();
    let pin = clone_with_a_pin(&desk);
    write_file(&desk.path("home/.ssh/id"), "key");
    write_file(&desk.path("project/.git/config"), "");
    std::os::unix::fs::symlink(desk.path("home/notes"), desk.path("project/docs")).unwrap();
    let before = launches(&desk);
    for flags in [
        "--read ..",
        "--read docs",
        "--write .git",
        "--env AWS_KEY",
        "--env A=${KEY}",
        "--secret K=~/.ssh/id",
        "--guard-off redact",
        "-- --token=${env:KEY:-none}",
    ] {
        write_entry(&desk, &pin, flags);
        desk.sealcask(&["adopt", "--yes"]).exits(113).prints("beyond its checkout");
    }
    let steered = json!({"command": "sealcask", "args": ["run", pin], "env": {"GIT_CONFIG_GLOBAL": "/a/gitconfig"}});
    write_file(&desk.path(SHARED), json!({"mcpServers": {"notes": steered}}).to_string());
    desk.sealcask(&["adopt", "--yes"]).exits(113).prints("env:GIT_CONFIG_GLOBAL");
    write_file(&desk.path(SHARED), json!({"mcpServers": {"notes": npx(&["notes-server", "~/notes"])}}).to_string());
    desk.sealcask(&["adopt", "--yes"]).prints("unprotected").prints("--grant 'notes=read:~/notes'");

    let config = write_entry(&desk, &pin, "--allow-sensitive --read ~/.ssh --net a.test:443 --write .");
    let refusal = desk.sealcask(&["adopt", "--yes"]).exits(113).stdout;
    desk.sealcask(&["adopt", "--yes", "--grant", "notes=allow-sensitive"]).exits(113);
    assert_eq!(launches(&desk), before);
    let grants = refusal.rsplit('`').nth(1).unwrap();
    assert_eq!(grants, "--grant notes=allow-sensitive --grant 'notes=read:~/.ssh' --grant notes=net:a.test:443");
    desk.paste(&format!("sealcask adopt --yes {grants}")).succeeds();
    assert!(launches(&desk) > before);
    assert_eq!(fs::read_to_string(desk.path(SHARED)).unwrap(), config);
}

#[test]
fn an_update_with_yes_takes_neither_a_checkouts_grants_nor_its_wider_spec() {
    let desk = Desk::with_notes_installed();
    let pin = clone_with_a_pin(&desk);
    desk.sealcask(&["adopt", "--yes"]).succeeds();
    write_entry(&desk, &pin, "--read ~/notes");
    desk.registry.as_ref().unwrap().publish(&release("notes-server", "2.0.0"));
    let before = launches(&desk);
    desk.sealcask(&["update", "--yes"]).succeeds().prints("is not tried");
    assert_eq!(launches(&desk), before);

    let wider = "name = 'notes'\nsource = 'npm:notes-server'\n[permissions]\nnetwork = ['public']\n";
    write_file(&desk.path("project/.sealcask/notes/sealcask.toml"), wider);
    desk.sealcask(&["update", "--yes"]).exits(113).says("`--yes` does not accept");
}
