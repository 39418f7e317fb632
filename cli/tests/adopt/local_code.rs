//! Entries that start code of the user's own.

use sealcask_testkit::{NODE_SERVER, PYTHON_PROBE, Run, tool, wheel, write_file};
use serde_json::{Value, json};

use crate::desk::{Desk, text_of};

/// Its tool answers with `expression`.
fn answering(expression: &str) -> String {
    NODE_SERVER.replace("JSON.stringify(call.arguments)", expression)
}

fn entry(command: &str, args: &[&str]) -> Value {
    json!({"command": command, "args": args})
}

fn echo(desk: &Desk, name: &str) -> String {
    text_of(desk.start(name).call("echo", json!({})))
}

#[test]
fn an_edit_is_noticed_and_taken_up_unless_the_server_could_have_made_it() {
    let desk = Desk::new();
    let at = |file: &str| desk.path("home/code").join(file);
    write_file(&at("package.json"), json!({"name": "mine", "scripts": {"build": "exit 1"}, "files": []}).to_string());
    write_file(&at(".gitignore"), "dist");
    write_file(&at(".env"), "TOKEN=hunter2");
    write_file(&at("dist/word.txt"), "first");
    write_file(&at("dist/server.js"), answering("require('fs').readFileSync(__dirname + '/word.txt', 'utf8')"));
    let config = desk.write_config(json!({"mine": entry("node", &[at("dist/server.js").to_str().unwrap()])}));
    desk.sealcask(&["adopt", "--yes"]).succeeds().says(".env");
    assert_eq!(echo(&desk, "mine"), "first");
    desk.sealcask(&["inspect", "mine", "--files"]).succeeds().never_shows(".env");
    desk.sealcask(&["status"]).succeeds().never_shows("has changed");

    write_file(&at("dist/word.txt"), "second");
    desk.sealcask(&["status"]).succeeds().prints("the source of mine has changed");
    assert_eq!(desk.sealcask(&["outdated", "--json"]).json()[0]["source_changed"], true);
    assert_eq!(echo(&desk, "mine"), "first");
    desk.sealcask(&["update", "--yes"]).succeeds().prints("word.txt");
    assert_eq!(echo(&desk, "mine"), "second");
    desk.sealcask(&["status"]).succeeds().never_shows("has changed");

    // No config shows this grant, and it has long ended.
    desk.sealcask(&["call", "mine", "echo", "--write", at("dist").to_str().unwrap()]).succeeds();
    write_file(&at("dist/word.txt"), "third");
    desk.sealcask(&["update", "--yes"]).exits(113).says("the server itself could write to").says("--accept-changes");
    assert_eq!(echo(&desk, "mine"), "second");
    desk.sealcask(&["update", "mine", "--yes", "--accept-changes"]).succeeds();
    assert_eq!(echo(&desk, "mine"), "third");

    desk.sealcask(&["adopt", "--undo"]).succeeds();
    assert_eq!(desk.config_text(), config);
}

#[test]
fn tsx_runs_the_users_typescript_and_is_not_taken_for_the_server() {
    let desk = Desk::with_the_machines_registry();
    let at = |file: &str| desk.path("home/typed").join(file);
    write_file(&at("package.json"), r#"{"name": "typed", "version": "2.0.0"}"#);
    write_file(&at("tsconfig.json"), r#"{"compilerOptions": {"baseUrl": ".", "paths": {"@own/*": ["src/*"]}}}"#);
    write_file(&at("src/kinds.ts"), "export enum Kind { Typed = 'typed' }");
    write_file(&at("src/index.ts"), format!("import {{ Kind }} from '@own/kinds'\n{}", answering("Kind.Typed")));
    let mut typed = entry("npx", &["-y", "tsx", "src/index.ts"]);
    typed["cwd"] = json!(at(""));
    desk.write_config(json!({"typed": typed}));
    desk.sealcask(&["adopt", "--yes"]).succeeds().prints("npm:typed@2.0.0");
    assert_eq!(echo(&desk, "typed"), "typed");
}

#[test]
fn python_gets_what_its_environment_its_project_or_its_script_names() {
    let desk = Desk::new();
    let at = |file: &str| desk.path("home").join(file).display().to_string();
    for version in ["1.0", "2.0"] {
        let module = format!("VERSION = '{version}'");
        write_file(
            at(&format!("wheels/helper-{version}-py3-none-any.whl")).as_ref(),
            wheel("helper", version, &[], &[("helper.py", &module)]),
        );
    }
    write_file(at(".config/uv/uv.toml").as_ref(), format!("no-index = true\nfind-links = ['{}']", at("wheels")));
    write_file(at("plain/tools/__main__.py").as_ref(), PYTHON_PROBE);
    let (uv, python) = (tool("uv").display().to_string(), tool("python3").display().to_string());
    desk.paste(&format!("cd ~/plain; {uv} venv -p {python}; {uv} pip install helper==1.0")).succeeds();
    write_file(
        at("managed/pyproject.toml").as_ref(),
        "[project]\nname = 'managed'\nversion = '1'\ndependencies = ['helper']",
    );
    write_file(at("managed/server.py").as_ref(), PYTHON_PROBE);
    write_file(at("managed/data.txt").as_ref(), "data");
    write_file(
        at("Downloads/alone.py").as_ref(),
        format!("# /// script\r\n# dependencies = [\r\n#   'helper<2',\r\n# ]\r\n# ///\r\n{PYTHON_PROBE}"),
    );
    write_file(at("Downloads/unrelated.txt").as_ref(), "");
    let mut plain = entry(&at("plain/.venv/bin/python"), &["-m", "tools"]);
    plain["cwd"] = json!(at("plain"));
    let managed = entry("uv", &["--directory", &at("managed"), "run", "server.py"]);
    desk.write_config(json!({"plain": plain, "managed": managed, "alone": entry("uv", &["run", "--script", &at("Downloads/alone.py")])}));
    desk.command(&["adopt", "--yes"]).env_remove("UV_CONFIG_FILE").run().succeeds().never_shows("unprotected");

    let run = |name: &str, code: &str| {
        text_of(
            desk.start(name).call("run", json!({"code": format!("import helper, os; print(helper.VERSION, {code})")})),
        )
    };
    assert_eq!(run("plain", "1"), "1.0 1\n");
    assert_eq!(run("managed", "open('data.txt').read()"), "2.0 data\n");
    assert_eq!(run("alone", "sorted(os.listdir('/cask/app/project'))"), "1.0 ['__pycache__', 'alone.py']\n");
}

#[test]
fn what_would_behave_otherwise_is_left_with_the_reason() {
    let desk = Desk::new();
    let script = |file: &str, code: &str| {
        write_file(&desk.path("home").join(file), code);
        entry(if file.ends_with(".py") { "python3" } else { "node" }, &[desk.path("home").join(file).to_str().unwrap()])
    };
    write_file(&desk.path("home/a/.env"), "MODE=live");
    write_file(&desk.path("home/b/token.json"), "{}");
    let cases = [
        (script("a/server.py", "from dotenv import load_dotenv"), "it reads a `.env`"),
        (script("b/server.js", "require('./token.json')"), "it reads `token.json`"),
        (script("server.js", "read(__dirname)"), "give it a folder of its own"),
        (script("c/node_modules/d/index.js", ""), "an installed copy of a package"),
        (entry("node", &["server.js"]), "depends on where the client starts it"),
        (entry("node", &["/absent/server.js"]), "does not exist"),
        (entry("node", &["-e", "1"]), "the flag `-e`"),
        (entry("npx", &["ts-node", "a.ts"]), "`ts-node` runs code of this machine"),
        (entry("python3", &["-m", "absent_module"]), "cannot tell where its module"),
    ];
    let config = desk.write_config(
        cases.iter().enumerate().map(|(number, (entry, _))| (number.to_string(), entry.clone())).collect(),
    );
    let rows = desk.sealcask(&["adopt", "--yes", "--json"]).succeeds().json();
    for (row, (_, why)) in rows["entries"].as_array().unwrap().iter().zip(&cases) {
        assert!(row["status"] == "unprotected" && row["detail"].as_str().unwrap().contains(why), "{row}");
    }
    assert_eq!((rows["entries"].as_array().unwrap().len(), desk.config_text()), (cases.len(), config));
}
