//! Several platforms under one tag.

use sealcask_manifests::{Manifest, Platform};
use sealcask_testkit::Run;

use crate::support::front::OCI_MANIFEST;
use crate::support::registry::{Registry, descriptor};
use crate::support::*;

const FOREIGN: Platform = if matches!(Platform::HOST, Platform::Amd64) { Platform::Arm64 } else { Platform::Amd64 };

fn foreign(manifest: &mut Manifest) {
    manifest.platform = FOREIGN;
}

#[test]
fn each_host_gets_its_own_platform_from_an_index() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:1");
        let (own, other) = (unsigned(user, "own.cask", |_| {}), unsigned(user, "other.cask", foreign));
        let index = sealcask(user, &format!("push own.cask other.cask {url}")).succeeds().stdout;
        let seen_by_crane = format!("crane digest --platform {FOREIGN} {}/demo:1", registry.host);
        program(user, &seen_by_crane).run().succeeds().prints(&other.to_string());
        key_pair(user, "release");
        sealcask(user, &format!("sign {url} --key release.key")).succeeds();

        sealcask(user, &format!("pull {url} -o pulled.cask --platform {FOREIGN}"))
            .succeeds()
            .prints(&other.to_string());
        verify(user, "pulled.cask").succeeds();
        sealcask(user, "trust add release.pub").succeeds();
        sealcask(user, &format!("install {index}")).succeeds();
        sealcask(user, "inspect demo --json").succeeds().prints(&own.to_string());

        let mirrored = sealcask(user, &format!("push {url} {}", registry.url("mirror:1"))).succeeds().stdout;
        assert_eq!(mirrored, index.replace("/demo@", "/mirror@"));
        verify(user, &mirrored).succeeds();
        sealcask(user, &format!("push own.cask own.cask {url}")).exits(2).says("two bundles are for");
    });
}

#[test]
fn an_index_with_one_child_swapped_is_refused() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:1");
        signed(user, "own.cask", |_| {});
        signed(user, "foreign.cask", foreign);
        signed(user, "renamed.cask", |manifest| manifest.name = "other".parse().unwrap());
        signed(user, "older.cask", |manifest| manifest.version = "0.0.1".into());
        unsigned(user, "bare.cask", |manifest| manifest.entry_point.push("--more".into()));
        unsigned(user, "foreign-bare.cask", |manifest| {
            foreign(manifest);
            manifest.entry_point.push("--more".into());
        });
        sealcask(user, &format!("push own.cask foreign.cask {url}")).succeeds();
        sealcask(user, "trust add release.pub").succeeds();
        verify(user, &url).succeeds();

        let honest = registry.manifest("demo", "1").json();
        let swap = |platform: Platform, bundle: &str| {
            sealcask(user, &format!("push {bundle}.cask {}", registry.url("demo:spare"))).succeeds();
            let mut child = descriptor(OCI_MANIFEST, &registry.manifest("demo", "spare").body);
            let mut index = honest.clone();
            child["platform"] = index["manifests"][platform as usize]["platform"].take();
            index["manifests"][platform as usize] = child;
            registry.put_manifest("demo", "1", &index);
        };
        for (bundle, code) in [("foreign", 112), ("renamed", 112), ("older", 112), ("bare", 110)] {
            swap(Platform::HOST, bundle);
            sealcask(user, &format!("install {url}")).exits(code);
        }
        sealcask(user, "list").succeeds().never_shows("demo");
        swap(FOREIGN, "foreign-bare");
        verify(user, &url).exits(110);
    });
}
