//! Key files, ours and other tools'.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use sealcask_testkit::{Outcome, Run, User, offline, tool};

use crate::support::{sh, small, stranger};

fn cosign(user: &User, password: &str, line: &str) -> Outcome {
    let mut cosign = offline(tool("cosign"));
    user.configure(&mut cosign).env("COSIGN_PASSWORD", password).args(line.split(' ')).run().succeeds()
}

fn openssl(user: &User, line: &str) {
    user.configure(&mut Command::new(tool("openssl"))).args(line.split(' ')).run().succeeds();
}

fn assert_signs(user: &User, key: &str, public: &str, password: &str) {
    small("a").write(&user.path("a.cask"));
    user.command(["sign", "a.cask", "--key", key]).env("SEALCASK_PASSWORD", password).run().succeeds();
    sh(user, &format!("verify a.cask --key {public}")).succeeds();
}

#[test]
fn a_new_key_is_private_encrypted_and_never_overwritten() {
    let user = stranger();
    sh(&user, "keygen v1.0").succeeds();
    let key = user.read("v1.0.key");
    assert!(key.starts_with("-----BEGIN ENCRYPTED SIGSTORE PRIVATE KEY-----\n"));
    assert_eq!(fs::metadata(user.path("v1.0.key")).unwrap().permissions().mode() & 0o777, 0o600);
    sh(&user, "keygen v1.0").exits(1).says("never overwritten");
    assert_eq!(user.read("v1.0.key"), key);

    user.write("half.pub", "kept");
    sh(&user, "keygen half").exits(1);
    user.command(["keygen", "half2"]).env_remove("SEALCASK_PASSWORD").run().exits(1).says("SEALCASK_PASSWORD");
    assert!(!user.path("half.key").exists() && !user.path("half2.key").exists());
}

#[test]
fn cosign_reads_our_keys_with_and_without_a_password() {
    let user = stranger();
    for (name, password) in [("ed25519", ""), ("ecdsa-p256", "pässword")] {
        user.command(["keygen", name, "--algorithm", name]).env("SEALCASK_PASSWORD", password).run().succeeds();
        let derived = cosign(&user, password, &format!("public-key --key {name}.key")).stdout;
        assert_eq!(derived, user.read(&format!("{name}.pub")));
    }
}

#[test]
fn we_read_cosigns_keys_under_either_label_and_only_with_their_password() {
    let user = stranger();
    cosign(&user, "pässword", "generate-key-pair");
    assert_signs(&user, "cosign.key", "cosign.pub", "pässword");
    sh(&user, "sign a.cask --key cosign.key").exits(1).says("password does not fit").never_shows("throwaway");

    cosign(&user, "", "import-key-pair --key first.key --output-key-prefix imported");
    user.write("old.key", user.read("imported.key").replace("SIGSTORE", "COSIGN").replace('\n', "\r\n"));
    user.command(["sign", "a.cask", "--key", "old.key"]).env_remove("SEALCASK_PASSWORD").run().succeeds();
    sh(&user, "verify a.cask --key first.pub").succeeds();
}

#[test]
fn pkcs8_and_sec1_keys_work_however_they_were_saved() {
    let user = stranger();
    openssl(&user, "pkey -in p256.key -out p256-pkcs8.key");
    let crlf = |text: &str| text.replace('\n', "\r\n").into_bytes();
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (key, public) in [("first.key", "first.pub"), ("p256.key", "p256.pub"), ("p256-pkcs8.key", "p256.pub")] {
        for save in [crlf, utf16] {
            user.write("saved.key", save(&user.read(key)));
            user.write("saved.pub", save(&user.read(public)));
            assert_signs(&user, "saved.key", "saved.pub", "ignored");
        }
    }
}

#[test]
fn the_wrong_kind_of_key_is_named_and_never_shown() {
    let user = stranger();
    small("a").write(&user.path("a.cask"));
    openssl(&user, "ecparam -name secp384r1 -genkey -out p384.key");
    let secret = user.read("first.key").lines().nth(1).unwrap().to_owned();
    sh(&user, "trust add first.key").exits(114).says("this is a private key").never_shows(&secret);
    sh(&user, "sign a.cask --key first.pub").exits(114).says("not a private key");
    sh(&user, "sign a.cask --key p384.key").exits(114).says("neither Ed25519 nor ECDSA P-256");
    assert!(!user.sealcask_home().join("config/policy.toml").exists());
}
