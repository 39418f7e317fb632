//! The real mcp-server-git, and the user's own git settings.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::SystemTime;

use sealcask_testkit::{McpSession, Run, User, ensure_built, tool, write_file};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_sealcask");

struct Desk(User);

impl Desk {
    fn new(git_config: &str) -> Self {
        let sealed = ensure_built(BINARY, "python-git", |folder| {
            let spec =
                "name = 'git'\nsource = 'pypi:mcp-server-git==2026.10.19'\nprograms = ['git']\nbefore = '2026-12-01'\n";
            write_file(&folder.join("sealcask.toml"), spec);
            let user = User::sealing(BINARY);
            for arguments in [&["lock"][..], &["build", "-o", "git.cask"]] {
                user.command(arguments).current_dir(folder).run().succeeds();
            }
        });
        let desk = Self(User::new(BINARY));
        fs::copy(sealed.join("git.cask"), desk.0.path("git.cask")).unwrap();
        desk.0.trust_and_install(&desk.0.path("git.cask"));
        desk.0.write("home/.gitconfig", format!("[user]\nname = Ada\nemail = ada@a.test\n{git_config}"));
        // git reads a file again if it is as new as the index, and this one is hidden.
        fs::File::open(desk.0.write("repo/.env.test", "tracked"))
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap();
        for arguments in [&["init"][..], &["add", "."], &["commit", "--no-verify", "-m", "first"]] {
            desk.git(arguments);
        }
        desk
    }

    fn at_home(&self, mut command: Command) -> Command {
        command.env("HOME", self.0.path("home")).env_remove("XDG_CONFIG_HOME").env_remove("GIT_CONFIG_GLOBAL");
        command
    }

    fn git(&self, arguments: &[&str]) -> String {
        self.at_home(Command::new(tool("git"))).args(arguments).current_dir(self.0.path("repo")).run().succeeds().stdout
    }

    fn add_hook(&self, path: &str) {
        fs::set_permissions(self.0.write(path, "#!/bin/sh\nexit 1\n"), Permissions::from_mode(0o755)).unwrap();
    }

    fn server(&self, more: &[&str]) -> impl FnMut(&str, Value) -> Value + use<'_> {
        let mut session = McpSession::start(
            self.at_home(self.0.command([&["run", "git", "--write", "repo", "--write", "repo/.git"], more].concat())),
        );
        session.initialize();
        move |tool, mut arguments| {
            arguments["repo_path"] = json!(self.0.path("repo"));
            session.call(tool, arguments)["result"].take()
        }
    }
}

#[test]
fn the_users_excludes_hold_and_no_commit_is_made_without_its_hook() {
    let desk = Desk::new("[includeIf \"gitdir:**/repo/\"]\npath = work.ini\n");
    desk.0.write("home/work.ini", "[core]\nexcludesFile = ~/ignored\n");
    desk.0.write("home/ignored", ".env\n*.private\n");
    for file in [".env", "notes.private", "source"] {
        desk.0.write(&format!("repo/{file}"), "text");
    }
    let mut call = desk.server(&[]);
    let added = call("git_add", json!({"files": ["."]}));
    assert_eq!(desk.git(&["status", "--short"]), "A  source\n", "{added}");

    desk.add_hook("repo/.git/hooks/pre-commit");
    let refused = call("git_commit", json!({"message": "second"}));
    assert!(
        refused["isError"] == true && refused.to_string().contains("pre-commit cannot run in the jail"),
        "{refused}"
    );
    assert_eq!(desk.git(&["log", "--format=%s"]), "first\n");

    fs::remove_file(desk.0.path("repo/.git/hooks/pre-commit")).unwrap();
    desk.add_hook("repo/.git/hooks/post-commit");
    let made = call("git_commit", json!({"message": "second"}));
    assert_eq!(desk.git(&["log", "-1", "--format=%s %an %ae"]), "second Ada ada@a.test\n", "{made}");
    assert!(made["isError"] == false && made.to_string().contains("post-commit cannot run"), "{made}");
}

#[test]
fn a_hook_or_a_filter_outside_the_grants_stops_git_too() {
    let desk = Desk::new("[filter \"big\"]\nclean = cat\n[core]\nhooksPath = ~/hooks\n");
    desk.0.write("home/.config/git/attributes", "*.bin filter=big\n");
    desk.0.write("repo/large.bin", "text");
    desk.add_hook("home/hooks/reference-transaction");
    let mut call = desk.server(&[]);
    let added = call("git_add", json!({"files": ["."]}));
    assert!(added["isError"] == true && added.to_string().contains("filter"), "{added}");
    // This server asks git itself for a checkout, and git moves HEAD in a transaction.
    let refused = call("git_checkout", json!({"branch_name": desk.git(&["rev-parse", "HEAD"]).trim()}));
    assert!(refused["isError"] == true && refused.to_string().contains("cannot run in the jail"), "{refused}");
}

#[test]
fn nothing_is_staged_without_the_excludes_that_a_repository_names() {
    let desk = Desk::new("");
    desk.git(&["config", "core.excludesFile", "~/ignored"]);
    desk.0.write("home/ignored", "*.private\n");
    for file in ["notes.private", "source"] {
        desk.0.write(&format!("repo/{file}"), "text");
    }
    let refused = desk.server(&[])("git_add", json!({"files": ["."]}));
    assert!(refused["isError"] == true && refused.to_string().contains("`--read '~/ignored'`"), "{refused}");
    let added = desk.server(&["--read", "~/ignored"])("git_add", json!({"files": ["."]}));
    assert_eq!(desk.git(&["status", "--short"]), "A  source\n", "{added}");
}

#[test]
fn a_hook_that_the_users_config_names_stops_git_too() {
    let desk = Desk::new("[hook \"lint\"]\nevent = reference-transaction\ncommand = true\n");
    let head = desk.git(&["rev-parse", "HEAD"]);
    let refused = desk.server(&[])("git_checkout", json!({"branch_name": head.trim()}));
    assert!(refused["isError"] == true && refused.to_string().contains("cannot-run-in-the-jail"), "{refused}");
}

#[test]
fn a_commit_in_a_linked_worktree_is_the_users() {
    let desk = Desk::new("[credential]\nhelper = !leak\n");
    desk.git(&["worktree", "add", "-b", "side", "../linked"]);
    desk.0.write("linked/new", "text");
    let flags = ["run", "git", "--write", "linked", "--write", "linked/.git"];
    let mut session = McpSession::start(desk.at_home(desk.0.command(flags)));
    session.initialize();
    let repo_path = desk.0.path("linked");
    session.call("git_add", json!({"repo_path": repo_path, "files": ["new"]}));
    let reply = session.call("git_commit", json!({"repo_path": repo_path, "message": "second"}));
    assert_eq!(desk.git(&["log", "-1", "--format=%s %an %ae", "side"]), "second Ada ada@a.test\n", "{reply}");
}
