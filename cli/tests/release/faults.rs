//! Registries that are busy, broken or lying.

use std::collections::HashSet;
use std::fs;
use std::sync::Mutex;

use serde_json::json;

use crate::support::front::{Front, Message, OCI_INDEX, OCI_MANIFEST};
use crate::support::registry::{Registry, fallback_tag};
use crate::support::*;

fn app_layer(registry: &Registry) -> String {
    registry.manifest("demo", "1").json()["layers"][2]["digest"].as_str().unwrap().to_owned()
}

#[test]
fn a_busy_registry_is_tried_again_at_every_step() {
    isolated(|user| {
        let registry = Registry::start();
        let refused = Mutex::new(HashSet::new());
        let front = Front::before(&registry.host, move |request| {
            // The method, and `blobs`, `manifests`, `referrers` or `tags`.
            let step = (request.line[..4].to_owned(), request.path().split('/').nth(3).map(str::to_owned));
            refused.lock().unwrap().insert(step).then(|| Message::new(429))
        });
        publish(user, &front.url("demo:1"));
        verify(user, &front.url("demo:1")).succeeds();
    });
}

#[test]
fn an_upload_that_the_registry_has_lost_is_started_again() {
    isolated(|user| {
        let registry = Registry::start();
        let answers = Mutex::new([503, 404].into_iter());
        let front = Front::before(&registry.host, move |request| {
            request.is("PUT", "/uploads/").then(|| answers.lock().unwrap().next().map(Message::new))?
        });
        publish(user, &front.url("demo:1"));
        verify(user, &registry.url("demo:1")).succeeds();
    });
}

#[test]
fn a_registrys_error_is_never_taken_for_an_unsigned_bundle() {
    isolated(|user| {
        let registry = Registry::start();
        publish(user, &registry.url("demo:1"));
        let faults = [
            ("/referrers/", Message::new(429).header("retry-after", 3600), "429"),
            ("/referrers/", Message::new(200).body("text/html", "<p>Sign in</p>"), "not an index"),
            ("/manifests/sha256-", Message::new(503).header("retry-after", 3600), "503"),
            ("/manifests/sha256-", Message::new(401), "401"),
        ];
        for (path, answer, cause) in faults {
            let front = Front::before(&registry.host, move |request| request.is("GET", path).then(|| answer.clone()));
            verify(user, &front.url("demo:1")).exits(1).says(cause).never_shows("unsigned");
            sealcask(user, &format!("pull {} -o pulled.cask", front.url("demo:1"))).exits(1);
            assert!(!user.path("pulled.cask").exists());
        }
        let listed = serde_json::json!({"manifests": [{"digest": sealcask_manifests::Sha256::of(b"an SBOM")}]});
        let front = Front::before(&registry.host, move |request| match request.is("GET", "/referrers/") {
            true => Some(Message::new(200).body("application/json", listed.to_string())),
            false => request.is("GET", "/manifests/sha256-").then(|| Message::new(503).header("retry-after", 3600)),
        });
        verify(user, &front.url("demo:1")).exits(1).says("503");
        unsigned(user, "bare.cask", |_| {});
        sealcask(user, &format!("push bare.cask {}", registry.url("bare:1"))).succeeds().says("unsigned");
        verify(user, &registry.url("bare:1")).exits(110);
    });
}

#[test]
fn the_image_itself_under_the_signatures_tag_is_noticed() {
    isolated(|user| {
        let registry = Registry::start();
        let upstream = registry.host.clone();
        let front = Front::start(move |request| {
            Message { line: request.line.replace("/sha256-", "/sha256:"), ..request.clone() }.send(&upstream)
        });
        signed(user, "demo.cask", |_| {});
        let push = |url: String| sealcask(user, &format!("push demo.cask {url}"));
        push(front.url("demo:1")).exits(1).says("with the image itself");
        assert_eq!(registry.manifest("demo", "1").line, "404", "the tag moved to an image with no signature");
        push(registry.url("demo:1")).succeeds();
        verify(user, &front.url("demo:1")).exits(1).says("with the image itself").never_shows("unsigned");
    });
}

#[test]
fn a_changed_layer_is_neither_installed_nor_written() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:1");
        publish(user, &url);
        let layer = registry.file_of(&app_layer(&registry));
        let mut bytes = fs::read(&layer).unwrap();
        bytes[5000] ^= 1;
        fs::write(layer, bytes).unwrap();
        sealcask(user, "trust add release.pub").succeeds();
        user.write("kept.cask", "earlier");
        for line in [format!("verify {url}"), format!("install {url}"), format!("pull {url} -o kept.cask")] {
            sealcask(user, &line).exits(112);
        }
        assert_eq!(user.read("kept.cask"), "earlier");
        sealcask(user, "list").succeeds().never_shows("demo");
    });
}

#[test]
fn a_download_that_breaks_off_goes_on_from_there() {
    isolated(|user| {
        let registry = Registry::start();
        publish(user, &registry.url("demo:1"));
        for honours_ranges in [true, false] {
            let (layer, upstream) = (app_layer(&registry), registry.host.clone());
            let front = Front::start(move |request| {
                let mut request = request.clone();
                let is_first = request.is("GET", &layer) && !request.headers.contains_key("range");
                request.headers.retain(|name, _| honours_ranges || name != "range");
                let mut response = request.send(&upstream);
                response.body.truncate(if is_first { 50_000 } else { usize::MAX });
                response
            });
            verify(user, &front.url("demo:1")).succeeds();
            assert!(front.seen().iter().any(|it| it.headers.get("range").is_some_and(|it| it == "bytes=50000-")));
        }
    });
}

#[test]
fn what_a_registry_may_send_is_bounded() {
    isolated(|user| {
        let registry = Registry::start();
        let digest = publish(user, &registry.url("demo:1"));
        let index = |count| json!({"manifests": vec![json!({"digest": digest}); count]}).to_string();
        let faults = [
            ("/manifests/1".to_owned(), Message::new(200).body(OCI_MANIFEST, vec![b' '; 5 << 20]), 114),
            (fallback_tag(digest), Message::new(200).body(OCI_INDEX, index(300)), 114),
            (
                "/referrers/".into(),
                Message::new(200).body(OCI_INDEX, index(0)).header("link", "<?more>; rel=next"),
                114,
            ),
            ("/blobs/".into(), Message::new(200).body("text/plain", vec![0; 5 << 20]), 112),
            ("/blobs/".into(), Message::new(307).header("location", "?again"), 1),
        ];
        for (path, answer, code) in faults {
            let front = Front::before(&registry.host, move |request| request.is("GET", &path).then(|| answer.clone()));
            verify(user, &front.url("demo:1")).exits(code);
        }
    });
}
