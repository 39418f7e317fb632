//! `path:` sources.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use sealcask_testkit::{NODE_SERVER, NpmPackage, NpmRegistry, User};
use serde_json::{Value, json};

use crate::support::{app_files, app_packages, described, image_of, lock_in, npm, user};

fn project(metadata: &Value) -> User {
    let user = user();
    user.write("package.json", metadata.to_string());
    user.write("sealcask.toml", "name = 'mine'\nsource = 'path:.'\n");
    user
}

fn exporting(name: &str, version: &str) -> NpmPackage {
    NpmPackage::new(name, version, json!({})).file("index.js", format!("module.exports = '{name} {version}'"))
}

#[test]
fn a_project_is_packed_as_it_would_be_published_less_its_secrets() {
    let mut metadata = json!({
        "name": "mine", "version": "1.0.0", "bin": "dist/server.js", "workspaces": ["packages/*"],
        "files": ["dist", "!dist/**/*.test.js", "*.pem", ".env*", "*.cask", "sealcask.*"],
        "dependencies": {"library": "^1", "vendored": "file:vendor/vendored.tgz"}, "devDependencies": {"tester": "1"},
    });
    let user = project(&metadata);
    let registry = NpmRegistry::serving([exporting("library", "1.0.0"), exporting("tester", "1.0.0")]);
    let secrets = [".env", ".env.local", "signing.pem", "old.cask", "dist/account.json"];
    for file in secrets {
        user.write(file, if file.starts_with(".env") { "A=b" } else { "-----BEGIN PRIVATE KEY-----\nAAAA" });
    }
    for (file, text) in [
        (".npmrc", registry.npmrc().as_str()),
        (".gitignore", "dist\nlocal.json"),
        ("packages/member/local.json", "{}"),
        ("README.md", ""),
        ("roots.pem", "-----BEGIN CERTIFICATE-----"),
        ("src/server.ts", ""),
        ("dist/a/b.test.js", ""),
        ("dist/a/.npmignore", "*.log"),
        ("dist/a/run.log", ""),
        ("dist/a/words.txt", ""),
        ("dist/server.js", &format!("described = ['library', 'vendored', 'member'].map(require)\n{NODE_SERVER}")),
        ("packages/member/package.json", r#"{"name": "member", "version": "0.1.0"}"#),
        ("packages/member/index.js", "module.exports = 'workspace'"),
    ] {
        user.write(file, text);
    }
    user.write("vendor/vendored.tgz", exporting("vendored", "3.0.0").tarball());
    npm(&user.path(""), &["install", "--package-lock-only", "--omit-lockfile-registry-resolved=false"]);
    let newer = [exporting("library", "1.0.0"), exporting("library", "1.1.0")];
    user.write(".npmrc", NpmRegistry::serving(newer).npmrc());

    user.sealcask(&["lock"]).succeeds();
    let lock = lock_in(&user.path(""));
    assert_eq!(described(&lock), "library 1.0.0,vendored 3.0.0,workspace");
    assert_eq!(
        Vec::from_iter(app_packages(&lock).into_keys()),
        ["", "node_modules/library", "node_modules/member", "node_modules/vendored"]
    );

    user.write("dist/later.txt", "The lock does not pin the project's own files.");
    user.sealcask(&["build", "-o", "mine.cask"]).succeeds();
    let packed = app_files(image_of(&user.path("mine.cask")).manifest());
    assert_eq!(packed["node_modules/member"], "../packages/member");
    assert!(packed.contains_key("packages/member/index.js") && !packed.contains_key("packages/member/local.json"));
    std::fs::remove_file(user.path("mine.cask")).unwrap();
    let listing: Value = serde_json::from_str(&npm(&user.path(""), &["pack", "--dry-run", "--json"])).unwrap();
    let mut published: BTreeSet<&str> =
        listing[0]["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect();
    assert!(secrets.iter().chain(&["sealcask.toml", "sealcask.lock"]).all(|private| published.remove(private)));
    let own = packed
        .keys()
        .map(String::as_str)
        .filter(|path| !path.starts_with("node_modules/") && !path.starts_with("packages/"));
    assert_eq!(own.collect::<BTreeSet<_>>(), published);

    user.sealcask(&["lock", "--check"]).succeeds();
    let pinned = user.read("package-lock.json");
    let mut moved: Value = serde_json::from_str(&pinned).unwrap();
    moved["packages"]["node_modules/library"]["version"] = json!("1.1.0");
    user.write("package-lock.json", moved.to_string());
    user.sealcask(&["lock", "--check"]).exits(113).says("the project's lockfile has 1.1.0");
    user.write("package-lock.json", pinned);
    user.write("vendor/vendored.tgz", exporting("vendored", "3.0.0").file("more.js", "").tarball());
    user.sealcask(&["build", "-o", "mine.cask"]).exits(112).says("vendor/vendored.tgz");
    metadata["dependencies"]["library"] = json!("^2");
    user.write("package.json", metadata.to_string());
    user.sealcask(&["lock", "--check"]).exits(113).says("the project needs `library`");
}

#[test]
fn a_link_out_of_the_project_is_refused() {
    project(&json!({"dependencies": {"beside": "file:../beside"}}))
        .sealcask(&["lock"])
        .exits(113)
        .says("`beside` leads out");
    let (user, outside) = (project(&json!({"dependencies": {"inner": "file:inner"}})), tempfile::tempdir().unwrap());
    symlink(outside.path(), user.path("inner")).unwrap();
    user.sealcask(&["lock"]).exits(113).says("leads out of the project");
}

#[test]
fn a_missing_entry_point_asks_for_the_projects_build() {
    let user = project(&json!({"name": "mine", "bin": "dist/index.js", "scripts": {"prepare": "tsc"}}));
    user.sealcask(&["lock"]).exits(1).says("`dist/index.js` is missing").says("or run it first");
}
