//! Input past each limit is refused by name, within a bound on memory that the kernel enforces.

use std::process::Command;

use flate2::{Compress, Compression, FlushCompress};
use sealcask_testkit::{Run, tool};
use tar::EntryType;

use crate::forge::{APP, Forge, MANIFEST, gzip, member, pax, tar};
use crate::support::{small, user};

fn assert_refused(change: impl FnOnce(&mut Forge), code: i32, words: &str) {
    let (user, mut forge) = (user(), Forge::of(&small("a")));
    change(&mut forge);
    forge.signed().write(&user.path("x.cask"));
    for command in ["verify", "install"] {
        let mut limited = Command::new(tool("prlimit"));
        user.configure(&mut limited).env("RAYON_NUM_THREADS", "2").arg(format!("--data={}", 256 << 20));
        limited.arg(user.binary()).args([command, "x.cask"]).run().exits(code).says(words);
    }
}

/// A gzip stream of `start` and then `mebibytes` of zeros. No reader should get to its missing end.
fn bomb(start: &[u8], mebibytes: usize) -> Vec<u8> {
    let deflate = |bytes: &[u8]| {
        let mut output = Vec::with_capacity(1 << 20);
        Compress::new(Compression::best(), false).compress_vec(bytes, &mut output, FlushCompress::Sync).unwrap();
        output
    };
    [gzip(b"")[..10].to_vec(), deflate(start), deflate(&vec![0; 1 << 20]).repeat(mebibytes)].concat()
}

/// Replaces a layer with its first `kept` bytes, a header that announces `mebibytes`, and that many zeros.
fn announce(forge: &mut Forge, layer: usize, kept: usize, (mut header, _): (tar::Header, Vec<u8>), mebibytes: usize) {
    header.set_size((mebibytes as u64) << 20);
    header.set_cksum();
    forge.layers[layer] = bomb(&[&forge.tar(layer)[..kept], header.as_bytes()].concat(), mebibytes);
}

fn file(path: &str) -> (tar::Header, Vec<u8>) {
    member(EntryType::Regular, path, b"")
}

#[test]
fn a_bomb_is_refused_wherever_it_is_hidden() {
    assert_refused(|forge| announce(forge, APP, 512, file("cask/app/empty"), 9 << 10), 114, "8GiB unpacked");
    assert_refused(|forge| announce(forge, APP, 512, file("cask/app/empty"), 7 << 10), 112, "a file of 0 bytes");
    assert_refused(|forge| announce(forge, APP, 0, pax("path", "cask/app"), 4 << 10), 114, "16KiB");
    assert_refused(|forge| forge.layers[APP] = bomb(&forge.tar(APP), 9 << 10), 114, "after the archive's end");
}

#[test]
fn a_manifest_past_its_size_is_not_read() {
    assert_refused(|forge| announce(forge, MANIFEST, 0, file("cask/manifest.json"), 129), 114, "128MiB");
}

#[test]
fn a_manifest_cannot_swell_in_memory() {
    let swelling = format!(r#"{{"extensions":{{"a":[{}0]}},"#, r#"{"":0},"#.repeat(600_000));
    assert_refused(|forge| forge.edit_manifest(|text| text.replacen('{', &swelling, 1)), 114, "JSON values");
}

#[test]
fn too_many_files_are_refused() {
    let folders: String =
        (0..500_000).map(|n| format!(r#"{{"path":"/{n:06}","type":"folder","mode":493}},"#)).collect();
    let add = |text: String| text.replace(r#""files":["#, &format!(r#""files":[{folders}"#));
    assert_refused(|forge| forge.edit_manifest(add), 114, "500000 files");
}

#[test]
fn too_many_bytes_are_refused_before_any_is_read() {
    let claim = |text: String| text.replace(r#""size":0"#, &format!(r#""size":{}"#, 8_u64 << 30));
    assert_refused(|forge| forge.edit_manifest(claim), 114, "8GiB unpacked");
}

#[test]
fn too_many_signatures_are_refused() {
    let junk = |count: u32| move |forge: &mut Forge| forge.signatures.extend((0..count).map(serde_json::Value::from));
    assert_refused(junk(64), 114, "64 signatures");
    assert_refused(junk(3000), 114, "signatures");
}

#[test]
fn deep_json_is_refused() {
    let deep = format!(r#"{{"extensions":{{"a":{}{}}},"#, "[".repeat(100_000), "]".repeat(100_000));
    assert_refused(|forge| forge.edit_manifest(|text| text.replacen('{', &deep, 1)), 114, "128 deep");
}

#[test]
fn a_large_document_is_refused() {
    assert_refused(|forge| forge.config["config"]["User"] = "x".repeat(2 << 20).into(), 114, "1MiB");
    let user = user();
    let layout = member(EntryType::Regular, "oci-layout", sealcask_verifier::oci::LAYOUT);
    user.write("x.cask", tar(vec![layout, member(EntryType::Regular, "index.json", &vec![b' '; 2 << 20])]));
    user.sealcask(&["inspect", "x.cask"]).exits(114).says("1MiB");
}
