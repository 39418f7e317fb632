//! The config as a file: links, modes, other writers, undoing, being killed, and a full disk.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;
use std::time::Instant;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sealcask_testkit::{Run, write_file};
use serde_json::json;

use crate::desk::{CONFIG, Desk, npx, text_of};

#[test]
fn a_link_its_mode_and_its_placeholders_survive() {
    let desk = Desk::with_notes_installed();
    let mut entry = npx(&["notes-server", "--title=${input:y}"]);
    entry["env"] = json!({"LEVEL": "${env:X}"});
    let before = desk.write_config(json!({"notes": entry}));
    let (link, real) = (desk.path(CONFIG), desk.path("home/dötfiles.json"));
    fs::rename(&link, &real).unwrap();
    symlink(&real, &link).unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o600)).unwrap();
    let assert_link_and_mode =
        || assert!(link.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o600);

    desk.command(&["adopt", "--yes", link.to_str().unwrap()]).env("X", "expanded-value").run().succeeds();
    assert_link_and_mode();
    assert_eq!(desk.entry("notes")["args"].as_array().unwrap()[2..], ["--env", "LEVEL", "--", "--title=${input:y}"]);
    assert_eq!(desk.entry("notes")["env"], entry["env"]);
    assert_eq!(desk.files_holding("expanded-value"), []);

    desk.sealcask(&["adopt", "--undo", real.to_str().unwrap()]).succeeds();
    assert_link_and_mode();
    assert_eq!(desk.config_text(), before);
    desk.sealcask(&["adopt", "--undo"]).exits(1).says("nothing to undo");
}

#[test]
fn an_unparsable_config_is_left_alone_and_the_others_go_ahead() {
    let desk = Desk::with_notes_installed();
    desk.write_config(json!({"notes": npx(&["notes-server"])}));
    let broken = "{\"mcpServers\": {\n\"a\": {\"command\": \"npx\" \"args\": [\"hunter2\"]}}}";
    write_file(&desk.path("home/.claude.json"), broken);
    desk.sealcask(&["adopt", "--yes"]).exits(114).says(".claude.json").says("line 2").never_shows("hunter2");
    assert_eq!(fs::read_to_string(desk.path("home/.claude.json")).unwrap(), broken);
    assert_eq!(desk.entry("notes")["args"][0], "run");
}

#[test]
fn an_edit_made_while_the_question_is_open_is_noticed_and_kept() {
    let desk = Desk::with_notes_installed();
    desk.write_config(json!({"notes": npx(&["notes-server"])}));
    let mut adopt = desk.command(&["adopt"]);
    let mut child = adopt.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut shown = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(shown.any(|line| line.unwrap().starts_with("+++")));
    let edited = desk.write_config(json!({"notes": npx(&["notes-server"]), "web": {"url": "https://a.test"}}));
    child.stdin.take().unwrap().write_all(b"y\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("changed while"));
    assert_eq!(desk.config_text(), edited);
}

#[test]
fn undoing_keeps_the_edits_made_since() {
    let desk = Desk::with_notes_installed();
    desk.write_config(json!({"notes": npx(&["notes-server", "one"])}));
    desk.sealcask(&["adopt", "--yes"]).succeeds();
    let mut edited = desk.entry("notes");
    edited["args"].as_array_mut().unwrap().push(json!("two"));
    desk.write_config(json!({"notes": edited, "web": {"url": "https://a.test"}}));
    desk.sealcask(&["adopt", "--yes", "--grant", "notes=read:~/notes"]).succeeds();
    desk.write_config(json!({"notes": desk.entry("notes"), "web": {"url": "https://b.test"}}));

    let before = desk.snapshot();
    desk.sealcask(&["adopt", "--undo", "--dry-run"]).succeeds().prints("\"npx\"");
    assert_eq!(desk.snapshot(), before);
    desk.sealcask(&["adopt", "--undo"]).succeeds().says("was edited");
    assert_eq!(desk.entry("notes"), npx(&["notes-server", "one", "two"]));
    assert_eq!(desk.entry("web")["url"], "https://b.test");
}

/// `SEALCASK_TEST_KILLS` asks for more rounds.
#[test]
fn a_killed_adopt_loses_nothing_and_the_next_run_succeeds() {
    let rounds: u32 = std::env::var("SEALCASK_TEST_KILLS").map_or(6, |rounds| rounds.parse().unwrap());
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let desk = Desk::with_notes_installed();
    let before = desk.write_config(json!({"notes": npx(&["notes-server", "~/notes"])}));
    let started = Instant::now();
    desk.sealcask(&["adopt", "--yes"]).succeeds();
    let (whole_run, after) = (started.elapsed(), desk.config_text());

    for round in 0..rounds {
        desk.sealcask(&["adopt", "--undo"]).succeeds();
        assert_eq!(desk.config_text(), before);
        let mut child = desk.command(&["adopt", "--yes"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        if round % 2 == 0 {
            std::thread::sleep(whole_run.mul_f64(random.random()));
        } else {
            // The writes take milliseconds at the very end, so these rounds wait for the first of them.
            let backups = desk.path("sealcask/config/backups");
            while fs::read_dir(&backups).unwrap().count() == 0 && child.try_wait().unwrap().is_none() {
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
            std::thread::sleep(std::time::Duration::from_micros(random.random_range(0..4000)));
        }
        child.kill().unwrap();
        child.wait().unwrap();
        assert!([&before, &after].contains(&&desk.config_text()), "round {round}");
        desk.sealcask(&["adopt", "--yes"]).succeeds();
        assert_eq!(desk.config_text(), after);
    }
    assert_eq!(text_of(desk.start("notes").call("read", json!({"path": "~/notes/a.txt"}))), "hello");
    desk.sealcask(&["adopt", "--undo"]).succeeds();
    assert_eq!(desk.config_text(), before);
}

/// The disk gains a page after each failure, so that one write after another is the first to find it full.
#[test]
fn on_a_full_disk_the_config_stays_whole_and_adopt_succeeds_once_there_is_room() {
    let desk = Desk::with_notes_installed();
    desk.write_config(json!({"notes": npx(&["notes-server"])}));
    let script = r#"config="$HOME/.cursor/mcp.json"; cp "$config" before
        mkdir disk; mount -t tmpfs -o size=4m none disk
        for folder in "$SEALCASK_HOME/config" "$HOME/.cursor"; do
            cp -a "$folder" disk; mount --bind "disk/${folder##*/}" "$folder"
        done
        fill() { cat /dev/zero >> disk/filler 2> /dev/null || true; }
        fill
        for round in $(seq 20); do
            "$0" adopt --yes > /dev/null && break || echo "adopt exits $?"
            cmp before "$config"; "$0" list > /dev/null
            truncate -s "-$(getconf PAGESIZE)" disk/filler
        done
        "$0" check "$config" >&2; cp "$config" after
        fill
        "$0" adopt --undo 2> /dev/null || echo "undo exits $?"
        cmp after "$config"
        rm disk/filler
        "$0" adopt --undo >&2; cmp before "$config"
        find disk -name '*draft*'"#;
    let outcome = desk
        .with_own_mounts(script)
        .succeeds()
        .says("free some disk space")
        .says(".cursor/mcp.json\n  cause: No space");
    let mut failures: Vec<&str> = outcome.stdout.lines().collect();
    failures.dedup();
    assert_eq!(failures, ["adopt exits 1", "undo exits 1"]);
}
