//! Which signatures count, and the exit code of each refusal.

use std::fs;
use std::process::Stdio;

use sealcask_testkit::Run;
use serde_json::json;

use crate::forge::{APP, Forge, OUR_PREDICATE};
use crate::support::{RAN, publish, runnable, sh, small, stored_files, stranger, user, with_own_mounts};

#[test]
fn good_unsigned_untrusted_tampered_and_malformed_bundles_each_have_their_code() {
    let (user, fixture) = (user(), runnable("a"));
    publish(&user, &fixture, "good.cask");
    fixture.write(&user.path("unsigned.cask"));
    Forge::of(&fixture).sign_at("second", "").write(&user.path("untrusted.cask"));
    let mut bytes = fs::read(user.path("good.cask")).unwrap();
    user.write("cut.cask", &bytes[..bytes.len() / 2]);
    user.write("empty.cask", "");
    user.write("text.cask", "not a bundle\n".repeat(100));
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    user.write("tampered.cask", bytes);

    for (file, code) in
        [("unsigned", 110), ("untrusted", 111), ("tampered", 112), ("cut", 114), ("empty", 114), ("text", 114)]
    {
        for command in ["verify", "install", "run"] {
            sh(&user, &format!("{command} {file}.cask")).exits(code).says("help:").never_shows(RAN);
        }
    }
    assert_eq!(stored_files(&user), [] as [std::path::PathBuf; 0]);
    sh(&user, "run good.cask").succeeds().says(RAN);
    sh(&user, "install good.cask").succeeds();
    sh(&user, "install tampered.cask").exits(112);
    sh(&user, "sign tampered.cask --key first.key").exits(112);
    sh(&user, "run a").succeeds().says(RAN);
}

#[test]
fn with_no_policy_nothing_is_trusted() {
    let user = stranger();
    publish(&user, &small("a"), "a.cask");
    sh(&user, "verify a.cask").exits(111).says("there is no policy");
    sh(&user, "verify a.cask --key second.pub").exits(111);
    sh(&user, "verify a.cask --key second.pub --key first.pub").succeeds();
}

#[test]
fn signing_keeps_the_digest_and_one_signature_for_each_signer() {
    let user = stranger();
    let digest = small("a").write(&user.path("a.cask"));
    assert_eq!(sh(&user, "inspect a.cask --json").succeeds().json()["signatures"], json!([]));
    let signers = ["first", "second", "p256", "first"].map(|key| {
        user.command(["sign", "a.cask", "--key", &format!("{key}.key")]).stderr(Stdio::null()).spawn().unwrap()
    });
    assert!(signers.into_iter().all(|mut signer| signer.wait().unwrap().success()));
    let report = sh(&user, "inspect a.cask --json").succeeds().json();
    assert_eq!((&report["digest"], report["signatures"].as_array().unwrap().len()), (&json!(digest), 3));
    for key in ["first", "second", "p256"] {
        sh(&user, &format!("verify a.cask --key {key}.pub")).succeeds();
    }
}

#[test]
fn a_signature_counts_only_for_its_image_its_purpose_and_its_key() {
    let (user, original) = (user(), Forge::of(&small("a")));
    let verify = |change: fn(&mut Forge)| {
        let mut forge = original.clone();
        change(&mut forge);
        forge.write(&user.path("x.cask"));
        sh(&user, "verify x.cask")
    };
    verify(|forge| _ = forge.signed()).succeeds();
    verify(|forge| _ = forge.sign("first", &forge.statement("https://sigstore.dev/cosign/sign/v1", json!({}))))
        .succeeds();
    verify(|forge| _ = forge.sign("first", &forge.statement("https://cyclonedx.org/bom", json!({}))))
        .exits(111)
        .says("attestation");
    verify(|forge| forge.signed().edit_layer(APP, |members| members[0].0.set_mtime(1)))
        .exits(111)
        .says("another image");
    verify(|forge| {
        let hint = forge.clone().signed().signatures[0]["verificationMaterial"].clone();
        forge.sign("second", &forge.statement(OUR_PREDICATE, json!({}))).signatures[0]["verificationMaterial"] = hint;
    })
    .exits(111)
    .says("not valid");
    verify(|forge| forge.signed().signatures.push(json!({"junk": "from anyone"}))).succeeds();
}

#[test]
fn reading_and_signing_need_no_writable_home() {
    let user = stranger();
    small("a").write(&user.path("a.cask"));
    let script = r#"mkdir home; mount -t tmpfs -o ro none home; unset SEALCASK_HOME SEALCASK_CACHE; export HOME="$PWD/home"
        "$0" inspect a.cask; "$0" sign a.cask --key first.key; "$0" verify a.cask --key first.pub"#;
    with_own_mounts(&user, script).succeeds().prints("verified a 1.0.0");
}

#[test]
fn a_bundles_own_text_cannot_drive_the_terminal() {
    let user = user();
    let fixture =
        small("a").file("/cask/app/\u{1b}[2J", "").edit(|manifest| manifest.version = "1\u{1b}[2J\nsigner: me".into());
    publish(&user, &fixture, "a.cask");
    for command in
        ["inspect a.cask", "inspect a.cask --files", "verify a.cask", "install a.cask", "list", "list --json"]
    {
        user.command(command.split(' ')).run().succeeds().never_shows("\u{1b}").never_shows("\nsigner: me");
    }
}
