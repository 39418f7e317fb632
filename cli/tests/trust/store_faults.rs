//! The store under edits, kills, races and a full disk.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use sealcask_testkit::{Killer, McpSession, User};

use crate::support::{
    RAN, at_version, install, noise, publish, runnable, sh, small, stored_files, user, with_own_mounts,
};

fn start(user: &User, line: &str) -> Child {
    user.command(line.split(' ')).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Changes one bit, and keeps the size and the time.
fn flip(path: &Path, offset: u64) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let (mut byte, modified) = ([0], file.metadata().unwrap().modified().unwrap());
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 1], offset).unwrap();
    file.set_modified(modified).unwrap();
}

fn assert_whole_or_absent(user: &User, bundle: &str) {
    let verify = sh(user, &format!("verify {bundle}"));
    if verify.code != Some(0) {
        verify.exits(1).says("install");
    }
}

fn assert_no_drafts_after_gc(user: &User) {
    sh(user, "gc").succeeds();
    assert!(stored_files(user).iter().all(|file| !file.to_str().unwrap().contains("draft")));
}

#[test]
fn an_edit_after_a_good_launch_stops_the_next() {
    let user = user();
    install(&user, &runnable("a").file("/cask/runtime/large", noise(1, 3 << 20)));
    sh(&user, "run a").succeeds().says(RAN);
    let pack = stored_files(&user).into_iter().filter(|file| file.parent().unwrap().ends_with("packs"));
    let pack = pack.max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    for (offset, file) in [(0, "/cask/runtime/bin/engine"), (2 << 20, "/cask/runtime/large")] {
        flip(&pack, offset);
        sh(&user, "run a").exits(112).says(file).says("blake3:").says("sealcask install").never_shows(RAN);
        sh(&user, "install last.cask").succeeds();
    }
    sh(&user, "run a").succeeds().says(RAN);
}

#[test]
fn a_large_app_is_stored_once_and_checked_at_each_launch() {
    let user = user();
    let text = |number: u64| {
        noise(number, 3000 + 997 * (number as usize % 50)).iter().map(|byte| byte % 4).collect::<Vec<_>>()
    };
    let fixture = (0..200).fold(runnable("a"), |all, number| all.file(&format!("/cask/app/{number}"), text(number)));
    install(&user, &fixture.file("/cask/app/large", noise(0, 3 << 20)));
    let length = |file: &Path| file.metadata().unwrap().len();
    let (mut files, cask) = (stored_files(&user), length(&user.path("last.cask")));
    let stored: u64 = files.iter().map(|file| length(file)).sum();
    assert!(stored < cask + (256 << 10), "{stored} for {cask}");
    assert_eq!(sh(&user, "list --json").succeeds().json()[0]["own_bytes"].as_u64().unwrap() >> 12, stored >> 12);
    sh(&user, "run a").succeeds().says(RAN);

    files.sort_by_key(|file| length(file));
    let (blob, index) =
        (files.last().unwrap(), files.iter().find(|it| it.parent().unwrap().ends_with("indexes")).unwrap());
    for (file, offset) in [(blob, 500_000), (blob, length(blob) - (1 << 20)), (index, 7), (index, 1608), (index, 1615)]
    {
        flip(file, offset);
        sh(&user, "run a").exits(112).says("sealcask install").never_shows(RAN);
        sh(&user, "install last.cask").succeeds();
    }
    sh(&user, "verify a").succeeds();
    sh(&user, "remove a").succeeds();
    assert_eq!(stored_files(&user), [] as [&Path; 0]);
}

#[test]
fn list_counts_only_what_a_bundle_has_to_itself() {
    let user = user();
    let own_mebibytes = || sh(&user, "list --json").succeeds().json()[0]["own_bytes"].as_u64().unwrap() >> 20;
    install(&user, &small("a").file("/cask/runtime/large", noise(1, 1 << 20)));
    assert_eq!(own_mebibytes(), 2);
    install(&user, &small("b").file("/cask/runtime/large", noise(1, 1 << 20)));
    assert_eq!(own_mebibytes(), 0);
    sh(&user, "list").succeeds().prints("SIZE").prints("KiB");
}

#[test]
fn verify_notices_damage_to_any_stored_file_and_install_repairs_it() {
    let user = user();
    install(&user, &small("a"));
    let bystander = user.write("bystander", "untouched");
    let damages: [&dyn Fn(&Path); 4] = [
        &|file| flip(file, file.metadata().unwrap().len() - 1),
        &|file| fs::write(file, [fs::read(file).unwrap(), vec![0]].concat()).unwrap(),
        &|file| fs::remove_file(file).unwrap(),
        &|file| fs::remove_file(file).and_then(|()| symlink(&bystander, file)).unwrap(),
    ];
    let files = stored_files(&user);
    assert_eq!(files.len(), 13);
    for file in &files {
        for damage in damages {
            damage(file);
            sh(&user, "verify a").exits(112).says("sealcask install");
            sh(&user, "install last.cask").succeeds();
        }
    }
    sh(&user, "verify a").succeeds();
    assert_eq!(user.read("bystander"), "untouched");
}

#[test]
fn gc_deletes_nothing_behind_a_link() {
    for part in ["bundles", "blobs", "packs"] {
        let user = user();
        install(&user, &small("a"));
        let folder = user.sealcask_home().join("store/v1").join(part);
        fs::rename(&folder, user.path("disk")).and_then(|()| symlink(user.path("disk"), &folder)).unwrap();
        user.write("disk/photos/a", "mine");
        sh(&user, "gc").exits(112).says("is a link");
        assert_eq!(user.read("disk/photos/a"), "mine");
    }
}

#[test]
fn eight_first_installs_at_once_survive_a_kill_and_a_collection() {
    let user = user();
    publish(&user, &small("a").file("/cask/app/large", noise(1, 1 << 20)), "a.cask");
    let mut installs: Vec<Child> = (0..8).map(|_| start(&user, "install a.cask")).collect();
    while stored_files(&user).is_empty() && installs[0].try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    installs[0].kill().unwrap();
    sh(&user, "gc").succeeds();
    let succeeded: Vec<bool> = installs.iter_mut().map(|install| install.wait().unwrap().success()).collect();
    assert_eq!(succeeded[1..], [true; 7]);
    assert_no_drafts_after_gc(&user);
    sh(&user, "verify a").succeeds();
}

#[test]
fn install_and_gc_killed_at_any_moment_lose_nothing() {
    const KILLS_EACH: u32 = 50;
    let user = user();
    install(&user, &small("kept"));
    let version =
        |round: u32| at_version(small("a").file("/cask/app/data", noise(round.into(), 50_000)), &round.to_string());
    publish(&user, &version(0), "a.cask");
    let started = Instant::now();
    sh(&user, "install a.cask").succeeds();
    let (mut of_install, mut of_gc) = (Killer::new(started.elapsed()), Killer::new(started.elapsed()));
    for round in 1.. {
        if of_install.kills().min(of_gc.kills()) >= KILLS_EACH {
            break;
        }
        let digest = publish(&user, &version(round), "a.cask");
        of_install.strike(user.command(["install", "a.cask"]));
        of_gc.strike(user.command(["gc"]));
        sh(&user, "verify a").succeeds();
        assert_whole_or_absent(&user, &format!("a@{digest}"));
        sh(&user, "install a.cask").succeeds();
    }
    assert_no_drafts_after_gc(&user);
    sh(&user, "verify kept").succeeds();
}

#[test]
fn on_a_full_disk_nothing_is_installed_and_a_retry_keeps_the_finished_blobs() {
    let user = user();
    publish(&user, &small("a").file("/cask/app/large", noise(1, 600_000)), "a.cask");
    let script = r#"store="$SEALCASK_HOME/store"; mkdir "$store"; mount -t tmpfs -o size=1m none "$store"
        "$0" install a.cask || echo "exit $?"
        "$0" list --json
        ls -Ai "$store/v1/blobs" > before
        mount --options-mode ignore -o remount,size=8m "$store"
        "$0" install a.cask; "$0" verify a
        ls -Ai "$store/v1/blobs" > after"#;
    with_own_mounts(&user, script).succeeds().prints("exit 1\n[]\nverified a").says("free some disk space");
    let [before, after] = ["before", "after"].map(|listing| user.read(listing));
    assert_eq!(before.lines().filter(|blob| after.contains(blob.trim())).count(), 5, "{before}\n{after}");
}

#[test]
fn gc_needs_no_room_and_makes_some_on_a_full_disk() {
    let user = user();
    let digests = [1_u64, 2, 3, 4].map(|version| {
        let data = noise(version, if version == 1 { 600_000 } else { 1000 });
        let fixture = at_version(small("a").file("/cask/app/data", data), &version.to_string());
        publish(&user, &fixture, &format!("{version}.cask"))
    });
    let script = format!(
        r#"cp -a "$SEALCASK_HOME" copy; mount -t tmpfs -o size=8m none "$SEALCASK_HOME"; cp -aT copy "$SEALCASK_HOME"
        for version in 1 2 3; do "$0" install $version.cask >&2; done
        cat /dev/zero > "$SEALCASK_HOME/filler" 2> /dev/null || true
        "$0" install 4.cask || echo "exit $?"
        env -u SEALCASK_CACHE "$0" gc
        "$0" verify a@{}; "$0" verify a@{}
        "$0" install 4.cask; "$0" verify a@{}"#,
        digests[1], digests[2], digests[3]
    );
    with_own_mounts(&user, &script).succeeds().says("free some disk space").prints("exit 1\nremoved 1 bundle(s)");
}

#[test]
fn fifty_launches_at_once_all_run_and_leave_one_valid_audit_chain() {
    const LAUNCHES: usize = 50;
    let user = user();
    install(&user, &runnable("a"));
    let sessions: Vec<McpSession> = (0..LAUNCHES).map(|_| McpSession::start(user.command(["run", "a"]))).collect();
    let deadline = Instant::now() + Duration::from_secs(300);
    while let Some(late) = sessions.iter().find(|session| !session.stderr_so_far().contains(RAN)) {
        assert!(Instant::now() < deadline, "a server did not start: {}", late.stderr_so_far());
        std::thread::sleep(Duration::from_millis(50));
    }
    std::thread::scope(|scope| {
        for session in sessions {
            scope.spawn(move || session.finish().succeeds());
        }
    });
    sh(&user, "audit verify").succeeds();
    let launches = sh(&user, "audit show --json --kind launch").succeeds().json();
    assert_eq!(launches.as_array().unwrap().len(), LAUNCHES);
}
