//! Pushing, pulling and signing in a registry that works.

use std::fs;
use std::sync::Mutex;
use std::sync::mpsc::channel;

use sealcask_manifests::Sha256;
use sealcask_testkit::Run;

use crate::support::front::{Front, Message};
use crate::support::registry::{Registry, fallback_tag};
use crate::support::*;

#[test]
fn a_pushed_bundle_is_pulled_back_byte_for_byte_and_installs() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("team/demo:1");
        let digest = signed(user, "demo.cask", |_| {});
        let pinned = registry.url(&format!("team/demo@{digest}"));
        assert_eq!(sealcask(user, &format!("push demo.cask {url}")).succeeds().stdout.trim(), pinned);
        assert_eq!(sealcask(user, &format!("push demo.cask {url} --json")).succeeds().json()["blobs_sent"], 0);

        sealcask(user, &format!("pull {url} -o pulled.cask")).succeeds().prints(&digest.to_string());
        assert!(fs::read(user.path("pulled.cask")).unwrap() == fs::read(user.path("demo.cask")).unwrap());
        assert_eq!(sealcask(user, &format!("inspect {url} --json")).succeeds().json()["digest"], digest.to_string());
        sealcask(user, &format!("diff demo.cask {url} --fail-on any")).succeeds();
        verify(user, &pinned).succeeds();

        sealcask(user, &format!("install {url}")).exits(111);
        sealcask(user, "list").succeeds().never_shows("demo");
        sealcask(user, "trust add release.pub").succeeds();
        sealcask(user, &format!("install {url}")).succeeds();
        sealcask(user, "list --json").succeeds().prints(&url);
        sealcask(user, &format!("push demo {}", registry.url("from-store:1"))).succeeds();
        verify(user, &registry.url("from-store:1")).succeeds();
        sealcask(user, &format!("run {url}")).exits(2);
        sealcask(user, &format!("pull {} -o x", registry.url("team/demo:2"))).exits(1).says("has no oci://");
    });
}

#[test]
fn a_faithful_mirror_passes_and_another_bundle_in_its_place_does_not() {
    isolated(|user| {
        let (origin, mirror) = (Registry::start(), Registry::start());
        let digest = publish(user, &origin.url("demo:1"));
        let copy = mirror.url("third-party/renamed:stable");
        sealcask(user, &format!("push {} {copy}", origin.url("demo:1"))).succeeds();
        sealcask(user, "trust add release.pub").succeeds();
        sealcask(user, &format!("install {copy}")).succeeds();
        sealcask(user, &format!("verify demo@{digest}")).succeeds();

        let other = signed(user, "other.cask", |manifest| manifest.name = "other".parse().unwrap());
        sealcask(user, &format!("push other.cask {copy}")).succeeds();
        sealcask(user, &format!("install {copy}")).exits(113).says("`demo`");
        fs::copy(mirror.file_of(&other.to_string()), mirror.file_of(&digest.to_string())).unwrap();
        verify(user, &mirror.url(&format!("third-party/renamed@{digest}"))).exits(112);
    });
}

#[test]
fn a_mirror_gets_the_other_referrers_and_theirs() {
    isolated(|user| {
        let (origin, mirror) = (Registry::start(), Registry::start());
        let digest = publish(user, &origin.url("demo:1"));
        let entries = |list: Message| list.json()["manifests"].as_array().unwrap().clone();
        let signatures = entries(origin.manifest("demo", &fallback_tag(digest)));
        let sbom = origin.attach_beside("demo", "1", "application/spdx+json", b"an SBOM", signatures);
        let note = origin.attach_beside("demo", &sbom.to_string(), "text/plain", b"a note on it", Vec::new());

        let front = Front::with_referrers(&mirror.host, 100);
        for copy in [mirror.url("by-tag:1"), front.url("by-api:1")] {
            sealcask(user, &format!("push {} {copy}", origin.url("demo:1"))).succeeds();
            verify(user, &copy).succeeds();
        }
        for (subject, referrer, kind) in [(digest, sbom, "application/spdx+json"), (sbom, note, "text/plain")] {
            let by_api = Message::new(format!("GET /v2/by-api/referrers/{subject}")).send(&front.host);
            for list in [entries(mirror.manifest("by-tag", &fallback_tag(subject))), entries(by_api)] {
                assert!(list.iter().any(|it| it["digest"] == referrer.to_string() && it["artifactType"] == kind));
            }
        }
        assert_eq!(fs::read(mirror.file_of(&Sha256::of(b"an SBOM").to_string())).unwrap(), b"an SBOM");
    });
}

#[test]
fn signatures_go_by_the_referrers_api_where_there_is_one() {
    isolated(|user| {
        let registry = Registry::with_deletes();
        let front = Front::with_referrers(&registry.host, 1);
        let url = front.url("demo:1");
        let digest = publish(user, &url);
        key_pair(user, "second");
        require_all(user, &["release", "second"]);
        sealcask(user, &format!("verify {url} --policy policy.toml")).exits(113);
        sealcask(user, &format!("sign {url} --key second.key")).succeeds();
        sealcask(user, &format!("verify {url} --policy policy.toml")).succeeds();
        assert!(front.count("GET", "?from=1") > 0, "the second page was never read");
        assert_eq!(registry.manifest("demo", &fallback_tag(digest)).line, "404");
    });
}

#[test]
fn signing_again_replaces_the_signature_and_a_refused_delete_is_only_a_warning() {
    isolated(|user| {
        let digest = signed(user, "demo.cask", |_| {});
        // A signature states its time in seconds, and one that is the same as the first replaces nothing.
        std::thread::sleep(std::time::Duration::from_secs(1));
        for (registry, warns) in [(Registry::start(), true), (Registry::with_deletes(), false)] {
            let url = registry.url("demo:1");
            sealcask(user, &format!("push demo.cask {url}")).succeeds();
            let listed = || registry.manifest("demo", &fallback_tag(digest)).json()["manifests"].clone();
            let first = listed();
            let said = sealcask(user, &format!("sign {url} --key release.key")).succeeds().stderr;
            assert_eq!(said.contains("warning: the registry refused to delete"), warns, "{said}");
            assert!(listed().as_array().unwrap().len() == 1 && listed() != first, "{}", listed());
            verify(user, &url).succeeds();
        }
    });
}

#[test]
fn a_signer_who_writes_a_stale_list_does_not_lose_anothers_signature() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:1");
        publish(user, &url);
        let signers = ["release", "slow", "quick"];
        signers.iter().for_each(|name| key_pair(user, name));
        require_all(user, &signers);

        let ((arrive, arrived), (release, released)) = (channel(), channel::<()>());
        let released = Mutex::new(released);
        let front = Front::before(&registry.host, move |request| {
            if request.is("PUT", "/manifests/sha256-") {
                arrive.send(()).unwrap();
                released.lock().unwrap().recv().unwrap_err();
            }
            None
        });
        std::thread::scope(|scope| {
            let slow = scope.spawn(|| sealcask(user, &format!("sign {} --key slow.key", front.url("demo:1"))));
            arrived.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
            let quick = sealcask(user, &format!("sign {url} --key quick.key"));
            drop(release);
            quick.succeeds();
            slow.join().unwrap().succeeds();
        });
        sealcask(user, &format!("verify {url} --policy policy.toml")).succeeds();
    });
}

#[test]
fn plain_http_beyond_loopback_must_be_asked_for() {
    isolated(|user| {
        program(user, "ip address add 192.0.2.1/32 dev lo").run().succeeds();
        let registry = Registry::start();
        signed(user, "demo.cask", |_| {});
        let place = format!("192.0.2.1:{}/demo:1", registry.port);
        sealcask(user, &format!("push demo.cask oci://{place}")).exits(1).says("oci+http://");
        assert_eq!(registry.manifest("demo", "1").line, "404");
        sealcask(user, &format!("push demo.cask oci+http://{place}")).succeeds();
        verify(user, &format!("oci+http://{place}")).succeeds();
    });
}

#[test]
fn a_registry_with_tls_needs_a_certificate_that_is_trusted() {
    isolated(|user| {
        let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -config /dev/null";
        let authority = "-subj /CN=ca -keyout ca.key -out ca.pem -addext basicConstraints=critical,CA:TRUE";
        let leaf =
            "-subj /CN=leaf -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1";
        program(user, &format!("{request} {authority}")).run().succeeds();
        program(user, &format!("{request} {leaf}")).run().succeeds();
        let tls = serde_json::json!({"certificate": user.path("tls.pem"), "key": user.path("tls.key")});
        let registry = Registry::configured(|config| config["http"]["tls"] = tls);
        signed(user, "demo.cask", |_| {});
        let push = format!("push demo.cask {}", registry.url("demo:1"));
        sealcask(user, &push).exits(1).says("SSL_CERT_FILE");
        command(user, &push).env("SSL_CERT_FILE", "ca.pem").run().succeeds();
    });
}
