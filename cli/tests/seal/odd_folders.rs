//! Folders whose names are not UTF-8.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use sealcask_testkit::{NODE_SERVER, Run, write_file};

use crate::support::user;

#[test]
fn such_a_folder_works_until_its_path_must_be_written_down() {
    let user = user();
    let odd = user.path("").join(OsStr::from_bytes(b"caf\xe9"));
    let folder = odd.join("project");
    let config = r#"{"mcpServers": {"own": {"command": "npx", "args": ["own"]}}}"#;
    for (file, text) in [("package.json", r#"{"name": "own"}"#), ("index.js", NODE_SERVER), (".mcp.json", config)] {
        write_file(&folder.join(file), text);
    }
    let run = |line: &str| user.command(line.split(' ')).current_dir(&folder).run();
    for line in ["init path:.", "lock"] {
        run(line).succeeds();
    }
    let cause = "caf\u{fffd} is not UTF-8";
    for line in ["add path:.", "adopt .mcp.json --yes"] {
        run(line).exits(1).says(cause);
    }

    user.write("package.json", r#"{"name": "own"}"#);
    user.write("index.js", NODE_SERVER);
    std::os::unix::fs::symlink(user.sealcask_home(), odd.join("home")).unwrap();
    user.command(["add", "path:."]).env("SEALCASK_HOME", odd.join("home")).run().exits(1).says(cause);
}
