//! How hosted registries that lack the referrers API depart from the specification, played before a real one.

use sealcask_testkit::User;

use crate::support::front::{Front, Message};
use crate::support::registry::Registry;
use crate::support::*;

/// Pushes an unsigned bundle, for which `verify` must exit with `unsigned_code`, and then has two signers sign it.
fn release_through(user: &User, front: &Front, unsigned_code: i32) {
    let url = front.url("demo:1");
    unsigned(user, "demo.cask", |_| {});
    ["release", "second"].iter().for_each(|name| key_pair(user, name));
    require_all(user, &["release", "second"]);
    sealcask(user, &format!("push demo.cask {url}")).succeeds();
    verify(user, &url).exits(unsigned_code);
    sealcask(user, &format!("sign {url} --key second.key")).succeeds();
    sealcask(user, "sign demo.cask --key release.key").succeeds();
    sealcask(user, &format!("push demo.cask {url}")).succeeds();
    sealcask(user, &format!("verify {url} --policy policy.toml")).succeeds();
}

#[test]
fn gitlab_gives_the_image_for_a_missing_tag_and_claims_to_list_referrers() {
    isolated(|user| {
        let registry = Registry::start();
        let upstream = registry.host.clone();
        let front = Front::start(move |request| match request.send(&upstream) {
            missing if missing.line == "404" && request.is("GET", "/manifests/sha256-") => {
                Message { line: request.line.replace("/sha256-", "/sha256:"), ..request.clone() }.send(&upstream)
            }
            answer => request.json()["subject"]["digest"]
                .as_str()
                .into_iter()
                .fold(answer, |it, subject| it.header("oci-subject", subject)),
        });
        release_through(user, &front, 110);
    });
}

#[test]
fn artifactory_forbids_the_api_and_a_missing_tag() {
    isolated(|user| {
        let registry = Registry::start();
        let upstream = registry.host.clone();
        let front = Front::start(move |request| match request.send(&upstream) {
            missing if missing.line == "404" && request.is("GET", "/") => Message::new(403),
            answer => answer,
        });
        // The API may hide signatures, so that is no word that there are none.
        release_through(user, &front, 1);
    });
}

#[test]
fn ghcr_sends_the_api_to_a_web_page_which_is_not_asked() {
    isolated(|user| {
        let (registry, web) = (Registry::start(), Front::start(|_| Message::new(429)));
        let page = format!("http://{}/packages", web.host);
        let front = Front::before(&registry.host, move |request| {
            request.is("GET", "/referrers/").then(|| Message::new(303).header("location", &page))
        });
        release_through(user, &front, 110);
        assert_eq!(web.seen().len(), 0);
    });
}
