//! Whose a home is.

use std::fs;

use sealcask_testkit::{McpSession, User, write_file};
use serde_json::json;

use crate::support::{BINARY, at_version, install, keeper, keeper_program, sh, user, with_own_mounts};

#[track_caller]
fn assert_note(user: &User, bundle: &str, note: &str) {
    sh(user, &format!("run {bundle}")).succeeds().says(&format!("note: {note}."));
}

/// The home as release 0.1.0 left it, for the signers of what is installed.
fn write_released_home(user: &User, instance: &str) {
    let signers = sh(user, "verify mail --json").succeeds().json()["signers"].clone();
    let folder = user.sealcask_home().join("state/mail").join(instance);
    write_file(&folder.join("homes.json"), json!({"format": 1, "homes": [signers]}).to_string());
    write_file(&folder.join("home/note"), "token");
}

/// Each file gets bytes of its own, and so makes a bundle of its own.
fn add(user: &User, file: &str) -> sealcask_testkit::Outcome {
    user.write(file, [fs::read(keeper_program()).unwrap(), file.into()].concat());
    sh(user, &format!("add binary:{file} --name mail")).succeeds()
}

#[test]
fn another_package_under_the_same_name_and_signer_gets_another_home() {
    let user = user();
    let first = install(&user, &keeper("mail", "a"));
    sh(&user, "run mail -- token").succeeds();
    install(&user, &at_version(keeper("mail", "a"), "2.0.0"));
    assert_note(&user, "mail", "token");
    install(&user, &keeper("mail", "b"));
    sh(&user, "run mail -- other").succeeds().says("note: none.").says("--inherit-state");
    assert_note(&user, &format!("mail@{first}"), "token");
    assert_note(&user, "mail", "other");
    assert_note(&user, "mail --inherit-state", "token");
    assert_note(&user, "mail", "token");
}

#[test]
fn a_released_home_stays_with_the_package_that_is_installed() {
    for first_step in ["list", "remove mail", "run b.cask", "run mail"] {
        let user = user();
        crate::support::publish(&user, &keeper("mail", "b"), "b.cask");
        install(&user, &keeper("mail", "a"));
        ["default", "work"].iter().for_each(|instance| write_released_home(&user, instance));
        assert_eq!(sh(&user, first_step).succeeds().stderr.contains("note: token."), first_step == "run mail");
        for (file, note) in [("b.cask", "none"), ("last.cask", "token")] {
            sh(&user, &format!("install {file}")).succeeds();
            assert_note(&user, "mail", note);
            assert_note(&user, "mail --instance work", note);
        }
    }
}

#[test]
fn another_binary_is_another_package_and_its_next_version_is_not() {
    for is_released in [false, true] {
        let user = User::sealing(BINARY);
        add(&user, "a-1.0");
        if is_released {
            write_released_home(&user, "default");
        } else {
            sh(&user, "run mail -- token").succeeds();
        }
        add(&user, "b-1.0").says("starts with an empty one");
        assert_note(&user, "mail -- other", "none");
        sh(&user, "rollback mail").succeeds();
        assert_note(&user, "mail", "token");
        add(&user, "a-1.1").never_shows("starts with an empty one");
        assert_note(&user, "mail", "token");
    }
}

#[test]
fn a_third_add_keeps_each_home_with_its_program() {
    let user = User::sealing(BINARY);
    add(&user, "team1");
    sh(&user, "run mail -- token").succeeds();
    for file in ["team2-1.0", "team2-1.1", "team2-1.2"] {
        add(&user, file);
        sh(&user, "gc").succeeds();
        sh(&user, "run mail -- other").succeeds().never_shows("note: token");
    }
}

#[test]
fn a_home_outlives_the_users_own_key() {
    let user = User::sealing(BINARY);
    add(&user, "server");
    write_released_home(&user, "default");
    for lost in [&["own.key"][..], &["own.key", "own.pub", "own-seals.json"]] {
        lost.iter().for_each(|file| fs::remove_file(user.sealcask_home().join("config").join(file)).unwrap());
        add(&user, "server");
        assert_note(&user, "mail", "token");
    }
}

#[test]
fn a_running_server_is_not_purged() {
    let user = user();
    for bundle in ["mail", "last.cask", "mail --ephemeral"] {
        install(&user, &keeper("mail", "a"));
        sh(&user, "run mail -- token").succeeds();
        let mut session = McpSession::start(user.command(format!("run {bundle}").split(' ')));
        session.initialize();
        sh(&user, "remove mail --purge").exits(113).says("is running");
        session.finish().succeeds();
        assert_note(&user, "mail", "token");
        sh(&user, "remove mail --purge").succeeds();
        assert!(!user.sealcask_home().join("state/mail").exists());
    }
}

#[test]
fn a_read_only_state_folder_is_named() {
    let user = user();
    install(&user, &keeper("mail", "a"));
    fs::create_dir_all(user.sealcask_home().join("state")).unwrap();
    for (is_released, note) in [(false, "none"), (false, "none"), (true, "token")] {
        if is_released {
            write_released_home(&user, "default");
        }
        let script = r#"mount --bind -o ro "$SEALCASK_HOME/state" "$SEALCASK_HOME/state"; exec "$0" run mail"#;
        with_own_mounts(&user, script).exits(1).says("the state folder is read-only").says("--ephemeral");
        assert_note(&user, "mail", note);
    }
}
