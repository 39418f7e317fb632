//! What an entry relies on without saying so.

use std::os::unix::net::UnixListener;

use sealcask_testkit::{NpmPackage, Run, write_file};
use serde_json::{Value, json};

use crate::desk::{CONFIG, Desk, npx, text_of};

fn with_env(args: &[&str], env: Value) -> Value {
    let mut entry = npx(&[&["notes-server"], args].concat());
    entry["env"] = env;
    entry
}

fn flags(desk: &Desk, entry: &str) -> String {
    Vec::from_iter(desk.entry(entry)["args"].as_array().unwrap()[2..].iter().map(|it| it.as_str().unwrap())).join(" ")
}

#[test]
fn the_registry_that_npm_would_use_anyway_is_no_obstacle() {
    let desk = Desk::with_notes_installed();
    let npmrc = desk.registry.as_ref().unwrap().npmrc();
    let address = npmrc.lines().find_map(|line| line.strip_prefix("registry=")).unwrap();
    let [usual, other] = [address, "https://a.test/"].map(|it| npx(&["--registry", it, "notes-server"]));
    desk.write_config(json!({"notes": usual, "other": other}));
    desk.sealcask(&["adopt", "--yes"]).succeeds().prints("is not the one that npm would use");
    assert_eq!((&desk.entry("notes")["args"][0], desk.entry("other")), (&json!("run"), other));
}

#[test]
fn a_placeholder_is_tried_as_the_client_would_give_it_and_stays() {
    let desk = Desk::with_notes_installed();
    desk.write_config(json!({"notes": with_env(&["--api-key", "${env:TOKEN}"], json!({"NOTES_EXTRA": "1"}))}));
    desk.command(&["adopt", "--yes"]).env("TOKEN", "hunter2-first").run().succeeds().never_shows("hunter2");
    assert!(desk.config_text().contains("${env:TOKEN}") && desk.files_holding("hunter2").is_empty());
    write_file(&desk.path(CONFIG), desk.config_text().replace("${env:TOKEN}", "hunter2-second"));
    assert_eq!(text_of(desk.start("notes").call("extra", json!({}))), "extra");
}

#[test]
fn a_profile_or_a_line_of_pgpass_becomes_a_login_and_the_gate_passes() {
    let desk = Desk::with_notes_installed();
    write_file(&desk.path("home/.aws/config"), "[profile work]\nregion = north\n[default]\nregion = south\n");
    write_file(&desk.path("home/.pgpass"), "db.test:*:*:me:hunter2\n");
    desk.write_config(json!({"notes": with_env(&["postgres://me@db.test/x"], json!({"AWS_PROFILE": "work"}))}));
    desk.sealcask(&["adopt", "--yes"]).succeeds().never_shows("hunter2");
    assert!(
        flags(&desk, "notes").contains("--login aws:work --login pgpass:db.test:5432:x:me"),
        "{}",
        desk.config_text()
    );
    assert_eq!(
        text_of(desk.start("notes").call("read", json!({"path": "~/.aws/config"}))),
        "[profile work]\nregion = north\n"
    );
    desk.sealcask(&["check", desk.path(CONFIG).to_str().unwrap()]).succeeds();
}

#[test]
fn a_socket_a_database_and_a_model_cache_are_granted_as_they_are_used() {
    let desk = Desk::with_notes_installed();
    for file in ["db/a.sqlite", "models/token", "models/hub/weights", "sockets/other", "data/kept"] {
        write_file(&desk.path("home").join(file), "content");
    }
    let _listener = UnixListener::bind(desk.path("home/sockets/.s.PGSQL.5432")).unwrap();
    let at = |relative: &str| desk.path("home").join(relative).display().to_string();
    let env = json!({"PGHOST": at("sockets"), "HF_HOME": at("models"), "XDG_DATA_HOME": at("data")});
    desk.write_config(json!({"notes": with_env(&[&at("db/a.sqlite")], env)}));
    desk.sealcask(&["adopt", "--yes"]).succeeds();
    assert!(
        flags(&desk, "notes").contains(&format!("--read {}", at("sockets/.s.PGSQL.5432"))),
        "{}",
        desk.config_text()
    );
    let mut session = desk.start("notes");
    let mut read = |file| text_of(session.call("read", json!({"path": at(file)})));
    assert_eq!(["models/hub/weights", "models/token", "sockets/other"].map(&mut read), ["content", "ENOENT", "ENOENT"]);
    assert_eq!(text_of(session.call("write", json!({"path": at("db/a.sqlite-wal")}))), "done");
    assert!(text_of(session.call("about", json!({}))).contains(&format!(r#""XDG_DATA_HOME":"{}""#, at("data"))));
    desk.sealcask(&["check", desk.path(CONFIG).to_str().unwrap()]).succeeds();
}

#[test]
fn a_definition_may_hold_the_clock_or_a_set_and_any_other_change_leaves_the_entry() {
    let desk = Desk::new();
    let steady = "globalThis.described = `Since ${new Date().toISOString()}: ${[...'abcdefgh'].sort(() => Math.random() - 0.5)}`";
    for (name, prelude) in [("steady", steady), ("restless", "globalThis.described = `Run ${Math.random()}`")] {
        desk.registry.as_ref().unwrap().publish(&NpmPackage::server(name, "1.0.0", json!({}), prelude));
    }
    desk.write_config(json!({"steady": npx(&["steady"]), "restless": npx(&["restless"])}));
    desk.sealcask(&["adopt", "--yes"]).prints("each start changes its tool");
    assert_eq!(desk.entry("restless"), npx(&["restless"]));
    assert_eq!((desk.start("steady").tool_names().len(), &*flags(&desk, "steady")), (1, "--ask"));
}

#[test]
fn a_server_that_does_not_start_is_left_with_the_grant_that_it_lacks() {
    let desk = Desk::new();
    let keyed = "require('fs').readFileSync(require('os').homedir() + '/.elsewhere/key')";
    let online = "require('net').connect(443, 'api.a.test'); process.stdin.on = () => {}";
    for (name, prelude) in [("keyed", keyed), ("online", online)] {
        desk.registry.as_ref().unwrap().publish(&NpmPackage::server(name, "1.0.0", json!({}), prelude));
    }
    write_file(&desk.path("home/.elsewhere/key"), "key");
    let config = desk.write_config(json!({"keyed": npx(&["keyed"]), "online": npx(&["online"])}));
    desk.sealcask(&["adopt", "--yes"]).prints("keyed=write:~/.elsewhere").prints("online=net:api.a.test:443");
    assert_eq!(desk.config_text(), config);
    // The destination is declined, so nothing is sent there.
    let at_a_terminal = format!("printf 'y\\ny\\ny\\nn\\n' | script -qec '{} adopt' /dev/null", crate::SEALCASK);
    desk.paste(&at_a_terminal)
        .prints("looks for ~/.elsewhere. Give it")
        .prints("denied api.a.test:443. Let it connect");
    assert!(flags(&desk, "keyed").contains("--write ~/.elsewhere"));
    assert_eq!(desk.start("keyed").tool_names().len(), 1);
}

#[test]
fn an_addon_that_must_be_compiled_is_an_obstacle_unless_it_is_optional() {
    let desk = Desk::new();
    for package in [
        NpmPackage::new("addon", "1.0.0", json!({})).file("binding.gyp", "{}"),
        NpmPackage::server("needy", "1.0.0", json!({"dependencies": {"addon": "1"}}), ""),
        NpmPackage::server("modest", "1.0.0", json!({"optionalDependencies": {"addon": "1"}}), ""),
    ] {
        desk.registry.as_ref().unwrap().publish(&package);
    }
    desk.write_config(json!({"needy": npx(&["needy"]), "modest": npx(&["modest"])}));
    desk.sealcask(&["adopt", "--yes"]).succeeds().prints("`addon` has to be compiled");
    assert_eq!((desk.entry("needy"), &desk.entry("modest")["args"][0]), (npx(&["needy"]), &json!("run")));
}

#[test]
fn a_server_that_starts_only_in_a_project_gets_it() {
    let desk = Desk::new();
    let prelude = "require('fs').readFileSync('tool.config')";
    desk.registry.as_ref().unwrap().publish(&NpmPackage::server("tool", "1.0.0", json!({}), prelude));
    write_file(&desk.path("project/tool.config"), "");
    desk.write_config(json!({"tool": npx(&["tool"])}));
    desk.sealcask(&["adopt", "--yes"]).succeeds();
    assert_eq!(flags(&desk, "tool"), "--ask --lazy --project read");
}
