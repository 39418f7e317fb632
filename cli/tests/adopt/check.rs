//! The gate. It needs no bundle, store or network.

use sealcask_testkit::{Outcome, Run, User, offline};
use serde_json::{Value, json};

use crate::SEALCASK;

const DIGEST: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";

fn sealed(more: &[&str]) -> Value {
    let pin = format!("a@{DIGEST}");
    let args = [&["run", pin.as_str()], more].concat();
    json!({"command": "sealcask", "args": args})
}

fn with(mut entry: Value, key: &str, value: Value) -> Value {
    entry[key] = value;
    entry
}

fn check(user: &User, entry: &Value, flags: &[&str]) -> Outcome {
    user.write(".mcp.json", json!({"mcpServers": {"a": entry}}).to_string());
    user.sealcask(&[&["check", ".mcp.json", "--json"], flags].concat())
}

#[track_caller]
fn fails_by(rule: &str, outcome: Outcome) {
    let report = outcome.exits(113).never_shows("hunter2").json();
    let rules: Vec<&Value> = report["findings"].as_array().unwrap().iter().map(|finding| &finding["rule"]).collect();
    assert_eq!(rules, [rule], "{report}");
}

#[test]
fn pinned_and_remote_entries_pass_offline_and_nothing_is_written() {
    let user = User::new(SEALCASK);
    let elsewhere = tempfile::Builder::new().prefix("my tools").tempdir().unwrap();
    std::fs::write(elsewhere.path().join("sealcask"), "").unwrap();
    let servers = json!({
        "plain": sealed(&["--read", "${workspaceFolder}", "--secret-env", "TOKEN"]),
        "absolute": with(sealed(&[]), "command", json!(elsewhere.path().join("sealcask"))),
        "the server's own flags": sealed(&["--", "--allow-sensitive", "--guard-off", "pins"]),
        "no .env in CI": with(sealed(&[]), "envFile", json!("${workspaceFolder}/.env")),
        "web": {"url": "https://mcp.example.com/"},
    });
    user.write(".mcp.json", json!({"mcpServers": servers}).to_string());
    user.configure(&mut offline(SEALCASK)).args(["check", ".mcp.json"]).run().succeeds().prints("entries checked: 5");
    assert!(!user.sealcask_home().exists());
}

#[test]
fn a_look_alike_does_not_pass() {
    let user = User::new(SEALCASK);
    let pin = format!("a@{DIGEST}");
    user.write("bad.env", "TOKEN=hunter2\nexport LD_PRELOAD=/x.so\n");
    for (rule, entry) in [
        ("unsealed", json!({"command": "npx", "args": ["-y", "a@1.0.0", "--token", "hunter2"]})),
        ("unsealed", json!({"command": "npx", "args": ["sealcask", "run", pin]})),
        ("unsealed", json!({"command": "sh", "args": ["-c", format!("sealcask run {pin}")]})),
        ("unsealed", json!({"command": "env", "args": ["SEALCASK_HOME=/x", "sealcask", "run", pin]})),
        ("unsealed", json!({"url": "https://mcp.example.com/", "command": "node"})),
        ("unsealed", with(sealed(&[]), "command", json!("./sealcask"))),
        ("unsealed", with(sealed(&[]), "command", json!("${workspaceFolder}/sealcask"))),
        ("unsealed", with(sealed(&[]), "command", json!("/opt/not-sealcask"))),
        ("unsealed", with(sealed(&[]), "command", json!("/usr/bin/npx a x/sealcask"))),
        ("unsealed", with(sealed(&[]), "command", json!(user.path("tools/sealcask")))),
        ("unsealed", json!({"url": "https://mcp.example.com/", "headersHelper": "npx -y a"})),
        ("unpinned", json!({"command": "sealcask", "args": ["run", "a", "--", pin]})),
        ("unpinned", json!({"command": "sealcask", "args": ["run", "--read", pin, "a"]})),
        ("unpinned", json!({"command": "sealcask", "args": ["run", format!("./{pin}")]})),
        ("unpinned", json!({"command": "sealcask", "args": ["add", "npm:a"]})),
        ("unpinned", sealed(&["${MORE_FLAGS}"])),
        ("unpinned", sealed(&["--frobnicate=hunter2"])),
        ("environment", with(sealed(&[]), "env", json!({"SEALCASK_HOME": "hunter2"}))),
        ("environment", with(sealed(&[]), "env", json!({"LD_AUDIT": "x"}))),
        ("environment", with(sealed(&[]), "env", json!({"XDG_CONFIG_HOME": "/x"}))),
        ("environment", with(sealed(&[]), "env", json!({"PATH": "."}))),
        ("environment", with(sealed(&[]), "env_vars", json!(["SEALCASK_HOME"]))),
        ("environment", with(sealed(&[]), "envFile", json!("bad.env"))),
        ("environment", sealed(&["--env=LD_PRELOAD=/x.so"])),
        ("unreadable", with(sealed(&[]), "envFile", json!("${input:file}"))),
        ("sensitive", sealed(&["--allow-sensitive"])),
        ("guard-off", sealed(&["--guard-off=pins"])),
    ] {
        println!("{entry}");
        fails_by(rule, check(&user, &entry, &[]));
    }
    for settings in [json!({"mcp": {"serverCommand": "npx -y a"}}), json!({"mcpServerCommand": "npx -y a"})] {
        user.write("settings.json", settings.to_string());
        fails_by("unsealed", user.sealcask(&["check", "settings.json", "--json"]));
    }
}

#[test]
fn every_table_and_every_repeat_is_reported_with_its_line() {
    let user = User::new(SEALCASK);
    let good = sealed(&[]);
    let text = format!(
        "{{\"mcpServers\": {{\"a\": {good}}},\n\"servers\": {{\"b\": {{\"command\": \"uvx\", \"args\": [\"b\"]}}}},\n\
         \"projects\": {{\"/p\": {{\"mcpServers\": {{\n\"c\": {{\"command\": \"npx\"}},\n\"c\": {good}}}}}}}}}"
    );
    user.write("é x.json", text);
    user.write("config.toml", "[mcp_servers]\n\nd = { command = 'npx', args = ['d'] }\n");
    let files = ["check", "é x.json", "config.toml"];
    let text =
        user.sealcask(&files).exits(113).prints("é x.json:2: `b`").prints("x.json:4: `c`").prints("x.json:5: `c`");
    text.prints("config.toml:3: `d`").never_shows("`a`");

    let sarif = user.sealcask(&[&files[..], &["--format", "sarif"]].concat()).exits(113).json();
    let run = &sarif["runs"][0];
    assert_eq!((&sarif["version"], run["results"].as_array().unwrap().len()), (&json!("2.1.0"), 4));
    assert_eq!(
        run["results"][0]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "%C3%A9%20x.json"}, "region": {"startLine": 2}})
    );
    let rules = run["tool"]["driver"]["rules"].as_array().unwrap();
    assert!(rules.iter().any(|rule| rule["id"] == run["results"][0]["ruleId"]));
}

#[test]
fn a_config_that_cannot_be_read_fails_the_gate() {
    let user = User::new(SEALCASK);
    user.write("broken.json", "{\n\"token\": \"hunter2\"\n\"mcpServers\": {}}");
    user.sealcask(&["check", "broken.json"]).exits(114).prints("broken.json:2:").never_shows("hunter2");
    user.sealcask(&["check", "absent.json"]).exits(1).prints("absent.json:1:");
    user.sealcask(&["check"]).exits(2);
}

#[test]
fn the_allowlist_excuses_only_what_it_names() {
    let user = User::new(SEALCASK);
    let entry = json!({"command": "node", "args": ["server.js"]});
    user.write("allow.txt", "# ours\r\na = node server.js\r\n");
    check(&user, &entry, &["--allow", "a"]).succeeds();
    check(&user, &entry, &["--allowlist", "allow.txt"]).succeeds();
    fails_by("unsealed", check(&user, &entry, &["--allow", "b"]));
    fails_by("unsealed", check(&user, &json!({"command": "npx", "args": ["x"]}), &["--allowlist", "allow.txt"]));
    fails_by("environment", check(&user, &with(entry, "env", json!({"LD_PRELOAD": "x"})), &["--allow", "a"]));
    fails_by("guard-off", check(&user, &sealed(&["--guard-off", "pins"]), &["--allow", "*"]));
    let in_project = with(sealed(&["--guard-off", "pins"]), "command", json!(user.path("tools/sealcask")));
    fails_by("guard-off", check(&user, &in_project, &["--allow", "a"]));
}

#[test]
fn a_policy_bounds_grants_and_revokes_digests() {
    let user = User::new(SEALCASK);
    let work = user.path("").display().to_string();
    user.write("p.toml", format!("version = 1\n[ceiling]\nnetwork = ['*.a.test:443']\nwrite = ['{work}']\n"));
    user.write("r.toml", format!("version = 1\n[revoked]\ndigests = ['{DIGEST}']\n"));
    let policy = ["--policy", "p.toml"];
    let within = ["--net", "x.a.test:443", "--write", "${workspaceFolder}/out", "--read", "${input:folder}"];
    check(&user, &sealed(&within), &policy).succeeds();
    for beyond in [["--net", "public"], ["--write", "~/x"], ["--write", "out/../.."], ["--write", "${input:folder}"]] {
        fails_by("ceiling", check(&user, &sealed(&beyond), &policy));
    }
    fails_by("ceiling", check(&user, &with(sealed(&["--write", "."]), "cwd", json!("${input:folder}")), &policy));
    fails_by("revoked", check(&user, &sealed(&[]), &["--policy", "r.toml"]));
}

#[test]
fn a_gateway_passes_only_if_each_of_its_servers_would() {
    let user = User::new(SEALCASK);
    let entry = json!({"command": "sealcask", "args": ["gateway", "${workspaceFolder}/gateway.toml"]});
    fails_by("unreadable", check(&user, &entry, &[]));
    let pinned = format!("[servers.a]\nbundle = 'a@{DIGEST}'\n");
    user.write("gateway.toml", &pinned);
    check(&user, &entry, &[]).succeeds();
    for (rule, more) in
        [("unpinned", "[servers.b]"), ("guard-off", "guard_off = ['pins']"), ("sensitive", "allow_sensitive = true")]
    {
        user.write("gateway.toml", format!("{pinned}{more}"));
        fails_by(rule, check(&user, &entry, &[]));
    }
}
