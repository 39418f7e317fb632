//! Libraries that native code needs, and extra programs.

use std::fs;
use std::process::Command;

use sealcask_testkit::{Run, User, tool};
use serde_json::json;

use crate::binaries::{SERVER_SOURCE, for_other_platform, static_server};
use crate::file_server::FileServer;
use crate::{SEALCASK, call, files_of, tar_gz, user_with_spec};

const SPEC: &str = "name = 'tool'\nsource = 'binary:tool.tar.gz'\n";

/// Compiles `source` so that it needs the shared library `needed`. Returns it and that library.
fn linked_against(needed: &str, source: &str, flags: &[&str]) -> (Vec<u8>, Vec<u8>) {
    let user = User::sealing(SEALCASK);
    let compile = |source: &str, output: &str, flags: &[&str]| {
        user.write("source.c", source);
        Command::new(tool("gcc"))
            .args(["source.c", "-o", output])
            .args(flags)
            .current_dir(user.path(""))
            .run()
            .succeeds();
        fs::read(user.path(output)).unwrap()
    };
    let library = compile("int x;", "needed.so", &["-shared", &format!("-Wl,-soname,{needed}")]);
    (compile(source, "made", &[flags, &["-Wl,--no-as-needed", "needed.so"]].concat()), library)
}

fn plug_in_needing(needed: &str) -> Vec<u8> {
    linked_against(needed, "int y;", &["-shared"]).0
}

#[test]
fn a_program_needs_its_libraries_where_the_loader_looks() {
    let (server, library) = linked_against("libextra.so.1", SERVER_SOURCE, &["-Wl,-rpath,$ORIGIN/../lib"]);
    let user = user_with_spec(SPEC);
    user.write("tool.tar.gz", tar_gz(&[("bin/tool", &server), ("other/libextra.so.1", &library)]));
    user.sealcask(&["lock"]).exits(1).says("libextra.so.1 by /cask/app/bin/tool");
    assert!(!user.path("sealcask.lock").exists());
    user.write("tool.tar.gz", tar_gz(&[("bin/tool", &server), ("lib/libextra.so.1", &library)]));
    user.sealcask(&["lock"]).succeeds();
}

#[test]
fn a_missing_library_fails_the_lock_unless_it_cannot_matter() {
    let user = user_with_spec(SPEC);
    let files: [(&str, &[u8]); 6] = [
        ("tool", &static_server()),
        ("foreign.so", &for_other_platform(plug_in_needing("libforeign.so.1"))),
        ("android.so", &plug_in_needing("liblog.so")),
        ("musl.so", &plug_in_needing("libc.musl-x86_64.so.1")),
        ("gpu.so", &plug_in_needing("libcuda.so.1")),
        ("addon.so", &plug_in_needing("libabsent.so.7")),
    ];
    user.write("tool.tar.gz", tar_gz(&files));
    user.sealcask(&["lock"])
        .exits(1)
        .says("would lack libabsent.so.7\n")
        .says("optional_libraries = [\"libabsent.so.7\"]");
    user.write("sealcask.toml", format!("{SPEC}optional_libraries = ['libabsent.so.7']\n"));
    user.sealcask(&["lock"]).succeeds().says("gpu.so cannot be loaded").never_shows("libforeign");
}

#[test]
fn a_program_comes_with_its_libraries_and_without_shell_or_perl() {
    let user = user_with_spec("name = 'tool'\nsource = 'binary:tool'\nprograms = ['git=2']\n");
    user.write("tool", static_server());
    user.sealcask(&["lock"]).succeeds();
    // No choice is remembered for this channel, and it has no package.
    let empty = FileServer::http();
    user.command(["lock"]).env("CONDA_CHANNEL_ALIAS", empty.address_with_login("")).run().succeeds().says("up to date");
    user.sealcask(&["build", "-o", "tool.cask"]).succeeds();
    user.trust_and_install(&user.path("tool.cask"));
    assert!(call(&user, "tool", "run", json!({})).starts_with("git version 2."));
    let files = files_of(&user.path("tool.cask"));
    let unwanted: Vec<_> =
        files.keys().filter(|path| path.contains("perl") || path.ends_with("/sh") || path.ends_with("bash")).collect();
    assert!(unwanted.is_empty(), "{unwanted:?}");
}
