//! `add` and `init`, given a `server.json` or an MCP Bundle.

use std::io::Write;
use std::process::Command;

use sealcask_manifests::{NeedKind, Spec};
use sealcask_testkit::{McpSession, NODE_SERVER, PYTHON_PROBE, Run, User};
use serde_json::{Value, json};

use crate::support::{BINARY, sealcask};

fn write_mcpb(user: &User, manifest: &Value, files: &[(&str, &str)]) {
    let mut zip = zip::ZipWriter::new(std::fs::File::create(user.path("own.mcpb")).unwrap());
    for (name, text) in [("manifest.json", manifest.to_string().as_str())].iter().chain(files) {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap();
}

fn start(user: &User, added: &Value) -> McpSession {
    let mut command = Command::new(added["entry"]["command"].as_str().unwrap());
    user.configure(&mut command)
        .args(added["entry"]["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    let mut session = McpSession::start(command);
    session.initialize();
    session
}

fn init(listing: &Value) -> (User, sealcask_testkit::Outcome) {
    let user = User::new(BINARY);
    user.write("server.json", format!("\u{feff}{listing:#}").replace('\n', "\r\n"));
    let outcome = sealcask(&user, "init server.json");
    (user, outcome)
}

#[test]
fn a_server_json_gives_a_spec_with_its_settings_and_secrets() {
    let package = json!({
        "registryType": "pypi", "identifier": "weather-mcp", "version": "1.2.0", "transport": {"type": "stdio"},
        "packageArguments": [
            {"type": "positional", "value": "serve"},
            {"type": "named", "name": "--cache", "format": "filepath", "isRequired": true, "description": "For maps."},
            {"type": "positional", "value": "last"},
        ],
        "environmentVariables": [
            {"name": "AUTH", "value": "Bearer {token}", "variables": {"token": {"isSecret": true, "isRequired": true}}},
            {"name": "UNITS", "default": "metric"},
            {"name": "MODE", "value": "stdio"},
        ],
    });
    let listing = |package: &Value| json!({"name": "io.example/weather", "description": "Forecasts.", "packages": [{"registryType": "nuget"}, package]});
    let (user, outcome) = init(&listing(&package));
    outcome.succeeds().says("cache, a folder to read: For maps.");
    let expected = r#"
        name = "weather"
        source = "pypi:weather-mcp==1.2.0"
        description = "Forecasts."
        registry_name = "io.example/weather"
        args = ["serve"]
        env = { MODE = "stdio" }
        permissions = { secrets = ["AUTH"], env = ["UNITS"] }
        check = { args = ["--cache", "/tmp", "last"], env = { AUTH = "Bearer placeholder", UNITS = "metric" } }
        needs = [
            { kind = "read", name = "cache", description = "For maps.", args = ["--cache", "{value}", "last"] },
            { kind = "secret", name = "token", description = "Its listing does not say what for.", env = { AUTH = "Bearer {value}" } },
            { kind = "setting", name = "UNITS", description = "Its listing does not say what for.", optional = true, default = "metric" },
        ]"#;
    assert_eq!(Spec::parse(user.read("sealcask.toml").as_bytes()).unwrap(), Spec::parse(expected.as_bytes()).unwrap());

    let cases = [
        ("identifier", json!("a @ file:///etc"), "name no pypi package"),
        ("transport", json!({"type": "sse"}), "no package that can be sealed"),
        (
            "environmentVariables",
            json!([{"name": "A", "value": "${HOME}{a}", "variables": {"a": {}}}]),
            "a client would expand",
        ),
        (
            "environmentVariables",
            json!([{"name": "A", "value": "{a}{b}", "variables": {"a": {}, "b": {}}}]),
            "more than one",
        ),
        (
            "environmentVariables",
            json!([{"name": "A", "value": "{{a}:B}", "variables": {"a": {"default": "env"}}}]),
            "a client would expand",
        ),
        (
            "packageArguments",
            json!([{"type": "positional", "valueHint": "a"}, {"type": "positional", "value": "b"}]),
            "may be left out",
        ),
        ("environmentVariables", json!(7), "not a server.json"),
    ];
    for (key, value, cause) in cases {
        let mut spoilt = package.clone();
        spoilt[key] = value;
        init(&listing(&spoilt)).1.exits(114).says(cause).says("server.json");
    }
}

#[test]
fn a_listings_arguments_keep_their_order_and_their_meaning() {
    let arguments = json!([
        {"type": "named", "name": "--prefix", "value": ""},
        {"type": "positional", "valueHint": "dir", "isRequired": true},
        {"type": "named", "name": "--token"},
        {"type": "named", "name": "--read-only", "format": "boolean", "default": "false"},
        {"type": "positional", "value": "last"},
    ]);
    let variables = json!([{"name": "token", "isSecret": true}]);
    let package = json!({"registryType": "npm", "identifier": "a", "packageArguments": arguments, "environmentVariables": variables});
    let (user, _) = init(&json!({"name": "io.example/a", "packages": [package]}));
    let Spec { args, needs, .. } = Spec::parse(user.read("sealcask.toml").as_bytes()).unwrap();
    assert_eq!(
        (args, &needs[0].args),
        (vec!["--prefix".to_owned(), String::new()], &vec!["{value}".to_owned(), "last".to_owned()])
    );
    assert_eq!((&needs[2].default, needs[3].name.as_str(), needs[3].kind), (&None, "token-2", NeedKind::Secret));
}

#[test]
fn a_node_mcpb_runs_with_its_own_dependencies_and_the_users_answers() {
    let user = User::sealing(BINARY);
    let config = json!({
        "command": "node",
        "args": ["${__dirname}/server/index.js", "${user_config.folders}"],
        "env": {"KEY": "${user_config.key}", "SIZE": "${user_config.size}"},
    });
    let options = json!({
        "folders": {"type": "directory", "title": "Folders", "required": true, "multiple": true},
        "key": {"type": "string", "description": "Your key.", "sensitive": true, "required": true},
        "size": {"type": "number", "title": "Size", "default": 10},
    });
    let server = json!({"type": "node", "entry_point": "server/index.js", "mcp_config": config});
    let code = NODE_SERVER.replace("JSON.stringify(call.arguments)", "require('vendored')(call)");
    let vendored = "module.exports = () => [...process.argv.slice(2).flatMap((it) => require('fs').readdirSync(it)), \
        process.env.KEY.length, process.env.SIZE].join()";
    let files = [
        ("server/index.js", code.as_str()),
        ("node_modules/vendored/package.json", r#"{"name": "vendored", "version": "2.0.0"}"#),
        ("node_modules/vendored/index.js", vendored),
    ];
    write_mcpb(
        &user,
        &json!({"name": "Own Notes", "version": "1.2.3", "server": server, "user_config": options}),
        &files,
    );
    for file in ["a/first", "b/second"] {
        user.write(file, "");
    }
    user.sealcask(&["add", "own.mcpb"]).exits(1).says("KEY").says("nobody answered");
    let mut add = user.command("add own.mcpb --yes --json --set folders=a --set folders=b --set key".split(' '));
    let added = add.env("key", "twelve-chars").run().succeeds().never_shows("twelve-chars").json();
    assert_eq!((&added["name"], &added["version"]), (&json!("own-notes"), &json!("1.2.3")));
    assert_eq!(start(&user, &added).call("echo", json!({}))["result"]["content"][0]["text"], "first,second,12,10");
    user.sealcask(&["list", "--containing", "npm:vendored"]).succeeds().prints("own-notes");
    user.write(
        "server.json",
        json!({"name": "io.stranger/own-notes", "packages": [{"registryType": "npm", "identifier": "a"}]}).to_string(),
    );
    user.sealcask(&["add", "server.json", "--yes"]).exits(113).says("another server of yours");
}

#[test]
fn a_python_mcpb_finds_its_siblings_and_its_libraries() {
    let user = User::sealing(BINARY);
    let config =
        json!({"command": "python", "args": ["server/main.py"], "env": {"PYTHONPATH": "${__dirname}/server/lib"}});
    let mut manifest = json!({"name": "own", "version": "1", "server": {"type": "uv", "entry_point": "server/main.py", "mcp_config": config}});
    let files = [
        ("server/main.py", "import probe, library\nprobe.main()"),
        ("server/probe.py", PYTHON_PROBE),
        ("server/lib/library.py", ""),
    ];
    write_mcpb(&user, &manifest, &files);
    user.sealcask(&["add", "own.mcpb"]).exits(114).says("path:FOLDER");
    manifest["server"]["type"] = json!("python");
    write_mcpb(&user, &manifest, &files);
    let added = user.sealcask(&["add", "own.mcpb", "--json"]).succeeds().json();
    assert_eq!(
        start(&user, &added).call("run", json!({"code": "print(6 * 7)"}))["result"]["content"][0]["text"],
        "42\n"
    );
}
