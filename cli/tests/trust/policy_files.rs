//! Who can write a policy, and by which path.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use sealcask_testkit::{Run, tool};

use crate::support::{BINARY, RAN, install, runnable, sh, small, stranger, user, with_own_mounts};

#[test]
fn edits_at_once_through_a_link_and_its_target_all_survive() {
    let user = stranger();
    let real = user.write("dotfiles/policy.toml", "version = 1\n");
    let link = user.sealcask_home().join("config/policy.toml");
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(&real, &link).unwrap();
    let edits = (0..20).map(|n| {
        let by_target = ["--policy", "dotfiles/policy.toml"].into_iter().filter(|_| n % 2 == 0);
        user.command(["trust", "revoke", &format!("npm:p{n}")]).args(by_target).stderr(Stdio::null()).spawn()
    });
    assert!(edits.collect::<Vec<_>>().into_iter().all(|edit| edit.unwrap().wait().unwrap().success()));
    let listed = sh(&user, "trust list --json").succeeds().json();
    assert_eq!(listed["policies"][0]["revoked"]["packages"].as_array().unwrap().len(), 20);
    assert!(link.is_symlink());
}

#[test]
fn a_policy_that_anyone_can_write_or_replace_is_refused() {
    let user = user();
    install(&user, &runnable("a"));
    let (config, real) = (user.sealcask_home().join("config"), user.write("dotfiles/policy.toml", ""));
    fs::rename(config.join("policy.toml"), &real).unwrap();
    symlink(&real, config.join("policy.toml")).unwrap();
    for path in [&real, &config, &user.path("dotfiles")] {
        let before = path.metadata().unwrap().permissions();
        fs::set_permissions(path, Permissions::from_mode(before.mode() | 0o002)).unwrap();
        sh(&user, "run a").exits(113).says("other users can write").says("chmod go-w").never_shows(RAN);
        sh(&user, "verify a --policy dotfiles/policy.toml").exits(if *path == real { 113 } else { 0 });
        fs::set_permissions(path, before).unwrap();
    }
    sh(&user, "run a").succeeds();
}

#[test]
fn its_group_may_write_a_policy_only_if_nobody_else_is_in_it() {
    let user = user();
    install(&user, &small("a"));
    fs::set_permissions(user.sealcask_home().join("config/policy.toml"), Permissions::from_mode(0o664)).unwrap();
    for (members, other_users_group, code) in [("", 7, 0), ("root", 7, 0), ("root,eve", 7, 113), ("", 0, 113)] {
        user.write("etc/passwd", format!("root:x:0:0::/:/bin/sh\neve:x:7:{other_users_group}::/:/bin/sh\n"));
        user.write("etc/group", format!("root:x:0:{members}\n"));
        with_own_mounts(&user, r#"mount --bind etc /etc; exec "$0" verify a"#).exits(code);
    }
}

#[test]
fn a_new_policy_is_closed_under_any_umask() {
    let (user, script) = (stranger(), r#"umask 0; "$0" trust add first.pub; "$0" trust list"#);
    user.configure(&mut Command::new(tool("sh"))).args(["-ec", script, BINARY]).run().succeeds();
}
