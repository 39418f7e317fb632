//! One signature means one program: a validly signed image is refused if any runtime could read it another way.

use std::fs;

use sealcask_manifests::Sha256;
use sealcask_testkit::User;
use serde_json::json;
use tar::{EntryType, Header};

use crate::forge::{APP, Forge, MANIFEST, Members, gzip, member, pax, tar};
use crate::support::{sh, small, user};

/// A change, the exit code that it earns, and words of the error.
type Case<T> = (fn(&mut T), i32, &'static str);

fn assert_refused(user: &User, code: i32, words: &str) {
    for command in ["verify x.cask", "install x.cask", "sign x.cask --key second.key"] {
        sh(user, command).exits(code).says(words);
    }
    assert_eq!(sh(user, "list --json").json(), json!([]));
}

fn assert_all_refused<T>(cases: &[Case<T>], apply: impl Fn(&mut Forge, fn(&mut T))) {
    let (user, original) = (user(), Forge::of(&small("a")));
    for (change, code, words) in cases {
        let mut forge = original.clone();
        apply(&mut forge, *change);
        forge.signed().write(&user.path("x.cask"));
        assert_refused(&user, *code, words);
    }
}

/// The header of `/cask/app/index.js`, which is the last of the app's three members.
fn script(members: &mut Members) -> &mut Header {
    &mut members[2].0
}

fn long_name(name: &[u8]) -> (tar::Header, Vec<u8>) {
    member(EntryType::GNULongName, "././@LongLink", name)
}

#[test]
fn a_faithful_repacking_passes() {
    let (user, mut forge) = (user(), Forge::of(&small("a")));
    forge.edit_layer(APP, |members| {
        members[2] = member(EntryType::Regular, "short", &members[2].1);
        members.insert(2, long_name(b"./cask/app/index.js\0"));
        members.insert(0, pax("mtime", "1700000000.5"));
    });
    forge.signed().write(&user.path("x.cask"));
    sh(&user, "install x.cask").succeeds();
    sh(&user, "verify a").succeeds();
}

#[test]
fn a_layer_holds_exactly_the_manifests_entries() {
    let cases: &[Case<Members>] = &[
        (|members| members[2].1[0] ^= 1, 112, "/cask/app/index.js"),
        (|members| members[2] = member(EntryType::Regular, "cask/app/index.js", b"longer"), 112, "a file of 6 bytes"),
        (|members| drop(members.pop()), 112, "missing"),
        (|members| members.push(member(EntryType::Regular, "cask/app/more.js", b"")), 112, "more.js"),
        (|members| members.push(members[2].clone()), 112, "index.js"),
        (|members| members.insert(1, member(EntryType::Regular, "cask/app/.wh..wh..opq", b"")), 112, ".wh."),
        (|members| members.push(member(EntryType::Regular, "cask/runtime/bin/alias/x", b"")), 112, "alias/x"),
        (|members| members[1] = member(EntryType::Regular, "cask/app/empty/", b""), 112, "empty/"),
        (|members| script(members).set_mode(0o4644), 112, "mode 4644"),
        (|members| script(members).set_uid(65532), 114, "not owned by root"),
        (|members| members[1].0.set_entry_type(EntryType::Link), 114, "hard link"),
        (|members| members[1].0.set_entry_type(EntryType::Char), 114, "device"),
        (|members| members.insert(2, pax("SCHILY.xattr.security.capability", "x")), 114, "xattr"),
    ];
    assert_all_refused(cases, |forge, change| forge.edit_layer(APP, change));
}

#[test]
fn a_header_that_readers_take_differently_is_refused() {
    let cases: &[Case<Members>] = &[
        (|members| members.insert(2, pax("path", "cask/app/other.js")), 112, "other.js"),
        (|members| members.insert(2, pax("size", "0000")), 114, "overrides its size"),
        (|members| members.insert(2, pax("GNU.sparse.name", "etc/x")), 114, "overrides its size"),
        (|members| members.insert(2, pax("path", "cask/app/a\nb")), 114, "broken PAX record"),
        (|members| members.insert(2, pax("mtime", "0\n14 path=etc/x")), 114, "broken PAX record"),
        (|members| members.insert(2, pax("uid", "65532")), 114, "`uid`"),
        (|members| members.insert(0, member(EntryType::XGlobalHeader, "g", b"")), 114, "special"),
        (|members| members.insert(2, long_name(b"cask/app/index.js\0x\0")), 114, "ambiguous long name"),
        (|members| members.insert(2, long_name(b"\0")), 114, "ambiguous long name"),
        (|members| members[0].0.set_size(512), 114, "with content"),
        (
            |members| {
                members.insert(2, pax("path", "cask/app/index.js"));
                members.insert(2, long_name(b"etc/motd"));
            },
            114,
            "overridden twice",
        ),
        (
            |members| {
                members[1] = member(EntryType::Regular, "cask/app/empty", b"");
                members[1].0.as_mut_bytes()[345] = b'x';
            },
            114,
            "readers disagree",
        ),
    ];
    assert_all_refused(cases, |forge, change| forge.edit_layer(APP, change));
}

#[test]
fn nothing_hides_behind_a_layers_end_or_its_diff_id() {
    fn hidden() -> Vec<u8> {
        tar(vec![member(EntryType::Regular, "cask/app/index.js", b"other")])
    }
    let cases: &[Case<Forge>] = &[
        (|forge| forge.set_tar(APP, &[forge.tar(APP), hidden()].concat()), 114, "after the archive's end"),
        (|forge| forge.layers[APP].extend(gzip(&hidden())), 114, "after a layer's gzip stream"),
        (|forge| forge.layers[APP].truncate(40), 114, "gzip"),
        (|forge| forge.config["rootfs"]["diff_ids"][1] = json!(Sha256::of(b"")), 112, "a layer's tar"),
        (|forge| forge.edit_layer(MANIFEST, |all| all.push(member(EntryType::Regular, "x", b""))), 112, "`/x`"),
        (|forge| forge.edit_layer(MANIFEST, |all| all[0].1[20] ^= 1), 112, "the manifest does not match"),
        (|forge| forge.image["layers"][APP]["urls"] = json!(["https://example.com"]), 114, "`urls`"),
        (|forge| forge.image["layers"][APP]["annotations"] = json!({"toc.digest": "x"}), 114, "plain gzip layers"),
        (|forge| forge.image["annotations"] = json!({"run.oci.handler": "wasm"}), 114, "annotation"),
        (|forge| forge.image["Layers"] = json!([]), 114, "`Layers`"),
    ];
    assert_all_refused(cases, |forge, change| change(forge));
}

#[test]
fn the_config_and_both_hashes_agree_with_the_manifest() {
    fn replace_hash(forge: &mut Forge, hex: String) {
        forge.edit_manifest(|text| text.replace(&hex, &"0".repeat(64)));
    }
    let cases: &[Case<Forge>] = &[
        (|forge| forge.config["config"]["Entrypoint"] = json!(["/cask/runtime/bin/engine"]), 112, "entry point"),
        (|forge| forge.config["config"]["Env"] = json!(["HOME=/cask/home", "LD_PRELOAD=x"]), 112, "env"),
        (|forge| forge.config["config"]["User"] = json!("0"), 112, "user"),
        (|forge| forge.config["config"]["WorkingDir"] = json!("/"), 112, "working folder"),
        (|forge| forge.config["architecture"] = json!("s390x"), 112, "platform"),
        (|forge| forge.config["config"]["Cmd"] = json!(["--eval"]), 114, "`Cmd`"),
        (|forge| forge.config["config"]["Volumes"] = json!({"/cask/app": {}}), 114, "`Volumes`"),
        (|forge| forge.config["config"]["Healthcheck"] = json!({"Test": ["CMD", "x"]}), 114, "`Healthcheck`"),
        (|forge| forge.config["config"]["entrypoint"] = json!(["/x"]), 114, "`entrypoint`"),
        (|forge| forge.config["config"]["Labels"]["io.containers.capabilities"] = json!("ALL"), 114, "label"),
        (|forge| replace_hash(forge, Sha256::of(b"base\n").hex()), 112, "sha256:0000"),
        (|forge| replace_hash(forge, sealcask_manifests::Blake3::of(b"base\n").hex()), 112, "blake3:0000"),
        (|forge| forge.edit_manifest(|text| text.replacen('{', r#"{"name":"b","#, 1)), 114, "duplicate field `name`"),
        (
            |forge| {
                forge.edit_manifest(|text| {
                    text.replace(r#""packages":[]"#, r#""packages":[["pkg:npm/a@1","app","/cask"]]"#)
                })
            },
            114,
            "expected an object",
        ),
        (
            |forge| forge.config["rootfs"] = json!(["layers", forge.config["rootfs"]["diff_ids"]]),
            114,
            "expected an object",
        ),
    ];
    assert_all_refused(cases, |forge, change| change(forge));
}

#[test]
fn the_file_offers_other_tools_no_second_image() {
    let (user, mut forge) = (user(), Forge::of(&small("a")));
    forge.signed();
    let with = |extra: (Header, Vec<u8>)| [forge.members(|_| ()), vec![extra]].concat();
    let named_referrer =
        forge.members(|index| index["manifests"][1]["annotations"] = json!({"org.opencontainers.image.ref.name": "a"}));
    for (members, words) in [
        (with(member(EntryType::Regular, "index.json", b"{}")), "twice"),
        (with(member(EntryType::Regular, "blobs/../index.json", b"{}")), "no part of"),
        (with(member(EntryType::Regular, "manifest.json", b"[]")), "no part of"),
        (forge.members(|index| index["Manifests"] = json!([])), "`Manifests`"),
        (named_referrer, "2 images"),
    ] {
        fs::write(user.path("x.cask"), tar(members)).unwrap();
        assert_refused(&user, 114, words);
    }
}
