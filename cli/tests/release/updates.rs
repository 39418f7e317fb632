//! `outdated`, `update` and `rollback` for a bundle that came from a registry.

use sealcask_manifests::Manifest;
use sealcask_testkit::Run;

use crate::support::registry::Registry;
use crate::support::{command, isolated, key_pair, publish, sealcask, signed};

fn release(version: &str) -> impl FnOnce(&mut Manifest) {
    move |manifest| {
        (manifest.version, manifest.server.version) = (version.to_owned(), version.to_owned());
        manifest.permissions.network.insert("a.test:443".parse().unwrap());
    }
}

#[test]
fn an_update_pulls_the_origin_again_and_takes_only_a_trusted_later_release() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:stable");
        let first = publish(user, &url).to_string();
        let installed = || sealcask(user, "inspect demo --json").succeeds().json()["digest"].clone();
        let offer = |version| {
            let digest = signed(user, "next.cask", release(version));
            sealcask(user, &format!("push next.cask {url}")).succeeds();
            digest.to_string()
        };
        sealcask(user, "trust add release.pub").succeeds();
        sealcask(user, &format!("install {url}")).succeeds();
        sealcask(user, "update demo").succeeds().prints("up to date");

        offer("0.9.0");
        sealcask(user, "update demo --yes").exits(113).says("older");
        let revoked = offer("1.5.0");
        sealcask(user, &format!("trust revoke {revoked}")).succeeds();
        sealcask(user, "update demo --yes").exits(113).says("revoked");

        let second = offer("2.0.0");
        assert_eq!(sealcask(user, "outdated --json").succeeds().json()[0]["wanted"], "2.0.0");
        command(user, "update").run_with_input(b"n\n").succeeds().prints("a.test:443").says("wider permissions");
        assert_eq!(installed(), first);
        sealcask(user, "update --yes").succeeds();
        assert_eq!(installed(), second);
        sealcask(user, "list --json").succeeds().prints(&url);

        sealcask(user, "rollback demo").succeeds();
        assert_eq!(installed(), first);

        sealcask(user, "install next.cask --yes").succeeds();
        sealcask(user, "list --json").succeeds().never_shows(&url);
        sealcask(user, "rollback demo").succeeds();
        sealcask(user, "list --json").succeeds().prints(&url);
    });
}

#[test]
fn an_update_fetches_new_signatures_for_the_bundle_that_it_has() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:stable");
        publish(user, &url);
        key_pair(user, "next");
        let steps =
            ["trust add release.pub", &format!("install {url}"), "trust add next.pub", "trust remove release.pub"];
        steps.iter().for_each(|step| drop(sealcask(user, step).succeeds()));
        sealcask(user, &format!("sign {url} --key next.key")).succeeds();
        sealcask(user, "verify demo").exits(111);
        sealcask(user, "update demo").succeeds().prints("up to date");
        sealcask(user, "verify demo").succeeds();
    });
}
