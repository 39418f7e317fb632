//! The real node and Python under the jail's rules.

use sealcask_testkit::{User, offline, sealed_python_probe, tool};
use serde_json::json;

use crate::probe::Probe;

const BINARY: &str = env!("CARGO_BIN_EXE_sealcask");

#[test]
fn node_starts_children_and_fits_its_heap_but_neither_installs_packages_nor_loads_them_from_its_home() {
    let user = User::sealing(BINARY);
    user.write("project/package.json", r#"{"name": "probe", "version": "1.0.0", "bin": "server.js"}"#);
    let server = user.write("project/server.js", concat!("#!/usr/bin/env node\n", include_str!("programs/server.js")));
    user.sealcask(&["add", "path:project", "--name", "probe"]).succeeds();

    let outside = || {
        let (node, home) = (tool("node"), user.write("unjailed/.keep", "").with_file_name(""));
        let path = format!("{}:/usr/bin:/bin", node.parent().unwrap().display());
        let mut command = offline(node);
        command.arg(&server).env_clear().env("PATH", path).env("HOME", &home).current_dir(home);
        Probe::start(command)
    };
    outside().does("install");
    outside().does("plant");
    assert_eq!(outside().does("planted"), "loaded");

    let inside = || Probe::start(user.command(["run", "probe"]));
    let mut first = inside();
    assert_eq!(first.does("child"), "from the child");
    assert_eq!(first.does("user"), "/cask/home");
    first.fails("install", "ENOENT");
    first.does("plant");
    inside().fails("planted", "MODULE_NOT_FOUND");

    let mut limited = Probe::start(user.command(["run", "probe", "--limit", "memory=400MiB"]));
    assert!(limited.does("churn").parse::<u32>().unwrap() < 400);
    limited.finish().succeeds();
}

#[test]
fn python_uses_threads_and_processes() {
    let user = User::new(BINARY);
    std::fs::copy(sealed_python_probe(BINARY).join("probe.cask"), user.path("probe.cask")).unwrap();
    user.trust_and_install(&user.path("probe.cask"));
    let code = "import asyncio, multiprocessing
with multiprocessing.Pool(2) as pool:
    print(asyncio.run(asyncio.to_thread(sum, pool.map(abs, [-20, -22]))), 'in all')";
    user.sealcask(&["call", "probe", "run", &json!({ "code": code }).to_string()]).succeeds().prints("42 in all");
}
