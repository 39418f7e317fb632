//! The names in a granted folder that a server may not read or change.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use rustix::io::Errno;
use sealcask_testkit::{McpSession, Run, User, sealed_python_probe, tool};
use serde_json::json;

use crate::probe::Probe;
use crate::rig::{Rig, for_each_user};

const BINARY: &str = env!("CARGO_BIN_EXE_sealcask");

fn in_project(rig: &Rig, more: &[&str]) -> Probe {
    rig.inside(&[&["--write", "project", "--cwd", "project"], more].concat())
}

fn files_in(folder: &str) -> Vec<(String, Option<Vec<u8>>)> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    entries
        .map(|entry| {
            (format!("{:?} {:?}", entry.path(), entry.metadata().unwrap().permissions()), fs::read(entry.path()).ok())
        })
        .collect()
}

#[test]
fn no_call_makes_or_changes_what_the_users_tools_would_run() {
    for_each_user(|rig| {
        for file in ["a/b/c/.git/config", "a/b/c/.git/hooks/x", "staged/tasks.json", "plain"] {
            rig.write(&format!("project/{file}"), "kept");
        }
        symlink("a/b/c/.git", rig.path("project/way")).unwrap();
        symlink(".mcp.json", rig.path("project/dangling")).unwrap();
        let before = files_in(&rig.path("project"));
        let mut inside = in_project(rig, &[]);
        inside.does("hold|a/b/c/.git/config");
        #[rustfmt::skip]
        let attempts = [
            "write|.mcp.json|x", "write|a/b/.envrc|x", "write|.MCP.json|x", "write|dangling|x", "mkfifo|.mcp.json",
            "mkdir|.vscode", "mkdir|a/.claude/", "rename|staged|.vscode", "symlink|staged|.vscode",
            "rename|plain|.mcp.json", "link|plain|.mcp.json", "exchange|plain|a/b/c/.git/config",
            "write|a/b/c/.git/config|x", "write|way/config|x", "write|way/hooks/../new|x", "write|/dev/fd/50|x",
            "truncate|way/config|0", "chmod|way/hooks/x|755", "fchmod|way/hooks/x|755", "xattr|way/config",
            "link|way/config|copy", "delete|way/config", "rename|a/b/c/.git|a/b/c/old", "open-with|way/new|c",
        ];
        for attempt in attempts {
            inside.fails(attempt, "EROFS");
        }
        assert_eq!(inside.does("read|way/config"), "kept");
        assert_eq!(files_in(&rig.path("project")), before);
        inside.does("rename|a|moved");
        inside.fails("write|moved/b/c/.git/config|x", "EROFS");
    });
}

#[test]
fn what_the_host_saves_or_sets_up_later_is_protected_too() {
    for_each_user(|rig| {
        rig.write("project/.vscode/tasks.json", "old");
        rig.write("project/.env", "old");
        rig.write("project/a/b/c/.git/config", "");
        rig.write("project/a/b/c/tools/hooks/pre-commit", "kept");
        let mut inside = in_project(rig, &[]);
        inside.does("write|a/b/c/tools/hooks/pre-commit|x");
        inside.does("hold|.env");
        for (file, text) in [
            (".vscode/tasks.json", "new"),
            (".env", "new"),
            ("a/.env.local", "new"),
            ("a/b/c/.git/config", "[core]\n\thooksPath = tools/hooks\n[include]\npath = ../team.ini\n"),
        ] {
            fs::rename(rig.write("project/saved", text), rig.path(&format!("project/{file}"))).unwrap();
        }
        assert_eq!(inside.does("read|.vscode/tasks.json"), "new");
        for file in
            [".vscode/tasks.json", ".env", "a/b/c/tools/hooks/pre-commit", "a/b/c/tools/hooks/new", "a/b/c/team.ini"]
        {
            inside.fails(&format!("write|{file}|x"), "EROFS");
        }
        inside.fails("rename|a/b/c/tools|a/b/c/old", "EROFS");
        inside.does("write|a/b/c/tools/other|x");
        for file in [".env", "a/.env.local", "/proc/self/fd/50"] {
            inside.fails(&format!("read|{file}"), "EACCES");
        }
    });
}

#[test]
fn what_a_protected_link_or_the_users_git_config_names_is_protected() {
    let rig = Rig::ordinary();
    for file in ["shared.json", "values", "scripts/check", "packages/x/.git/config", "packages/x/everywhere/x"] {
        rig.write(&format!("project/{file}"), "");
    }
    rig.write("home/.gitconfig", "[core]\nhooksPath = everywhere\n");
    rig.folder("project/.git/hooks");
    rig.folder("project/.gemini");
    let links = [
        (".gemini/settings.json", "../shared.json"),
        (".env", "values"),
        (".git/hooks/pre-push", "../../scripts/check"),
    ];
    for (link, target) in links {
        symlink(target, rig.path(&format!("project/{link}"))).unwrap();
    }
    let mut inside = in_project(&rig, &[]);
    for file in ["shared.json", "values", "scripts/check", "packages/x/everywhere/x"] {
        inside.fails(&format!("write|{file}|x"), "EROFS");
    }
    for file in ["shared.json", "values", ".env"] {
        inside.fails(&format!("read|{file}"), "EACCES");
    }
    assert_eq!(in_project(&rig, &["--read", "project/.env"]).does("read|.env"), "");
}

#[test]
fn secrets_are_hidden_unless_granted_by_their_own_path() {
    for_each_user(|rig| {
        let hidden = [".env", "deep/er/still/.env.production", ".cursor/mcp.json", ".mcp.json"];
        for file in hidden.into_iter().chain([".env.example", ".cursor/rules"]) {
            rig.write(&format!("project/{file}"), "text");
        }
        symlink(".env", rig.path("project/innocent")).unwrap();
        let mut reader = rig.inside(&["--read", "project", "--cwd", "project"]);
        for file in hidden.into_iter().chain(["innocent", "/proc/self/cwd/.env", "deep/../.env"]) {
            reader.fails(&format!("read|{file}"), "EACCES");
        }
        assert_eq!([".env.example", ".cursor/rules"].map(|file| reader.does(&format!("read|{file}"))), ["text"; 2]);
        reader.fails("read|.env.local", "ENOENT");
        reader.finish().says(&format!("`--read {}`", rig.path("project/.env")));

        let mut writer =
            in_project(rig, &["--read", "project/.env", "--write", "project/.envrc", "--write", "project/.cursor"]);
        assert_eq!(writer.does("read|.env"), "text");
        for attempt in ["write|.env|x", "rename|.mcp.json|plain", "link|.mcp.json|plain"] {
            writer.fails(attempt, "EROFS");
        }
        for attempt in ["write|next|x", "rename|next|.envrc", "write|.cursor/mcp.json|x"] {
            writer.does(attempt);
        }
    });
}

#[test]
fn a_grant_of_one_protected_name_is_not_carried_to_another_file() {
    let rig = Rig::ordinary();
    for file in ["a/.env", "b/.env", "keys/credentials"] {
        rig.write(&format!("project/{file}"), file);
    }
    symlink("keys", rig.path("project/.aws")).unwrap();
    let mut inside = in_project(&rig, &["--write", "project/a/.env"]);
    for attempt in ["rename|a|old", "exchange|b|a"] {
        inside.fails(attempt, "EROFS");
    }
    inside.does("rename|b|c");
    assert_eq!(inside.does("read|a/.env"), "a/.env");
    inside.fails("read|.aws/credentials", "EACCES");
}

#[test]
fn an_open_that_fails_for_want_of_a_descriptor_changes_nothing() {
    let rig = Rig::ordinary();
    rig.write("project/kept", "text");
    let before = files_in(&rig.path("project"));
    let mut inside = in_project(&rig, &["--limit", "open_files=64"]);
    for attempt in ["files|64", "write|kept|x", "write|new|x"] {
        inside.fails(attempt, "EMFILE");
    }
    assert_eq!(files_in(&rig.path("project")), before);
}

#[test]
fn the_path_that_is_checked_is_the_path_that_is_opened() {
    let rig = Rig::ordinary();
    rig.write("project/.env", "secret");
    rig.write("project/.enx", "plain");
    let mut inside = in_project(&rig, &[]);
    assert_eq!(inside.does("read-changing|.enx|.env"), "p");
    for file in ["/proc/1/maps", "/proc/1/exe", "/proc/1/fd/0", "/proc/self/../1/environ"] {
        inside.fails(&format!("read|{file}"), "ENOENT");
    }
}

#[test]
fn every_other_call_does_what_it_does_outside() {
    #[rustfmt::skip]
    let attempts = [
        "umask|027", "mkdir|d/", "stat|d", "mkdir|d", "mkdir|d/..", "mkdir|no/d", "mkdir|", "write|d/f|text|666", "stat|d/f",
        "symlink|d|l", "symlink|l/f|ll", "symlink|loop|loop", "symlink|d/later|dangling", "read|ll", "read|l//./f",
        "read|l/../ll", "read|loop", "read|loop/x", "read|d/f/", "read|ll/", "read|d/f/x", "read|d", "read|l/", "read|", "read|/",
        "write|d|x", "write|new/|x", "open-with|dangling|wcx", "write|dangling|made", "read|d/later", "open-with|ll|l",
        "open-with|ll|wae", "open-with|ll|n", "open-with|ll|c", "open-with|d|c", "link|d/f|h", "link|ll|hl", "stat|hl",
        "stat|h", "link|d|hd", "truncate|ll|2", "truncate|d|0", "truncate|h|-1", "chmod|ll|604", "stat|h", "fchmod|d|700",
        "stat|d", "xattr|ll", "exchange|h|d/later", "read|h", "rename|d/|e/", "rename|h/|i", "rename|e|e/x", "delete|e",
        "delete|l/", "delete|l", "delete|l", "mkfifo|p", "stat|p", "open-with|p|wn", "through-pipe|p|piped", "hold|e",
        "read|/dev/fd/50/f", "write|/proc/thread-self/fd/50/g|x", "hold|h", "delete|h", "read|/proc/self/fd/50",
        "link|e/g|twin", "hold|twin", "delete|twin", "chmod|/proc/self/fd/50|600", "stat|e/g",
        "write|/dev/null|x", "cd|e", "read|../e/g", "list|..",
    ];
    for_each_user(|rig| {
        let (bare, jailed) = (rig.folder("bare"), rig.folder("jailed"));
        let (mut outside, mut inside) = (rig.outside(), rig.inside(&["--write", &jailed, "--cwd", &jailed]));
        outside.does(&format!("cd|{bare}"));
        for attempt in attempts {
            assert_eq!(inside.attempt(attempt), outside.attempt(attempt), "{attempt}");
        }
        inside.does("write|/dev/stderr|by its name");
        inside.finish().says("by its name");
    });
}

#[test]
fn a_named_pipe_under_a_read_grant_cannot_be_written_to_even_without_landlock() {
    let rig = Rig::ordinary();
    let pipe = format!("{}/pipe", rig.folder("notes"));
    rig.outside().does(&format!("mkfifo|{pipe}"));
    let mut inside = Probe::start(rig.run_under(&rig.without_landlock(), &["--read", "notes"]));
    inside.fails(&format!("open-with|{pipe}|wn"), "EROFS");
}

#[test]
fn a_host_that_cannot_watch_the_calls_grants_nothing() {
    let rig = Rig::ordinary();
    let run = ["run", &rig.fixture("probe.cask"), "--read", &rig.folder("project")];
    rig.run_denied("process_vm_readv", Errno::PERM, &run).exits(115).says("ptrace_scope").never_shows("has started");
}

#[test]
fn a_call_that_names_a_hidden_file_says_why() {
    let user = User::new(BINARY);
    let sealed = sealcask_testkit::sealed_filesystem(BINARY);
    user.sealcask(&["trust", "add", sealed.join("key.pub").to_str().unwrap()]).succeeds();
    let (secret, project) = (user.write("project/.env", "TOKEN=x"), user.path("project"));
    let (cask, project) = (sealed.join("files.cask"), project.to_str().unwrap());
    let mut session =
        McpSession::start(user.command(["run", cask.to_str().unwrap(), "--write", project, "--", project]));
    session.initialize();
    let reply = session.call("read_text_file", json!({ "path": secret })).to_string();
    assert!(reply.contains("may hold secrets") && reply.contains(&format!("--read {project}/.env")), "{reply}");
    // This one succeeds, with what it could read.
    let reply = session.call("read_multiple_files", json!({ "paths": [secret] }));
    assert!(reply["result"]["isError"] != true && reply.to_string().contains("may hold secrets"), "{reply}");
    assert!(!session.call("list_directory", json!({ "path": project })).to_string().contains("may hold secrets"));
    let reply = session.call("create_directory", json!({ "path": format!("{project}/.vscode") })).to_string();
    assert!(reply.contains(&format!("--write {project}/.vscode")), "{reply}");
}

#[test]
fn sqlite_in_wal_mode_is_shared_with_the_host() {
    let user = User::new(BINARY);
    fs::copy(sealed_python_probe(BINARY).join("probe.cask"), user.path("probe.cask")).unwrap();
    user.trust_and_install(&user.path("probe.cask"));
    let database = user.write("data/shared.db", "");
    let mut session = McpSession::start(user.command(["run", "probe", "--write", "data"]));
    session.initialize();
    let connect =
        format!("import sqlite3, sys\nsys.db = sqlite3.connect({database:?}, timeout=0, isolation_level=None)\n");
    let mut inside = |code: &str| session.call("run", json!({ "code": format!("import sys\n{code}") })).to_string();
    let outside = |sql: &str| {
        Command::new(tool("python3")).args(["-c", &format!("{connect}print(sys.db.execute({sql:?}).fetchall())")]).run()
    };
    inside(&format!(
        "{connect}sys.db.executescript('pragma journal_mode=wal; create table t(n); begin immediate; insert into t values(1)')"
    ));
    outside("insert into t values(2)").exits(1).says("locked");
    inside("sys.db.execute('commit')");
    outside("insert into t values(2)").succeeds();
    assert!(user.path("data/shared.db-shm").exists());
    assert!(inside("print(sys.db.execute('select sum(n) from t').fetchall())").contains("[(3,)]"));
}
