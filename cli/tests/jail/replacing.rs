//! The host replaces a granted path while the server runs.

use std::fs;
use std::os::unix::fs::symlink;

use crate::probe::Probe;
use crate::processes::{descendants, eventually};
use crate::rig::{Rig, for_each_user};

/// As `sed -i` and most editors do.
fn save_by_rename(rig: &Rig, file: &str, text: &str) {
    let saved = rig.write("saved", text);
    // This hands the new file to the rig's user.
    rig.command(&["true"]);
    fs::rename(saved, rig.path(file)).unwrap();
}

#[test]
fn the_server_sees_the_new_file_or_folder() {
    for_each_user(|rig| {
        let (file, in_folder) = (rig.write("file", "old"), rig.write("folder/a", "old"));
        let mut inside = rig.inside(&["--write", &file, "--write", "folder"]);
        assert_eq!(inside.does(&format!("read|{file}")), "old");
        save_by_rename(rig, "file", "new");
        assert_eq!(inside.does(&format!("read|{file}")), "new");
        inside.does(&format!("write|{file}|written"));
        assert_eq!(rig.read("file"), "written");

        fs::rename(rig.path("folder"), rig.path("aside")).unwrap();
        assert!(inside.reply_to(&format!("write|{in_folder}|lost")).contains("folder is gone"));
        rig.folder("folder");
        save_by_rename(rig, "folder/a", "new");
        assert_eq!(inside.does(&format!("read|{in_folder}")), "new");
        assert_eq!(rig.read("aside/a"), "old");

        save_by_rename(rig, "file", "last");
        inside.ask(&format!("read|{file}"));
        inside.finish().succeeds().prints("ok last").says("file was replaced");
    });
}

#[test]
fn a_call_that_was_running_fails_and_cannot_write_to_the_old_file() {
    let rig = Rig::ordinary();
    let (file, gate) = (rig.write("file", "old"), rig.folder("gate"));
    let mut inside = rig.inside(&["--write", &file, "--write", &gate]);
    inside.does(&format!("mkfifo|{gate}/pipe"));
    // It saves what it reads from the pipe.
    inside.ask(&format!("save|{file}|read|{gate}/pipe"));
    let pipe = fs::File::options().write(true).open(format!("{gate}/pipe")).unwrap();
    let old = fs::File::open(&file).unwrap();
    save_by_rename(&rig, "file", "new");
    drop(pipe);
    inside.runs_until_told(&["started again"]);
    assert_eq!(inside.does(&format!("read|{file}")), "new");
    assert_eq!(std::io::read_to_string(old).unwrap(), "old");
}

#[test]
fn a_path_in_a_granted_folder_needs_no_new_start_and_stays_read_only() {
    let rig = Rig::ordinary();
    let (file, in_folder) = (rig.write("project/file", "old"), rig.write("project/docs/a", "old"));
    let mut inside = rig.inside(&["--write", "project", "--read", &file, "--read", "project/docs"]);
    let processes = descendants(inside.pid());
    save_by_rename(&rig, "project/file", "new");
    fs::remove_dir_all(rig.path("project/docs")).unwrap();
    rig.folder("project/docs");
    save_by_rename(&rig, "project/docs/a", "new");
    for path in [file, in_folder] {
        assert_eq!(inside.does(&format!("read|{path}")), "new");
        inside.fails(&format!("write|{path}|x"), "EROFS");
    }
    assert_eq!(descendants(inside.pid()), processes);
}

#[test]
fn a_link_that_now_leads_elsewhere_fails_the_call() {
    let rig = Rig::ordinary();
    let link = rig.path("current");
    symlink(rig.write("one", "1"), &link).unwrap();
    let mut inside = rig.inside(&["--read", &link]);
    fs::remove_file(&link).unwrap();
    symlink(rig.write("two", "2"), &link).unwrap();
    assert!(inside.reply_to(&format!("read|{link}")).contains("now leads to"));
}

#[test]
fn a_gateways_server_sees_the_new_file_too() {
    let rig = Rig::ordinary();
    let (bundle, file) = (rig.fixture("probe.cask"), rig.write("file", "old"));
    rig.write("gateway.toml", &format!("[servers.probe]\nbundle = {bundle:?}\nread = [{file:?}]\n"));
    let mut inside = Probe::behind_gateway(rig.command(&[rig.binary(), "gateway", "gateway.toml"]));
    assert_eq!(inside.does(&format!("read|{file}")), "old");
    save_by_rename(&rig, "file", "new");
    assert_eq!(inside.does(&format!("read|{file}")), "new");
    eventually("the old jail is gone", || descendants(inside.pid()).len() == 3);
}
