//! Lockfiles that the real pnpm and yarn wrote.

use std::process::Command;

use sealcask_testkit::{Run, User, ensure_built, tool};
use serde_json::json;

use crate::support::{BINARY, app_packages, described, lock_in, npm};
use crate::workspaces::{published, workspace, write_member};

fn run_manager(user: &User, script: &str, args: &[&str]) {
    let managers = ensure_built(BINARY, "package-managers", |folder| {
        npm(folder, &["install", "--prefix=.", "--no-bin-links", "pnpm@10", "yarn@1", "@yarnpkg/cli-dist@4"]);
    });
    let mut command = Command::new(tool("node"));
    command.arg(managers.join("node_modules").join(script)).args(args).current_dir(user.path(""));
    command.env_clear().env("HOME", user.sealcask_home()).env("PATH", tool("node").parent().unwrap());
    command.env("YARN_ENABLE_TELEMETRY", "0").env("npm_config_update_notifier", "false").run().succeeds();
}

/// npm would give everyone the newest `library`, or one that they can share.
fn follows_the_lockfile_of(script: &str, install: &[&str], sibling: &str) {
    let (user, registry) = workspace(&json!({"private": true, "workspaces": ["packages/*"]}));
    let npmrc = registry.npmrc();
    let address = npmrc.lines().find_map(|line| line.strip_prefix("registry=")).unwrap();
    let token = sealcask_testkit::NpmRegistry::TOKEN;
    let settings = format!(
        "npmRegistryServer: {address}\nnpmAuthToken: {token}\nnpmAlwaysAuth: true\nunsafeHttpWhitelist: [127.0.0.1]\n"
    );
    user.write(".yarnrc.yml", settings);
    user.write(".npmrc", npmrc + "always-auth=true\n");
    user.write("pnpm-workspace.yaml", "packages:\n  - packages/*\n");
    registry.publish(&published("library", "2.0.0", json!({})));
    registry.publish(&published("@a/uses", "1.0.0", json!({"library": "^2"})));
    let only_elsewhere = sealcask_testkit::NpmPackage::new("native", "1.0.0", json!({"os": ["darwin"]}));
    registry.publish(&only_elsewhere);
    registry.publish(
        &sealcask_testkit::NpmPackage::new("picks", "1.0.0", json!({"optionalDependencies": {"native": "1"}}))
            .file("index.js", "module.exports = 'picks'"),
    );
    let needs = json!({"alias": "npm:@a/uses@^1", "library": "^1", "picks": "1", "shared": sibling});
    write_member(&user, "server", needs.clone());
    write_member(&user, "shared", json!({"library": "^2"}));
    run_manager(&user, script, install);
    ["1.1.0", "2.1.0"].iter().for_each(|version| registry.publish(&published("library", version, json!({}))));

    user.sealcask(&["lock"]).succeeds();
    let lock = lock_in(&user.path(""));
    assert_eq!(described(&lock), "own server,@a/uses 1.0.0,library 2.0.0,library 1.0.0,picks,own shared,library 2.0.0");
    assert!(app_packages(&lock).values().all(|package| package.purl.name != "native"));
    user.sealcask(&["lock", "--check"]).succeeds();

    let mut moved = needs;
    moved["library"] = json!("^1.1");
    write_member(&user, "server", moved);
    user.sealcask(&["lock"]).exits(113).says("has no `library@^1.1`").says(" install`");
}

#[test]
fn pnpms_is_followed() {
    follows_the_lockfile_of("pnpm/bin/pnpm.cjs", &["install", "--lockfile-only"], "workspace:*");
}

#[test]
fn that_of_yarn_1_is_followed() {
    follows_the_lockfile_of("yarn/bin/yarn.js", &["install", "--non-interactive"], "^1");
}

#[test]
fn that_of_a_later_yarn_is_followed() {
    follows_the_lockfile_of("@yarnpkg/cli-dist/bin/yarn.js", &["install", "--mode=update-lockfile"], "workspace:^");
}
