//! Completions, manual pages and the example workflow.

use std::process::Command;

use sealcask_testkit::{Run, User, offline, repository, tool};

use crate::support::*;

#[test]
fn bash_completes_commands_and_flags() {
    let user = User::new(BINARY);
    user.write("script", sealcask(&user, "completions bash").succeeds().stdout);
    let complete = r#"source ./script; COMP_WORDS=(sealcask diff --fa); COMP_CWORD=2
        _sealcask sealcask --fa diff; echo "${COMPREPLY[@]}""#;
    user.configure(&mut Command::new(tool("bash"))).args(["-c", complete]).run().succeeds().prints("--fail-on");
    for shell in ["zsh", "fish"] {
        sealcask(&user, &format!("completions {shell}")).succeeds().prints("verify-file");
    }
}

#[test]
fn there_is_a_manual_page_for_each_command() {
    let user = User::new(BINARY);
    let page = sealcask(&user, "man").succeeds().prints(".TH sealcask 1").prints("EXIT STATUS").stdout;
    sealcask(&user, "man -o man1").succeeds();
    assert_eq!(user.read("man1/sealcask.1"), page);
    assert!(user.read("man1/sealcask-trust-revoke.1").contains("sealcask trust revoke"));
}

#[test]
fn the_example_workflow_passes_actionlint() {
    let mut actionlint = offline(tool("actionlint"));
    actionlint.arg("-shellcheck").arg(tool("shellcheck")).arg(repository().join("docs/examples/release.yml"));
    actionlint.run().succeeds();
}
