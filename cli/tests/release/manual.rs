//! Completions, manual pages and the example workflow.

use std::process::Command;

use sealcask_testkit::{Run, User, installed_from_pypi, offline, repository, tool};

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
fn the_help_lists_every_command_under_a_job_with_an_example_that_parses() {
    let user = User::new(BINARY);
    let help = sealcask(&user, "--help").succeeds().prints("Sign and distribute:").stdout;
    let examples: Vec<&str> =
        help.lines().filter_map(|line| line.strip_prefix("    ")?.trim().strip_prefix("sealcask ")).collect();
    sealcask(&user, "man -o man1").succeeds();
    let page = user.read("man1/sealcask.1").replace("\\-", "-");
    let commands: Vec<&str> =
        page.lines().filter_map(|line| line.strip_prefix("sealcask-")?.strip_suffix("(1)")).collect();
    assert_eq!(examples.iter().map(|example| example.split(' ').next().unwrap()).collect::<Vec<_>>(), commands);
    for example in examples {
        // clap reads the words in order, so it comes to `--help` only if it took those before.
        let own_words = example.split(" -- ").next().unwrap();
        sealcask(&user, &format!("{own_words} --help")).succeeds().prints("Usage:");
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
fn the_deployment_matches_the_schemas_of_kubernetes_and_its_command_parses() {
    let (user, manifest) =
        (User::new(BINARY), std::fs::read_to_string(repository().join("docs/examples/kubernetes.yaml")).unwrap());
    let folder = installed_from_pypi("kubernetes-validate==1.37.0");
    let validate = |text: &str| {
        let mut python = offline(tool("python3.12"));
        python
            .env("PYTHONPATH", &folder)
            .args(["-m", "kubernetes_validate", "--strict"])
            .arg(user.write("k.yaml", text))
            .run()
    };
    assert_eq!(validate(&manifest).succeeds().stdout.matches("passed").count(), 3);
    validate(&manifest.replace("hostUsers", "hostUser")).exits(1);
    for args in manifest.lines().filter_map(|line| line.trim().strip_prefix("args: [")?.strip_suffix(']')) {
        sealcask(&user, &format!("{} --help", args.replace([',', '"'], ""))).succeeds();
    }
}

#[test]
fn the_workflows_pass_actionlint() {
    let mut actionlint = offline(tool("actionlint"));
    actionlint.arg("-shellcheck").arg(tool("shellcheck"));
    actionlint.args(["docs/examples/release.yml", ".github/workflows/release.yml"].map(|it| repository().join(it)));
    actionlint.run().succeeds();
}
