//! The format does not drift, and other tools read it.

use std::fs;
use std::process::Command;

use sealcask_manifests::{Platform, Sha256};
use sealcask_testkit::{Fixture, Run, repository, tool};

use crate::forge::Forge;
use crate::support::{noise, publish, sh, small, stranger};

const HELLO: &str = "sha256:f6a3c9fe665603a9bbb828d66e8fb2941c40292ccf439ef0a92298183f947992";
const WRITTEN: &str = "sha256:b5f2b55db7eb5695b84d1b5939a9b2933fd1ad78c5b12a7e856809d092386553";

/// Text, noise and zeros over a dozen gzip chunks, with names that need PAX records.
fn varied() -> Fixture {
    let text: String = (0..60_000_u64).map(|line| format!("line {} of {}\n", line * line % 977, line % 31)).collect();
    small("varied")
        .file("/cask/app/data", [text.as_bytes(), &noise(1, 300_000), &vec![0; 10 << 20]].concat())
        .file(&format!("/cask/app/{}/ünï.txt", "long".repeat(40)), "long")
        .link("/cask/app/far", &"../".repeat(50))
        .edit(|manifest| manifest.platform = Platform::Amd64)
}

#[test]
fn the_first_format_still_verifies() {
    let (user, folder) = (stranger(), repository().join("testdata/format-1"));
    let verify = user.command(["verify", "hello.cask", "--policy", "policy.toml", "--json"]).current_dir(folder).run();
    let report = verify.succeeds().json();
    assert_eq!(report["digest"], HELLO);
    assert_eq!(report["signers"].as_array().unwrap().len(), 2);
}

/// A change here changes the digest of every bundle, so it needs a new version of the packing rules.
#[test]
fn the_writer_gives_the_same_digest_on_any_number_of_threads() {
    let (user, fixture) = (stranger(), varied());
    let written = [1, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert_eq!(pool.install(|| fixture.write(&user.path("x.cask"))).to_string(), WRITTEN);
        Sha256::of(&fs::read(user.path("x.cask")).unwrap())
    });
    assert_eq!(written[0], written[1]);
}

#[test]
fn bundles_share_their_base_and_runtime_layers() {
    let (one, other) = (Forge::of(&small("one")), Forge::of(&small("other")));
    let same: Vec<bool> = one.layers.iter().zip(&other.layers).map(|(one, other)| one == other).collect();
    assert_eq!(same, [true, true, false, false]);
}

#[test]
fn gnu_tar_unpacks_a_layer_and_may_repack_the_bundle() {
    let user = stranger();
    let digest = publish(&user, &varied(), "x.cask");
    let app =
        sh(&user, "inspect x.cask --json").succeeds().json()["layers"][2]["digest"].as_str().unwrap().replace(':', "/");
    let script = format!("mkdir x; tar -xf x.cask -C x; tar -xzf x/blobs/{app}; tar -cf y.cask -C x .");
    user.configure(&mut Command::new(tool("sh"))).args(["-ec", &script]).run().succeeds();
    assert_eq!(user.read(&format!("cask/app/{}/ünï.txt", "long".repeat(40))), "long");
    assert_eq!(fs::read_link(user.path("cask/app/far")).unwrap().to_str(), Some(&*"../".repeat(50)));
    sh(&user, "verify y.cask --key first.pub").succeeds().prints(&digest.to_string());
}
