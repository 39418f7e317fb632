//! The real server-filesystem.

use std::fs;

use sealcask_testkit::{Era, FILESYSTEM_SERVER, Sdk, sealed_filesystem};
use serde_json::json;

use crate::support::{BINARY, app_files, assert_same, image_of, lock_in, tree_of_npm_ci, user};

#[test]
fn an_added_server_serves_the_official_client_from_a_jail() {
    let user = user();
    let added = user.sealcask(&["add", FILESYSTEM_SERVER, "--name", "files"]).succeeds().says("14 tool(s)");
    let entry = &added.says("not on your PATH").json()["mcpServers"]["files"];
    assert_eq!(entry["command"], BINARY);
    assert_eq!(lock_in(&user.sealcask_home().join("config/specs/files")).server.version, "2026.8.31");

    let (note, notes) = (user.write("notes/a.txt", "hello"), user.path("notes").display().to_string());
    let mut args: Vec<&str> = entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect();
    args.extend(["--read", &notes, "--", &notes]);
    let calls =
        [("read_text_file", json!({"path": note})), ("write_file", json!({"path": note, "content": "changed"}))];
    let session = Sdk::TypeScript.session(&user, Era::Initialize, &args, &calls);
    assert_eq!(session["tools"].as_array().unwrap().len(), 14);
    assert_eq!(session["results"][0]["content"][0]["text"], "hello");
    assert!(session["results"][1].to_string().contains("EROFS"), "{session}");
    assert_eq!(fs::read_to_string(note).unwrap(), "hello");
}

#[test]
fn the_app_is_npms_tree_less_types_and_source_maps() {
    let user = user();
    let (name, version) = FILESYSTEM_SERVER.strip_prefix("npm:").unwrap().rsplit_once('@').unwrap();
    user.write("package.json", json!({"dependencies": {name: version}}).to_string());
    let mut npms = tree_of_npm_ci(&user.path(""), "2026-12-01");
    let is_pruned =
        |path: &str| [".d.ts", ".d.mts", ".d.cts", "js.map", "ts.map"].iter().any(|end| path.ends_with(end));
    npms.retain(|path, _| path.contains(name) || !is_pruned(path));
    assert_same(&app_files(image_of(&sealed_filesystem(BINARY).join("files.cask")).manifest()), &npms);
}

#[test]
fn the_root_is_small_and_holds_only_node_and_env() {
    let image = image_of(&sealed_filesystem(BINARY).join("files.cask"));
    let files = image.manifest().files.iter().map(|entry| entry.path.as_str());
    let programs: Vec<&str> = files.filter(|path| !path.starts_with("/cask/app/") && path.contains("bin/")).collect();
    assert_eq!(programs, ["/cask/runtime/bin/node", "/usr/bin/env"]);
    assert!(image.manifest().entry("/cask/runtime/lib/node_modules").is_none());
    assert!(image.manifest().unpacked_bytes() < 130 << 20);
}
