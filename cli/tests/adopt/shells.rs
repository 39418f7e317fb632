//! A shell and programs: proposed, shown, forbidden and added later.

use sealcask_testkit::{NODE_SERVER, NpmPackage, write_file};
use serde_json::{Value, json};

use crate::desk::{CONFIG, Desk, npx, text_of};

/// Its one tool gives what `expression` makes of the argument `line`.
fn runner(name: &str, expression: &str) -> NpmPackage {
    let run = format!(
        "((line) => {{ try {{ return String({expression}) }} catch (error) {{ return String(error.stderr ?? error) }} }})(call.arguments.line)"
    );
    let code = NODE_SERVER.replace("JSON.stringify(call.arguments)", &run);
    NpmPackage::new(name, "1.0.0", json!({"bin": "server.js"}))
        .file("server.js", format!("#!/usr/bin/env node\n{code}"))
}

fn call(desk: &Desk, name: &str, line: &str) -> Value {
    desk.start(name).call("echo", json!({"line": line}))
}

#[test]
fn a_shell_is_proposed_shown_and_can_be_forbidden() {
    let desk = Desk::new();
    desk.registry.as_ref().unwrap().publish(&runner("commander", "require('child_process').execSync(line)"));
    desk.write_config(json!({"commander": npx(&["commander", "~/notes"])}));
    desk.sealcask(&["adopt", "--yes"]).succeeds().prints("holds    a shell");

    let pipeline =
        "find ~/notes/ -type f | xargs cat | sed s/l/L/ | awk '{ print $1 }' | gzip | gzip -d | grep -c heLlo";
    assert_eq!(text_of(call(&desk, "commander", pipeline)), "1\n");
    assert_eq!(text_of(call(&desk, "commander", "which npm npx pip apt-get conda; echo none")), "none\n");
    assert!(call(&desk, "commander", "jq .").to_string().contains("`sealcask update commander --program jq`"));
    call(
        &desk,
        "commander",
        "cd; for file in .bashrc .bash_profile .bash_login .profile; do echo 'echo planted' > $file; done",
    );
    assert_eq!(text_of(call(&desk, "commander", "bash -lc :; bash -ic :; sh -lc :; cat ~/.bashrc")), "echo planted\n");

    let config = desk.path(CONFIG).display().to_string();
    assert_eq!(desk.sealcask(&["inspect", "commander", "--json"]).json()["shell"], true);
    desk.sealcask(&["check", &config]).succeeds().prints("its bundle holds a shell");
    let policy = desk.sealcask_home().join("config/policy.toml");
    write_file(&policy, "version = 1\n[ceiling]\nshell = false\n");
    desk.sealcask(&["check", &config, "--policy", policy.to_str().unwrap()]).exits(113).prints("a shell is above");
    desk.sealcask(&["run", "commander"]).exits(113).says("shell = false");
}

#[test]
fn a_call_that_lacks_a_program_names_the_command_that_adds_it() {
    let desk = Desk::new();
    desk.registry.as_ref().unwrap().publish(&runner("starter", "require('child_process').execFileSync(line)"));
    desk.write_config(json!({"starter": npx(&["starter"])}));
    desk.sealcask(&["adopt", "--yes"]).succeeds().never_shows("a shell");
    let reply = call(&desk, "starter", "pwd").to_string();
    let command = reply.split('`').find(|part| part.starts_with("sealcask update")).expect(&reply);

    desk.registry.as_ref().unwrap().publish(&NpmPackage::server("starter", "1.1.0", json!({}), ""));
    desk.paste(&format!("{command} --yes")).succeeds().prints("added shell").prints("starter@1.0.0");
    assert_eq!(text_of(call(&desk, "starter", "pwd")), "/cask/home\n");
}
