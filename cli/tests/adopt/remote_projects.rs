//! Repositories and tarballs on loopback.

use std::fs;
use std::path::Path;

use sealcask_testkit::{NODE_SERVER, NpmPackage, PYTHON_PROBE, Run, git, serve_folder, write_file};
use serde_json::json;

use crate::desk::{Desk, npx, text_of};

/// Gives the commit. The files of `.git` are then all that a client needs.
fn commit(folder: &Path, files: &[(&str, &str)]) -> String {
    files.iter().for_each(|(name, text)| write_file(&folder.join(name), text));
    for words in ["init -b main", "add .", "commit -m next", "update-server-info"] {
        git(folder, words);
    }
    git(folder, "rev-parse HEAD")
}

#[test]
fn a_repository_is_pinned_by_commit_and_tree_and_its_settings_count_for_nothing() {
    let desk = Desk::new();
    let (origin, port) = (desk.path("site/owner/tool"), serve_folder(desk.path("site")));
    let keys = json!({"name": "tool", "version": "1.0.0", "bin": "server.js", "dependencies": {"notes-server": "1"},
                      "scripts": {"prepare": "cat word.js serve.js > server.js"}});
    let files =
        [("package.json", &*keys.to_string()), ("serve.js", NODE_SERVER), (".npmrc", "registry=http://127.0.0.1:1/")];
    let first = commit(&origin, &[&files[..], &[("word.js", "described = 'first'\n")]].concat());
    let (hook, mark) = (desk.path("home/hooks/post-checkout"), desk.path("hooked"));
    write_file(&hook, format!("#!/bin/sh\ntouch {}", mark.display()));
    fs::set_permissions(&hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mirror =
        format!("[url \"http://127.0.0.1:{port}/owner/tool/.git\"]\ninsteadOf = https://github.com/owner/tool");
    write_file(&desk.path("home/.gitconfig"), format!("{mirror}\n[core]\nhooksPath = ~/hooks\n"));
    desk.write_config(json!({"tool": npx(&["github:owner/tool#main"])}));
    desk.sealcask(&["adopt", "--yes"]).succeeds().prints("npm:tool@1.0.0");
    desk.sealcask(&["inspect", "tool"]).prints("generic:tool-source-").prints(&format!("@{first}"));
    desk.sealcask(&["tools", "tool"]).prints("first");
    assert!(!mark.exists());

    let spec = desk.path("project/spec");
    desk.paste("cp -r ../sealcask/config/specs/tool spec").succeeds();
    let second = commit(&origin, &[("word.js", "described = 'second'\n")]);
    desk.sealcask(&["update", "--yes"]).succeeds().prints(&second).prints("second");

    // With another hash the cache cannot help, so the old commit is fetched, and its tree is not the one named.
    let lock = fs::read_to_string(spec.join("sealcask.lock")).unwrap();
    assert!(!lock.contains("127.0.0.1") && !lock.contains("github"));
    let hash = lock.split_once("\"checkout\"").unwrap().1.split('"').find(|it| it.starts_with("sha256:")).unwrap();
    write_file(&spec.join("sealcask.lock"), lock.replace(hash, &format!("sha256:{:064}", 0)));
    desk.command(&["build"]).current_dir(spec).run().exits(112).says("the tree of tool does not match").says(hash);
}

#[test]
fn a_folder_of_a_python_repository_and_a_tarball_convert() {
    let desk = Desk::new();
    let port = serve_folder(desk.path("site"));
    let project = "[project]\nname = 'probe'\nversion = '3'\nscripts = { probe = 'probe:main' }";
    let first =
        commit(&desk.path("site/all"), &[("src/one/pyproject.toml", project), ("src/one/probe.py", PYTHON_PROBE)]);
    commit(&desk.path("site/all"), &[("src/one/probe.py", "broken")]);
    write_file(
        &desk.path("site/a.tgz"),
        NpmPackage::server("packed", "4.0.0", json!({"scripts": {"build": "exit 1"}}), "").tarball(),
    );
    let from = format!("git+http://127.0.0.1:{port}/all/.git@{first:.10}#subdirectory=src/one");
    desk.write_config(json!({
        "probe": {"command": "uvx", "args": ["--from", from, "probe"]},
        "packed": npx(&[&format!("http://127.0.0.1:{port}/a.tgz")]),
    }));
    desk.sealcask(&["adopt", "--yes"]).succeeds().prints("pypi:probe@3").prints("npm:packed@4.0.0");
    assert_eq!(text_of(desk.start("probe").call("run", json!({"code": "print(6 * 7)"}))), "42\n");
    assert_eq!(text_of(desk.start("packed").call("echo", json!({"a": 1}))), r#"{"a":1}"#);
}

#[test]
fn an_open_address_a_login_and_a_link_out_are_refused() {
    let desk = Desk::new();
    desk.sealcask(&["add", "git:http://a.test/b"]).exits(114).says("must be an HTTPS one");
    desk.sealcask(&["add", "git+https://me:hunter2@a.test/b"]).exits(2).says(".netrc").never_shows("hunter2");
    let linked =
        NpmPackage::new("a", "1.0.0", json!({})).entry("package/yarn.lock", tar::EntryType::Symlink, "../../x");
    write_file(&desk.path("site/a.tgz"), linked.tarball());
    let address = format!("archive:http://127.0.0.1:{}/a.tgz", serve_folder(desk.path("site")));
    desk.sealcask(&["add", &address]).exits(113).says("`yarn.lock` in the source is a link that leads out");
}

#[test]
fn another_address_gives_other_code_and_a_stranger_reads_no_file_of_the_users() {
    let desk = Desk::new();
    let port = serve_folder(desk.path("site"));
    for folder in ["one", "two"] {
        write_file(
            &desk.path("site").join(folder).join("a.tgz"),
            NpmPackage::server("a", "1.0.0", json!({}), "").file("from", folder).tarball(),
        );
        let spec =
            format!("name = 'a'\nsource = 'archive:http://127.0.0.1:{port}/{folder}/a.tgz'\n[check]\nskip = 'no need'");
        write_file(&desk.path("project/sealcask.toml"), spec);
        desk.sealcask(&["lock"]).succeeds();
        fs::copy(desk.path("project/sealcask.lock"), desk.path("project").join(folder)).unwrap();
    }
    let hashes = |name| {
        Vec::from_iter(
            fs::read_to_string(desk.path(name))
                .unwrap()
                .lines()
                .filter(|it| it.contains("\"hash\""))
                .map(str::to_owned),
        )
    };
    assert_ne!(hashes("project/one"), hashes("project/two"));

    let private = desk.path("home/notes/a.txt");
    let project =
        format!("[project]\nname = 'b'\nversion = '1'\n[tool.setuptools.dynamic]\ndependencies.file = [{private:?}]");
    write_file(
        &desk.path("site/b.tgz"),
        NpmPackage::new("b", "1.0.0", json!({})).file("pyproject.toml", &project).tarball(),
    );
    let address = format!("archive:http://127.0.0.1:{port}/b.tgz");
    desk.sealcask(&["add", &address, "--runtime", "python"])
        .exits(113)
        .says("outside the project")
        .never_shows("hello");
}
