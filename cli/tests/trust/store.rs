//! Names, downgrades, removal and collection.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::support::{RAN, at_version, install, publish, runnable, sh, small, stored_files, user};

#[test]
fn a_name_moves_on_and_earlier_bundles_run_by_digest() {
    let user = user();
    let old = install(&user, &runnable("files"));
    let new = install(&user, &at_version(small("files"), "2.0.0"));
    sh(&user, "install last.cask").succeeds();
    let listed = &sh(&user, "list --json").succeeds().json()[0];
    assert_eq!(
        [&listed["digest"], &listed["previous"], &listed["version"]],
        [&json!(new), &json!(old), &json!("2.0.0")]
    );
    sh(&user, &format!("run files@{old}")).succeeds().says(RAN);
    sh(&user, "run fiels").exits(1).says("did you mean `files`?");
    sh(&user, "run files@sha256:12").exits(2);
}

#[test]
fn an_older_bundle_is_refused_however_fresh_its_signature_and_empty_the_store() {
    let user = user();
    let as_of =
        |version, time: &str| at_version(small("a"), version).edit(|it| it.resolved_as_of = time.parse().unwrap());
    install(&user, &as_of("1.10.0", "2026-02-01T00:00:00Z"));
    publish(&user, &as_of("1.9.0", "2026-03-01T00:00:00Z"), "lower.cask");
    publish(&user, &as_of("1.10.0", "2026-01-01T00:00:00Z"), "earlier.cask");
    fs::remove_dir_all(user.sealcask_home().join("store")).unwrap();
    sh(&user, "install lower.cask").exits(113).says("--allow-downgrade");
    sh(&user, "install earlier.cask").exits(113);
    sh(&user, "install lower.cask --allow-downgrade").succeeds();
    sh(&user, "list").succeeds().prints("1.9.0");
}

#[test]
fn another_signed_bundle_cannot_stand_under_a_name_and_a_faithful_copy_can() {
    let user = user();
    let (wanted, other) = (install(&user, &small("wanted")), install(&user, &runnable("other")));
    sh(&user, &format!("run wanted@{other}")).exits(113).says("is `other`, not `wanted`").never_shows(RAN);
    fs::copy(user.path("last.cask"), user.path("wanted")).unwrap();
    sh(&user, "inspect wanted").succeeds().prints(&wanted.to_string());

    let store = user.sealcask_home().join("store/v1");
    let swapped = ["blobs/HEX", "bundles/HEX/signatures"].map(|file| {
        let [to, from] = [wanted, other].map(|digest| store.join(file.replace("HEX", &digest.hex())));
        let original = fs::read(&to).unwrap();
        fs::copy(from, &to).unwrap();
        (to, original)
    });
    sh(&user, "run wanted").exits(112).never_shows(RAN);
    for (file, original) in swapped {
        fs::remove_file(&file).unwrap();
        fs::write(file, original).unwrap();
    }
    sh(&user, "verify wanted").succeeds();
}

#[test]
fn remove_spares_shared_layers_and_the_last_one_empties_the_store() {
    let user = user();
    install(&user, &small("a"));
    let with_one = stored_files(&user);
    let removed = ["1.0.0", "2.0.0", "3.0.0"].map(|version| install(&user, &at_version(small("b"), version)));
    sh(&user, "remove b").succeeds();
    assert_eq!(stored_files(&user), with_one);
    sh(&user, &format!("verify b@{}", removed[0])).exits(1);
    sh(&user, "verify a").succeeds();
    sh(&user, "remove b").exits(1);
    sh(&user, "remove a").succeeds();
    assert!(stored_files(&user).is_empty());
}

#[test]
fn gc_keeps_the_current_the_previous_and_the_running() {
    let user = user();
    let digests =
        ["1.0.0", "2.0.0", "3.0.0", "4.0.0"].map(|version| install(&user, &at_version(runnable("a"), version)));
    let mut run = user.command(["run", &format!("a@{}", digests[0])]);
    let mut server = run.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(server.stderr.take().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().contains(RAN)));

    let report = sh(&user, "gc --json").succeeds().json();
    assert_eq!((&report["removed"], &report["in_use"]), (&json!([digests[1]]), &json!([digests[0]])));
    assert!(server.wait().unwrap().success());
    assert_eq!(sh(&user, "gc --json").succeeds().json()["removed"], json!([digests[0]]));
    for kept in &digests[2..] {
        sh(&user, &format!("verify a@{kept}")).succeeds();
    }
}
