//! `build` and `lock --check`, on a lock that someone else made.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use sealcask_manifests::{Layer, LockedPackage, Platform};
use sealcask_testkit::{NpmPackage, NpmRegistry, Outcome, Run, User, offline, test_cache, tool};
use serde_json::json;

use crate::awkward;
use crate::support::{BINARY, app_packages, image_of, lock_in, user};

fn colleague() -> User {
    let user = user();
    for file in ["sealcask.toml", "sealcask.lock"] {
        user.write(file, fs::read_to_string(awkward::sealed().join(file)).unwrap().replace('\n', "\r\n"));
    }
    user
}

/// Gives the user a cache that has the runtime and no npm package. Returns where `real@1.0.0` would be in it.
fn with_own_cache(user: &User) -> PathBuf {
    let lock = lock_in(&user.path(""));
    let entry = |package: &LockedPackage| format!("archives/{}", package.hash.unwrap()).replace(':', "-");
    fs::create_dir_all(user.path("cache/archives")).unwrap();
    for package in lock.platforms[&Platform::HOST].packages.iter().filter(|package| package.layer != Layer::App) {
        symlink(test_cache().join("downloads").join(entry(package)), user.path("cache").join(entry(package))).unwrap();
    }
    user.path("cache").join(entry(app_packages(&lock)["node_modules/alias"]))
}

fn build(user: &User, flags: &[&str]) -> Outcome {
    user.command(["build", "-o", "out.cask"]).args(flags).env("SEALCASK_CACHE", user.path("cache")).run()
}

fn original_digest() -> String {
    image_of(&awkward::sealed().join("server.cask")).digest().to_string()
}

#[test]
fn another_path_umask_locale_and_thread_count_give_the_same_bundle_with_no_network() {
    let user = colleague();
    let mut command = offline(tool("sh"));
    command.args(["-c", r#"umask 077 && exec "$0" build --offline --json -o again.cask"#, BINARY]);
    let strange =
        [("LC_ALL", "tr_TR.UTF-8"), ("TZ", "Asia/Tokyo"), ("RAYON_NUM_THREADS", "1"), ("PATH", "/usr/bin:/bin")];
    assert_eq!(user.configure(&mut command).envs(strange).run().succeeds().json()["digest"], original_digest());
    assert!(fs::read(user.path("again.cask")).unwrap() == fs::read(awkward::sealed().join("server.cask")).unwrap());
}

#[test]
fn neither_the_cache_nor_a_mirror_can_change_what_is_built() {
    let (user, mirror) = (colleague(), NpmRegistry::serving(awkward::packages()));
    user.write(".npmrc", mirror.npmrc());
    let entry = with_own_cache(&user);
    build(&user, &["--offline"]).exits(1).says("is not in the download cache");
    fs::write(&entry, "damaged").unwrap();

    let mut script = Command::new(tool("script"));
    script.args(["--quiet", "--return", "--command", &format!("'{BINARY}' build -o out.cask"), "/dev/null"]);
    user.configure(&mut script)
        .env("SEALCASK_CACHE", user.path("cache"))
        .envs([("TERM", "xterm"), ("SHELL", "/bin/sh")]);
    script.run().succeeds().prints(&original_digest()).prints("downloading [").prints("packing [");

    fs::write(&entry, "damaged").unwrap();
    build(&user, &["--offline"]).exits(112).says("the cached copy of npm:real@1.0.0");
    mirror.publish(&NpmPackage::new("real", "1.0.0", json!({})).file("index.js", "changed"));
    build(&user, &[]).exits(112).says("npm:real@1.0.0 does not match its hash");
    assert_eq!(image_of(&user.path("out.cask")).digest().to_string(), original_digest());
}

#[test]
fn an_excerpt_of_glibc_builds_what_the_whole_package_does_and_is_not_trusted() {
    let (user, mirror) = (colleague(), NpmRegistry::serving(awkward::packages()));
    user.write(".npmrc", mirror.npmrc());
    with_own_cache(&user);
    let is_excerpt = |path: &PathBuf| {
        let is_libc = |entry: tar::Entry<'_, _>| entry.path().unwrap().ends_with("lib64/libc.so.6");
        tar::Archive::new(fs::File::open(path).unwrap()).entries().unwrap().map_while(Result::ok).any(is_libc)
    };
    let excerpt = || fs::read_dir(user.path("cache/archives")).unwrap().map(|it| it.unwrap().path()).find(is_excerpt);

    let notes = user.sealcask_home().join("config/runtimes");
    fs::remove_file(&notes).unwrap();
    fs::write(&notes, "no note can be kept").unwrap();
    build(&user, &[]).succeeds().prints(&original_digest());
    assert_eq!(excerpt(), None);

    fs::remove_file(&notes).unwrap();
    build(&user, &["--offline"]).succeeds().prints(&original_digest());
    let path = excerpt().unwrap();
    let mut bytes = fs::read(&path).unwrap();
    let start = bytes.windows(4).position(|it| it == b"\x7fELF").unwrap();
    bytes[start + 1000] ^= 1;
    fs::write(&path, bytes).unwrap();
    build(&user, &["--offline"]).succeeds().prints(&original_digest());
}

#[test]
fn an_edited_lock_cannot_misname_misplace_or_hide_a_package() {
    let user = colleague();
    let original = user.read("sealcask.lock");
    for (from, to, code, message) in [
        ("pkg:npm/real@1.0.0", "pkg:npm/harmless@1.0.0", 112, "says that it is real@1.0.0"),
        ("pkg:npm/real@1.0.0", "pkg:npm/../../real@1.0.0", 114, "is not the name and version"),
        ("/cask/app/node_modules/alias", "/cask/runtime/lib", 114, "is not one that npm could have made"),
        ("\"noarch/tzdata-", "\"//elsewhere.test/tzdata-", 114, "is not that package's"),
        ("pkg:npm/inner@1.2.0", "pkg:npm/inner@1.3.0", 113, "is not what that package's files say"),
    ] {
        user.write("sealcask.lock", original.replace(from, to));
        user.sealcask(&["build", "--offline"]).exits(code).says(message);
    }
    assert!(!user.path("server.cask").exists());
}

#[test]
fn a_stale_lock_fails_the_gate_and_the_build() {
    let user = colleague();
    let check =
        || user.configure(offline(BINARY).args(["lock", "--check"])).env("SEALCASK_CACHE", user.path("cache")).run();
    let (spec, lock) = (user.read("sealcask.toml"), user.read("sealcask.lock"));
    user.write("sealcask.toml", format!("# A comment changes nothing.\n{spec}"));
    check().succeeds();
    user.write("sealcask.lock", lock.replace("\"network\": []", "\"network\": [\"a.test:443\"]"));
    check().exits(113).says("its permissions are not the spec's");

    user.write("sealcask.lock", &lock);
    user.write("sealcask.toml", format!("bin = 'other'\n{spec}"));
    check().exits(113).says("the spec has changed");
    user.sealcask(&["build"]).exits(113).says("run `sealcask lock`");
    assert!(user.read("sealcask.lock") == lock && !user.path("cache").exists());
    fs::remove_file(user.path("sealcask.lock")).unwrap();
    check().exits(113).says("there is no sealcask.lock");
}

#[test]
fn what_cannot_be_built_is_said_at_once() {
    let user = colleague();
    let other = if Platform::HOST == Platform::Amd64 { "linux/arm64" } else { "linux/amd64" };
    user.sealcask(&["build", "--platform", other]).exits(1).says(&format!("add \"{other}\" to `platforms`"));
    user.sealcask(&["build", "-o", "absent/a.cask"]).exits(1).says("cannot write");
    user.sealcask(&["build", "-o", "sealcask.lock"]).exits(2);
    user.write("sealcask.lock", "<<<<<<< HEAD");
    user.sealcask(&["build"]).exits(114).says("sealcask.lock").says("lock --update");
}
