//! The real cosign and skopeo on our bundles, and we on their work.

use sealcask_testkit::{Run, User};

use crate::support::front::Front;
use crate::support::registry::{Registry, fallback_tag};
use crate::support::*;

/// Gives the flags that keep cosign from any log or other service.
pub(crate) fn cosign_alone(user: &User) -> &'static str {
    program(user, "cosign signing-config create --out signing.json").run().succeeds();
    program(user, "cosign trusted-root create --out empty-root.json").run().succeeds();
    "--yes --signing-config signing.json --trusted-root empty-root.json"
}

#[test]
fn cosign_accepts_our_signature_and_we_accept_its() {
    isolated(|user| {
        let registry = Registry::start();
        let front = Front::with_referrers(&registry.host, 100);
        let alone = cosign_alone(user);
        sealcask(user, "keygen ours").succeeds();
        program(user, "cosign generate-key-pair --output-key-prefix theirs").run().succeeds();
        require_all(user, &["ours", "theirs"]);
        let digest = unsigned(user, "demo.cask", |_| {});
        sealcask(user, "sign demo.cask --key ours.key").succeeds();

        for repository in [format!("{}/by-tag", registry.host), format!("{}/by-api", front.host)] {
            let image = format!("{repository}@{digest}");
            let cosign_verify = |key: &str| {
                program(user, &format!("cosign verify --key {key} --insecure-ignore-tlog {image}")).run().code
                    == Some(0)
            };
            sealcask(user, &format!("push demo.cask oci://{repository}:1")).succeeds();
            assert_eq!((cosign_verify("ours.pub"), cosign_verify("theirs.pub")), (true, false));
            program(user, &format!("cosign sign {alone} --key theirs.key {image}")).run().succeeds();
            sealcask(user, &format!("pull oci://{repository}:1 -o pulled.cask")).succeeds();
            sealcask(user, "verify pulled.cask --policy policy.toml").succeeds();
        }
    });
}

#[test]
fn each_reads_the_others_private_keys() {
    isolated(|user| {
        sealcask(user, "keygen ours").succeeds();
        assert_eq!(program(user, "cosign public-key --key ours.key").run().succeeds().stdout, user.read("ours.pub"));
        program(user, "cosign generate-key-pair --output-key-prefix release").run().succeeds();
        unsigned(user, "demo.cask", |_| {});
        sealcask(user, "sign demo.cask --key release.key").succeeds();
        verify(user, "demo.cask").succeeds();
    });
}

#[test]
fn an_attestation_is_no_signature_and_outlives_one_by_the_same_key() {
    isolated(|user| {
        let registry = Registry::with_deletes();
        let (url, alone) = (registry.url("demo:1"), cosign_alone(user));
        program(user, "cosign generate-key-pair --output-key-prefix release").run().succeeds();
        let image = format!("{}/demo@{}", registry.host, unsigned(user, "demo.cask", |_| {}));
        sealcask(user, &format!("push demo.cask {url}")).succeeds();
        user.write("sbom.json", sealcask(user, "inspect demo.cask --sbom").succeeds().stdout);
        let attest = format!("cosign attest {alone} --key release.key --type cyclonedx --predicate sbom.json {image}");
        program(user, &attest).run().succeeds();
        verify(user, &url).exits(111);
        let pulled = sealcask(user, &format!("pull {url} -o pulled.cask --json")).succeeds().json();
        assert_eq!((&pulled["signatures"], &pulled["attestations"]), (&0.into(), &1.into()));
        sealcask(user, &format!("push pulled.cask {}", registry.url("copy:1"))).succeeds().says("is unsigned");

        sealcask(user, &format!("sign {url} --key release.key")).succeeds();
        verify(user, &url).succeeds();
        let check =
            format!("cosign verify-attestation --key release.pub --insecure-ignore-tlog --type cyclonedx {image}");
        program(user, &check).run().succeeds();

        sealcask(user, &format!("pull {url} -o pulled.cask")).succeeds();
        sealcask(user, "sign pulled.cask --key release.key").succeeds();
        let pulled = sealcask(user, "inspect pulled.cask --json").succeeds().json();
        assert_eq!(pulled["signatures"].as_array().unwrap().len(), 2);
    });
}

#[test]
fn a_file_that_cosign_signed_with_a_key_and_no_log_is_checked() {
    isolated(|user| {
        let alone = cosign_alone(user);
        program(user, "cosign generate-key-pair").run().succeeds();
        key_pair(user, "stranger");
        user.write("a.txt", "hello");
        user.write("b.txt", "hellO");
        user.write("note.json", "{}");
        for making in ["sign-blob", "attest-blob --predicate note.json --type https://example.test/note"] {
            program(user, &format!("cosign {making} {alone} --key cosign.key --bundle a.json a.txt")).run().succeeds();
            let check = |rest: &str| sealcask(user, &format!("verify-file --signature a.json {rest}"));
            check("a.txt --key cosign.pub").succeeds().prints("in no transparency log");
            check(&format!("{} --key cosign.pub", sealcask_manifests::Sha256::of(b"hello"))).succeeds();
            check("a.txt --key cosign.pub --require-log").exits(111);
            check("a.txt --key stranger.pub").exits(111);
            check("a.txt --identity a --issuer b").exits(111);
            check("b.txt --key cosign.pub").exits(112);
        }
    });
}

#[test]
fn skopeo_copies_a_bundle_and_keeps_its_digest() {
    isolated(|user| {
        let registry = Registry::start();
        let digest = signed(user, "demo.cask", |_| {});
        let copy = "skopeo --insecure-policy copy --dest-tls-verify=false oci-archive:demo.cask:demo";
        program(user, &format!("{copy} docker://{}/demo:1", registry.host)).run().succeeds();
        let url = registry.url(&format!("demo@{digest}"));
        verify(user, &url).exits(110);
        sealcask(user, &format!("push demo.cask {url}")).succeeds().says("0 blob(s) sent");
        verify(user, &url).succeeds();
    });
}

#[test]
fn syft_reads_a_signed_bundle() {
    isolated(|user| {
        let metadata = br#"{"name": "inside", "version": "1.2.3"}"#.to_vec();
        let fixture =
            sealcask_testkit::Fixture::new("demo").file("/cask/app/node_modules/inside/package.json", metadata);
        fixture.write(&user.path("demo.cask"));
        key_pair(user, "release");
        sealcask(user, "sign demo.cask --key release.key").succeeds();
        verify(user, "demo.cask").succeeds();
        for source in ["oci-archive:demo.cask", "demo.cask"] {
            let mut syft = program(user, &format!("syft scan {source} --output purls"));
            syft.env("SYFT_CHECK_FOR_APP_UPDATE", "false").run().succeeds().prints("pkg:npm/inside@1.2.3");
        }
    });
}

#[test]
fn a_signature_in_cosign_2s_format_is_named_and_mirrored() {
    isolated(|user| {
        let (origin, mirror) = (Registry::start(), Registry::start());
        program(user, "cosign generate-key-pair --output-key-prefix release").run().succeeds();
        let digest = unsigned(user, "demo.cask", |_| {});
        sealcask(user, &format!("push demo.cask {}", origin.url("demo:1"))).succeeds();
        let as_of_old = "--yes --new-bundle-format=false --use-signing-config=false --tlog-upload=false";
        program(user, &format!("cosign sign {as_of_old} --key release.key {}/demo@{digest}", origin.host))
            .run()
            .succeeds();

        let tag = format!("{}.sig", fallback_tag(digest));
        verify(user, &origin.url("demo:1")).exits(111).says("cosign 2").says(&tag).never_shows("unsigned");
        sealcask(user, &format!("install {}", origin.url("demo:1"))).exits(111).says("cosign 2");
        let push = format!("push {} {}", origin.url("demo:1"), mirror.url("demo:1"));
        sealcask(user, &push).succeeds().says("cosign 2").never_shows("unsigned");
        let check = "cosign verify --new-bundle-format=false --key release.pub --insecure-ignore-tlog";
        program(user, &format!("{check} {}/demo@{digest}", mirror.host)).run().succeeds();
    });
}
