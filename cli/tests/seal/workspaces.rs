//! A `path:` source that is a member of a workspace.

use sealcask_testkit::{NODE_SERVER, NpmPackage, NpmRegistry, User};
use serde_json::{Value, json};

use crate::support::{app_files, app_packages, described, image_of, lock_in, npm, user};

pub(crate) fn published(name: &str, version: &str, dependencies: Value) -> NpmPackage {
    let needed: Vec<_> = dependencies.as_object().unwrap().keys().collect();
    let code = format!("module.exports = ['{name} {version}', ...{needed:?}.map(require)]");
    NpmPackage::new(name, version, json!({ "dependencies": dependencies })).file("index.js", &code)
}

pub(crate) fn write_member(user: &User, name: &str, dependencies: Value) {
    let needed: Vec<_> = dependencies.as_object().unwrap().keys().collect();
    let code = format!("described = module.exports = ['own {name}', ...{needed:?}.map(require)]");
    let metadata = json!({"name": name, "version": "1.0.0", "dependencies": dependencies});
    user.write(&format!("packages/{name}/package.json"), metadata.to_string());
    user.write(&format!("packages/{name}/index.js"), if name == "server" { code + ";\n" + NODE_SERVER } else { code });
}

/// The registry has a stranger's package under each member's name.
pub(crate) fn workspace(root: &Value) -> (User, NpmRegistry) {
    let strangers = [("shared", "1.9.0"), ("shared", "2.0.0"), ("host", "1.9.0"), ("library", "1.0.0")];
    let strangers = strangers.map(|(name, version)| published(name, version, json!({})));
    let (user, registry) = (user(), NpmRegistry::serving(strangers));
    registry.publish(&published("plugin", "1.0.0", json!({"host": "^1"})));
    user.write(".npmrc", registry.npmrc());
    user.write("package.json", root.to_string());
    user.write("sealcask.toml", "name = 'server'\nsource = 'path:packages/server'\n");
    write_member(&user, "server", json!({"shared": "^1"}));
    write_member(&user, "shared", json!({"library": "^1"}));
    write_member(&user, "host", json!({}));
    (user, registry)
}

#[test]
fn siblings_come_from_the_workspace_and_versions_from_its_lockfile() {
    let (user, registry) = workspace(&json!({"workspaces": ["packages/*"]}));
    write_member(&user, "server", json!({"plugin": "1", "shared": "^1"}));
    npm(&user.path(""), &["install", "--package-lock-only"]);
    registry.publish(&published("library", "1.1.0", json!({})));
    write_member(&user, "unrelated", json!({"absent": "1"}));

    user.sealcask(&["lock"]).succeeds();
    let lock = lock_in(&user.path(""));
    assert_eq!(described(&lock), "own server,plugin 1.0.0,own host,own shared,library 1.0.0");
    let names = app_packages(&lock).into_values().map(|package| package.purl.name.as_str());
    assert_eq!(Vec::from_iter(names), ["host", "library", "plugin", "server", "shared"]);
    user.sealcask(&["lock", "--check"]).succeeds();
    user.sealcask(&["build", "-o", "server.cask"]).succeeds();
    let packed = app_files(image_of(&user.path("server.cask")).manifest());
    assert!(packed.contains_key("packages/shared/index.js") && !packed.keys().any(|path| path.contains("unrelated")));

    write_member(&user, "server", json!({"plugin": "1"}));
    user.sealcask(&["lock", "--check"]).exits(113).says("no longer needs npm:shared@1.0.0");
    write_member(&user, "server", json!({"shared": "^2"}));
    user.sealcask(&["lock"]).exits(113).says("`shared` is in the workspace").says("`npm:shared@^2`");
}

#[test]
fn pnpms_workspace_counts_too_and_a_constraint_reaches_a_sibling() {
    let (user, registry) = workspace(&json!({}));
    registry.publish(&published("library", "1.1.0", json!({})));
    user.write("pnpm-workspace.yaml", "packages:\n  - packages/*\n");
    user.write("sealcask.toml", "name = 'server'\nsource = 'path:packages/server'\nconstraints = ['library@1.0.0']");
    write_member(&user, "server", json!({"host": "latest", "shared": "workspace:^"}));
    user.sealcask(&["lock"]).succeeds();
    assert_eq!(described(&lock_in(&user.path(""))), "own server,own host,own shared,library 1.0.0");
}

#[test]
fn a_lock_that_has_the_member_alone_still_builds_it_alone() {
    let (user, registry) = workspace(&json!({}));
    user.write("packages/server/.npmrc", registry.npmrc());
    write_member(&user, "server", json!({"library": "1"}));
    user.sealcask(&["lock"]).succeeds();
    let digest = user.sealcask(&["build", "-o", "server.cask"]).succeeds().stdout;
    user.write("package.json", json!({"workspaces": ["packages/*"]}).to_string());
    user.sealcask(&["lock", "--check"]).succeeds();
    assert_eq!(user.sealcask(&["build", "-o", "server.cask"]).succeeds().stdout, digest);
}
