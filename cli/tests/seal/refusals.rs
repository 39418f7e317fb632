//! Packages that are not sealed. Nothing is written for any of them.

use sealcask_testkit::{NpmPackage, NpmRegistry, Outcome};
use serde_json::json;
use tar::EntryType;

use crate::support::user_of;

fn lock(packages: impl IntoIterator<Item = NpmPackage>, keys: &str) -> Outcome {
    let (user, _registry) = user_of(packages, keys);
    let outcome = user.sealcask(&["lock"]).never_shows(NpmRegistry::TOKEN);
    assert!(!user.path("sealcask.lock").exists());
    outcome
}

fn needing(name: &str) -> NpmPackage {
    NpmPackage::server("server", "1.0.0", json!({"dependencies": {name: "1"}}), "")
}

#[test]
fn a_git_dependency_at_any_depth() {
    let middle = NpmPackage::new(
        "middle",
        "1.0.0",
        json!({"dependencies": {"forked": "git+http://me:hunter2@127.0.0.1:9/r.git"}}),
    );
    lock([needing("middle"), middle], "").exits(113).says("`forked` is a git dependency").never_shows("hunter2");
}

#[test]
fn a_tarball_that_writes_through_a_link() {
    let outside = tempfile::tempdir().unwrap();
    let link = outside.path().to_str().unwrap();
    let hostile =
        NpmPackage::new("hostile", "1.0.0", json!({})).entry("package/a", EntryType::Symlink, link).file("a/b", "");
    lock([needing("hostile"), hostile], "").exits(114).says("npm:hostile@1.0.0").says("through the link `package/a`");
    assert_eq!(outside.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_package_manager_among_the_dependencies() {
    let yarn = NpmPackage::new("yarn", "1.0.0", json!({}));
    lock([needing("yarn"), yarn], "").exits(113).says("npm:yarn@1.0.0 is a package manager").says("npm:server@1.0.0");
}

#[test]
fn a_download_past_max_size() {
    lock([NpmPackage::server("server", "1.0.0", json!({}), "")], "max_size = '1MiB'").exits(114).says("`max_size = ");
}

#[test]
fn a_release_younger_than_three_days_or_none_at_all() {
    let fresh = NpmPackage::server("server", "1.0.0", json!({}), "").published(&jiff::Timestamp::now().to_string());
    lock([fresh], "").exits(113).says("server@1.0.0 is too new").says("min_release_age");
    lock([], "").exits(1).says("has no package `server`");
}
