use std::fs;

use crate::probe::Probe;
use crate::rig::{Rig, for_each_user};

fn start(rig: &Rig, bundle: &str, flags: &[&str]) -> Probe {
    Probe::start(rig.command(&[&[rig.binary(), "run", &rig.fixture(bundle)], flags].concat()))
}

#[test]
fn the_working_folder_home_and_writable_paths_are_kept_across_upgrades() {
    for_each_user(|rig| {
        let kept = ["in-working-folder", "/cask/home/in-home", "/cask/app/data/file", "/cask/app/memory.json"];
        let mut first = rig.inside(&[]);
        for path in kept.into_iter().chain(["/tmp/file"]) {
            first.does(&format!("write|{path}|{path}"));
        }
        first.fails("write|/cask/app/beside-the-code|x", "EROFS");
        first.finish().succeeds();
        let mut upgraded = start(rig, "upgraded.cask", &[]);
        for path in kept {
            assert_eq!(upgraded.does(&format!("read|{path}")), path);
        }
        upgraded.fails("read|/tmp/file", "ENOENT");
    });
}

#[test]
fn instances_and_ephemeral_launches_have_homes_of_their_own() {
    for_each_user(|rig| {
        rig.inside(&[]).does("write|note|default");
        for flags in [&["--instance", "work"][..], &["--ephemeral"], &["--ephemeral"]] {
            let mut inside = rig.inside(flags);
            inside.fails("read|note", "ENOENT");
            inside.does("write|note|other");
            inside.does("write|/cask/app/data/file|x");
        }
        assert_eq!(rig.inside(&["--instance", "work"]).does("read|note"), "other");
        assert_eq!(rig.inside(&[]).does("read|note"), "default");
    });
}

#[test]
fn another_signer_gets_the_home_only_when_the_user_says_so() {
    let rig = Rig::ordinary();
    rig.inside(&[]).does("write|note|private");
    let mut stranger = start(&rig, "stranger.cask", &[]);
    stranger.fails("read|note", "ENOENT");
    stranger.finish().says("another signer").says("--inherit-state");
    for flags in [&["--inherit-state"][..], &[]] {
        assert_eq!(start(&rig, "stranger.cask", flags).does("read|note"), "private");
    }
}

#[test]
fn links_planted_in_the_home_lead_nowhere_at_the_next_launch() {
    for_each_user(|rig| {
        let victim = rig.folder("victim");
        rig.folder("home/deep/notes");
        let mut first = rig.inside(&[]);
        first.does("rename|writable|earlier");
        first.does(&format!("symlink|{victim}|writable"));
        first.does(&format!("symlink|{victim}|deep"));
        first.does("chmod|/cask/home|0");
        first.finish().succeeds();
        rig.inside(&["--read", "~/deep/notes"]).fails("write|/cask/app/data/file|x", "ENOENT");
        assert_eq!(fs::read_dir(victim).unwrap().count(), 0);
    });
}

#[test]
fn only_a_purge_removes_the_homes() {
    for_each_user(|rig| {
        let install = || rig.sealcask(&["install", &rig.fixture("probe.cask")]).succeeds();
        install();
        let mut inside = rig.inside(&["--instance", "work"]);
        inside.does("write|note|kept");
        inside.does("chmod|writable|0");
        inside.finish();
        rig.sealcask(&["remove", "probe"]).succeeds();
        assert_eq!(rig.inside(&["--instance", "work"]).does("read|note"), "kept");
        install();
        rig.sealcask(&["remove", "probe", "--purge"]).succeeds();
        assert!(!rig.sealcask_home().join("state/probe").exists());
    });
}
