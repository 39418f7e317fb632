//! `--login`

use std::path::PathBuf;

use sealcask_testkit::McpSession;

use crate::desk::{Desk, assert_has, code, read};

const KUBE: &str = "
current-context: prod
contexts: [{name: dev, context: {cluster: d, user: d}}, {name: prod, context: {cluster: p, user: p}}]
clusters: [{name: d, cluster: {server: 'https://dev.test'}}, {name: p, cluster: {server: 'https://other.test'}}]
users: [{name: d, user: {token: wanted-secret-word}}, {name: p, user: {token: other-secret-word}}]
";

#[test]
fn one_login_of_a_file_is_in_the_home_as_a_secret() {
    let desk = Desk::new();
    let aws =
        "[default]\naws_secret_access_key = other-secret-word\n[work]\naws_secret_access_key = wanted-secret-word\n";
    let pgpass = "db:5432:*:other:other-secret-word\ndb:*:*:me:wanted-secret-word\n";
    for (login, file, content) in [
        ("aws:work", ".aws/credentials", aws),
        ("pgpass:db:5432:x:me", ".pgpass", pgpass),
        ("kube:dev", ".kube/config", KUBE),
        ("aws:work", ".aws/credentials", "[work]\raws_secret_access_key = wanted-secret-word\r[other]\r"),
        ("pgpass:db:5432:x:me", ".pgpass", "db:*:*:me:wanted-secret-word\rdb:*:*:other:x\r"),
    ] {
        desk.0.write(&format!("home/{file}"), content);
        let mut session = desk.connect(&["--login", login]);
        let holds =
            format!("['wanted-secret', 'other'].map((it) => fs.readFileSync(`${{os.homedir()}}/{file}`).includes(it))");
        assert_eq!(code(&mut session, &holds), "[true,false]", "{login}");
        let shown = read(&mut session, &format!("/cask/home/{file}"));
        assert!(shown.contains("REDACTED") && !shown.contains("secret-word"), "{shown}");
        session.finish().succeeds();
        assert_has(&code(&mut desk.connect(&[]), &holds), &["f"]);
    }
    let kept = walkdir::WalkDir::new(desk.0.sealcask_home()).into_iter().flatten();
    let leaks = kept.filter(|it| std::fs::read_to_string(it.path()).is_ok_and(|text| text.contains("secret-word")));
    assert_eq!(leaks.map(|it| it.into_path()).collect::<Vec<_>>(), [] as [PathBuf; 0]);
    desk.sealcask(&["run", "errand", "--login", "aws:absent"]).says("no such login");
}

#[test]
fn a_server_cannot_make_its_kubeconfig_name_another_file() {
    let desk = Desk::new();
    let config = desk.0.write("project/kube.yaml", KUBE);
    let mut command = desk.command_in("project", &["run", "errand", "--project", "write", "--login", "kube:dev"]);
    command.env("KUBECONFIG", config);
    let mut session = McpSession::start(command);
    session.initialize();
    assert_has(&code(&mut session, "fs.appendFileSync('kube.yaml', 'more')"), &["EROFS"]);
    desk.sealcask(&["allow"]).succeeds().never_shows("kube.yaml");
}
