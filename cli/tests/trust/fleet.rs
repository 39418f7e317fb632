//! `sync` with a local file.

use sealcask_testkit::{Outcome, User};
use serde_json::{Value, json};

use crate::support::{RAN, at_version, install, publish, runnable, sh, small, stored_files, user};

/// `servers` are bundles' files, each named after its bundle up to a `-`.
fn write_fleet(user: &User, serial: u32, servers: &[&str], more: &str) {
    let table = |file: &&str| format!("[servers.{}]\nbundle = '../{file}.cask'\n", file.split('-').next().unwrap());
    user.write(
        "ops/fleet.toml",
        format!("version = 1\nserial = {serial}\n{}{more}", String::from_iter(servers.iter().map(table))),
    );
}

fn sync(user: &User, serial: u32, servers: &[&str], more: &str) -> Outcome {
    write_fleet(user, serial, servers, more);
    sh(user, "sync ops/fleet.toml")
}

fn installed(user: &User) -> Vec<String> {
    let listed = sh(user, "list --json").succeeds().json();
    listed.as_array().unwrap().iter().map(|it| format!("{} {}", it["name"], it["version"]).replace('"', "")).collect()
}

fn actions(report: &Value) -> Vec<String> {
    report["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["action"], it["name"]).replace('"', ""))
        .collect()
}

#[test]
fn it_installs_replaces_and_withdraws_and_leaves_the_users_own_alone() {
    let user = user();
    install(&user, &small("mine"));
    let withdrawn = publish(&user, &small("b"), "b.cask");
    for version in ["1", "2"] {
        publish(&user, &at_version(small("a"), version), &format!("a-{version}.cask"));
    }
    write_fleet(&user, 1, &["a-2", "b"], "");
    assert_eq!(actions(&sh(&user, "sync ops/fleet.toml --check --json").exits(113).json()), ["install a", "install b"]);
    assert_eq!(installed(&user), ["mine 1.0.0"]);
    sync(&user, 1, &["a-2", "b"], "").succeeds();
    assert_eq!(installed(&user), ["a 2", "b 1.0.0", "mine 1.0.0"]);
    sh(&user, "sync ops/fleet.toml --check").succeeds();
    sh(&user, "update a").exits(113).says("the fleet decides");

    sync(&user, 2, &["a-1"], "").succeeds().prints("withdraw b");
    assert_eq!(installed(&user), ["a 1", "mine 1.0.0"]);
    sh(&user, &format!("verify b@{withdrawn}")).exits(1).says("not in the store");
    sync(&user, 1, &["a-2", "b"], "").exits(113).says("lower serial");
    sync(&user, 2, &["a-1"], "").succeeds();
    let recorded = sh(&user, "audit show --json --kind install,removal,sync,refusal").succeeds().json();
    let kinds = Vec::from_iter(recorded.as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()));
    assert_eq!(kinds, ["install", "install", "install", "sync", "install", "removal", "sync", "refusal"]);
    assert_eq!((&recorded[5]["digest"], &recorded[6]["serial"]), (&json!(withdrawn), &json!(2)));
}

#[test]
fn one_bad_server_changes_nothing() {
    let user = user();
    for name in ["a", "b", "mine"] {
        publish(&user, &small(name), &format!("{name}.cask"));
    }
    install(&user, &at_version(small("mine"), "0.1"));
    small("z").write(&user.path("z.cask"));
    sync(&user, 1, &["a"], "").succeeds();
    for (servers, more, code, why) in [
        (["b", "z"], "", 110, "unsigned"),
        (["b", "y"], "", 1, "y.cask"),
        (["b", "mine"], "", 113, "a server of your own"),
        (["b", "a"], "[servers.other]\nbundle = '../a.cask'", 113, "not `other`"),
        (["b", "a"], "guard_off = ['pins']", 114, "unknown key `guard_off`"),
        (["b", "a"], "secret = ['A=cmd:id']", 114, "outside the jail"),
        (["b", "a"], "[revoked]\npackages = ['npm:hono/node-server']", 114, "names no package"),
    ] {
        sync(&user, 9, &servers, more).exits(code).says(why);
        assert_eq!(installed(&user), ["a 1.0.0", "mine 0.1"]);
    }
    let mut writer = std::fs::File::create(user.path("ops/fleet.toml")).unwrap();
    std::io::Write::write_all(&mut writer, b"version = 1\nserial = 9\n").unwrap();
    sh(&user, "sync ops/fleet.toml").exits(1).says("is being written");
    drop(writer);
    sync(&user, 9, &[], "expires = 2020-01-01").exits(113).says("expired");
    user.write("ops/fleet.toml", "version = 2\nnew = true");
    sh(&user, "sync ops/fleet.toml").exits(114).says("upgrade");
    sync(&user, 2, &[], "expires = 2999-01-01").succeeds();
}

#[test]
fn drift_is_reported_and_mended_and_what_the_user_put_in_its_place_is_not_withdrawn() {
    let user = user();
    for name in ["a", "b", "c"] {
        publish(&user, &small(name), &format!("{name}.cask"));
    }
    sync(&user, 1, &["a", "b", "c"], "").succeeds();
    sh(&user, "remove a").succeeds();
    install(&user, &at_version(small("b"), "2"));
    let pack =
        stored_files(&user).into_iter().find(|file| std::fs::read(file).unwrap().ends_with(b"console.log('c')\n"));
    std::fs::write(pack.unwrap(), "damaged").unwrap();
    assert_eq!(
        actions(&sh(&user, "sync ops/fleet.toml --check --json").exits(113).json()),
        ["install a", "replace b", "repair c"]
    );
    sh(&user, "sync ops/fleet.toml").succeeds();
    sh(&user, "sync ops/fleet.toml --check").succeeds();
    install(&user, &at_version(small("b"), "3"));
    sync(&user, 2, &[], "").succeeds();
    assert_eq!(installed(&user), ["b 3"]);
}

#[test]
fn its_grants_and_revocations_hold_for_as_long_as_it_states_them() {
    let user = user();
    let digest = publish(&user, &runnable("a"), "a.cask");
    let notes = user.write("ops/notes/a.txt", "").with_file_name("");
    sync(&user, 1, &["a"], "read = ['notes']\nnet = ['api.example.com:443']\nenv = { MODE = 'x' }").succeeds();
    let shown = notes.to_str().unwrap().trim_end_matches('/');
    sh(&user, "run a --explain --env MODE=y --read ops/notes").succeeds().prints(shown).prints("api.example.com:443");
    publish(&user, &at_version(runnable("a"), "2"), "other.cask");
    sh(&user, "run other.cask --explain").succeeds().never_shows("api.example.com");

    sync(&user, 2, &["a"], &format!("[revoked]\ndigests = ['{digest}']")).succeeds().says("cannot run");
    sh(&user, "run a").exits(113).says("revoked").never_shows(RAN);
    sync(&user, 3, &["a"], "").succeeds();
    sh(&user, "run a").succeeds().says(RAN);
    sh(&user, "run a --explain").succeeds().never_shows("api.example.com");

    let policy = user.sealcask_home().join("config/policy.toml");
    std::fs::write(&policy, std::fs::read_to_string(&policy).unwrap() + "[servers.a]\nnetwork = []").unwrap();
    sync(&user, 4, &["a"], "net = ['public']").exits(113).says("ceiling");

    publish(&user, &small("b"), "b.cask");
    sh(&user, "trust revoke generic:a").succeeds();
    sync(&user, 4, &["a", "b"], "").succeeds().prints("install  b").says("`a` is listed, and cannot run");
    std::fs::rename(user.path("other.cask"), user.path("a-2.cask")).unwrap();
    sync(&user, 5, &["a-2"], "").exits(113).says("revoked");
}
