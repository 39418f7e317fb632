//! Each client's config, before and after.

use std::fs;

use sealcask_manifests::text::decode;
use sealcask_testkit::{Run, repository, write_file};

use crate::SEALCASK;
use crate::desk::Desk;

/// Each fixture, and where it goes: below the home, or in the project.
const FIXTURES: [(&str, &str); 8] = [
    ("claude-desktop", "home/.config/Claude/claude_desktop_config.json"),
    ("claude-code", "home/.claude.json"),
    ("codex", "home/.codex/config.toml"),
    ("gemini", "home/.gemini/settings.json"),
    ("windsurf", "home/.codeium/windsurf/mcp_config.json"),
    ("zed", "home/.config/zed/settings.json"),
    ("cursor", "project/.cursor/mcp.json"),
    ("vscode", "project/.vscode/mcp.json"),
];

fn fixture(client: &str, side: &str, place: &str) -> Vec<u8> {
    let extension = place.rsplit('.').next().unwrap();
    fs::read(repository().join(format!("testdata/clients/{client}.{side}.{extension}"))).unwrap()
}

#[test]
fn every_clients_config_is_found_converted_and_restored() {
    let desk = Desk::with_notes_installed();
    write_file(&desk.path("project/.env"), "NOTES_TOKEN=hunter2\n");
    for (client, place) in FIXTURES {
        write_file(&desk.path(place), fixture(client, "before", place));
    }
    let assert_all_are = |side: &str| {
        for (client, place) in FIXTURES {
            let expected = decode(&fixture(client, side, place)).unwrap();
            let text = expected.text.replace("@SEALCASK@", SEALCASK).replace("DIGEST@", &desk.digest_of("notes"));
            let found = fs::read(desk.path(place)).unwrap();
            assert_eq!(decode(&found).unwrap().text, text, "{client}");
            assert_eq!(found, expected.encode(&text), "{client}");
        }
    };

    let report = desk
        .command(&["adopt", "--json"])
        .run_with_input(&b"y\n".repeat(FIXTURES.len()))
        .succeeds()
        .never_shows("hunter2")
        .json();
    assert_all_are("after");
    let count =
        |status: &str| report["entries"].as_array().unwrap().iter().filter(|row| row["status"] == status).count();
    assert_eq!([count("sealed"), count("remote"), count("unprotected")], [9, 3, 2], "{report:#}");

    let places = FIXTURES.map(|(_, place)| desk.path(place).display().to_string());
    let gate =
        [&["check", "--allow", "local", "--allow", "コンテナ"][..], &places.each_ref().map(String::as_str)].concat();
    desk.sealcask(&gate).succeeds();

    let before_second_run = desk.snapshot();
    desk.sealcask(&["adopt", "--yes"]).succeeds().prints("container image");
    assert_eq!(desk.snapshot(), before_second_run);

    desk.sealcask(&["adopt", "--undo"]).succeeds();
    assert_all_are("before");
}
