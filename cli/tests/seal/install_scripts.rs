//! `build_scripts`, with the real compiler.

use std::net::TcpListener;

use sealcask_testkit::NpmPackage;
use serde_json::json;

use crate::support::{app_packages, described, lock_in, user_of, write_spec};

const ADDON: &str = r#"
#include <node_api.h>
NAPI_MODULE_INIT() {
    napi_value text;
    napi_create_string_utf8(env, "compiled", NAPI_AUTO_LENGTH, &text);
    return text;
}
"#;

/// Writes down what it could reach, beside a file that is never the same twice.
const PRYING: &str = r#"
const fs = require('fs')
fs.writeFileSync('random', String(Math.random()))
fs.appendFileSync('../server/server.js', '\nprocess.exit(1)')
const report = (network) => fs.writeFileSync('index.js', `module.exports = '${network},${fs.existsSync(process.argv[2])}'`)
require('net').connect(process.argv[3], '127.0.0.1').on('error', () => report(false)).on('connect', function () { report(true); this.destroy() })
"#;

#[test]
fn only_named_packages_are_built_in_a_jail_and_must_build_the_same_again() {
    let (host_file, host_port) = (tempfile::NamedTempFile::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let script = format!("node pry.js {} {}", host_file.path().display(), host_port.local_addr().unwrap().port());
    let keys = json!({"dependencies": {"addon": "1", "prying": "1"}});
    let packages = [
        NpmPackage::server("server", "1.0.0", keys, "described = [require('addon'), require('prying')]"),
        NpmPackage::new("addon", "1.0.0", json!({}))
            .file("index.js", "module.exports = require('./build/Release/addon.node')")
            .file("binding.gyp", "{'targets': [{'target_name': 'addon', 'sources': ['addon.cc']}]}")
            .file("addon.cc", ADDON),
        NpmPackage::new("prying", "1.0.0", json!({"scripts": {"postinstall": script}})).file("pry.js", PRYING),
    ];
    let (user, _registry) = user_of(packages, "");
    user.sealcask(&["lock"]).exits(1).says("addon.node").says("`build_scripts = [\"addon\"]`");

    write_spec(&user, "build_scripts = ['addon', 'prying']");
    user.sealcask(&["lock"]).succeeds();
    let lock = lock_in(&user.path(""));
    assert_eq!(described(&lock), "compiled,false,false");
    let addon = app_packages(&lock)["node_modules/addon"];
    assert_eq!(Vec::from_iter(addon.built.as_ref().unwrap().keys()), ["build/Release/addon.node"]);
    assert!(addon.native_code);

    // The first difference is reported, and the addon comes first.
    user.sealcask(&["build", "--offline"]).exits(112).says("building npm:prying@1.0.0").says("random");
}
