//! What packages look for on a host, and find in their bundle.

use sealcask_testkit::{NODE_SERVER, NpmPackage};
use serde_json::json;

use crate::support::{described, lock_in, user, user_of};

#[test]
fn a_dependencys_program_runs_by_name_with_no_shell() {
    let helper = NpmPackage::new("helper", "1.0.0", json!({"bin": "cli.js"}))
        .file("cli.js", "#!/usr/bin/env node\nconsole.log('helped', require('fs').existsSync('/bin/sh'))");
    let prelude = "globalThis.described = require('child_process').execFileSync('helper')";
    let server = NpmPackage::server("server", "1.0.0", json!({"dependencies": {"helper": "1"}}), prelude);
    let (user, _registry) = user_of([helper, server], "");
    user.sealcask(&["lock"]).succeeds();
    assert_eq!(described(&lock_in(&user.path(""))), "helped false\n");
}

#[test]
fn sharp_draws_text() {
    let user = user();
    let svg = "<svg width='99' height='40'><text y='30' font-size='30' font-family='sans-serif'>ll</text></svg>";
    let ink =
        format!("require('sharp')(Buffer.from({svg:?})).raw().toBuffer().then((it) => it.filter(Boolean).length)");
    // Two bars of a sans-serif font. With no font there is nothing, or two boxes.
    user.write("server.js", format!("{ink}.then((ink) => {{ globalThis.described = ink;\n{NODE_SERVER}\n}})"));
    let package =
        json!({"name": "server", "version": "1.0.0", "bin": "server.js", "dependencies": {"sharp": "0.34.5"}});
    user.write("package.json", package.to_string());
    user.write("sealcask.toml", "name = 'server'\nsource = 'path:.'\nbefore = '2026-12-01'\n");
    user.sealcask(&["lock"]).succeeds();
    let ink: u32 = described(&lock_in(&user.path(""))).parse().unwrap();
    assert!((130..260).contains(&ink), "{ink}");
}

#[test]
fn a_program_that_unpacks_itself_is_told_why_it_cannot_run() {
    let prelude = "require('fs').copyFileSync(process.report.getReport().sharedObjects.find((it) => it.includes('libm.')), '/tmp/a.so'); process.dlopen(module, '/tmp/a.so')";
    let (user, _registry) = user_of([NpmPackage::server("server", "1.0.0", json!({}), prelude)], "");
    user.sealcask(&["lock"]).exits(1).says("noexec");
}
