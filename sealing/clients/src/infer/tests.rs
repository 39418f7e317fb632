use std::path::Path;

use serde_json::{Value, json};

use super::*;
use crate::{Config, Dialect};

/// A home at `/h` and a workspace at `/w`.
struct FakeDisk;

impl Disk for FakeDisk {
    fn is_folder(&self, path: &Path) -> Option<bool> {
        let folders = ["/", "/h", "/h/notes", "/w", "/w/docs", "/w/.git", "/data", "/dev"];
        let files = ["/data/a.db", "/data/a.json", "/h/a.db", "/dev/null"];
        let is_among = |paths: &[&str]| paths.iter().any(|known| Path::new(known) == path);
        (is_among(&folders) || is_among(&files)).then(|| is_among(&folders))
    }

    fn may_write(&self, path: &Path) -> bool {
        path != Path::new("/h")
    }

    fn list(&self, _: &Path) -> Vec<(String, bool)> {
        Vec::new()
    }

    fn read(&self, _: &Path) -> sealcask_manifests::Result<Option<Vec<u8>>> {
        Ok(None)
    }
}

fn infer(path_use: PathUse, entry: Value) -> Result<Inferred, Reason> {
    let text = json!({"mcpServers": {"a": entry}}).to_string();
    let config = Config::parse(Path::new("a.json"), text.as_bytes()).unwrap();
    let local = config.entries()[0].local().unwrap();
    let variables = [("DATA", "/data"), ("URL", "https://mine.test")].map(|(name, value)| (name.into(), value.into()));
    let surroundings = Surroundings {
        dialect: Dialect::Braces,
        home: "/h".into(),
        workspace: Some("/w".into()),
        cwd: Some("/w".into()),
        variables: variables.into(),
    };
    let launch = &PackageLaunch::parse(&local.command_line).unwrap();
    Evidence { local, launch, env_file: &[], is_shared: false, path_use, surroundings: &surroundings, disk: &FakeDisk }
        .infer()
}

fn flags_for(path_use: PathUse, args: &str) -> String {
    let args: Vec<&str> = std::iter::once("a").chain(args.split(' ')).collect();
    infer(path_use, json!({"command": "npx", "args": args})).unwrap().args.flags().join(" ")
}

#[test]
fn paths_are_granted_as_they_are_spelt() {
    for (args, expected) in [
        ("~/notes ${workspaceFolder} --root=/data", "--read ~/notes --read ${workspaceFolder} --read /data"),
        ("${env:DATA} file:///data/a.json", "--read ${env:DATA} --read /data/a.json"),
        ("--roots /data,~/notes", "--read /data --read ~/notes"),
        ("sqlite:///data/a.json", "--read /data/a.json"),
        ("docs", "--read docs --cwd ."),
        ("--endpoint /mcp --log /dev/null stdio", ""),
    ] {
        assert_eq!(flags_for(PathUse::Read, args), expected, "{args}");
    }
}

#[test]
fn a_server_that_writes_gets_its_git_folder_or_room_for_a_journal() {
    assert_eq!(flags_for(PathUse::WriteWithGit, "--repository ."), "--write . --write ./.git --cwd .");
    assert_eq!(flags_for(PathUse::Write, "/data/a.json"), "--write /data/a.json");
    assert_eq!(flags_for(PathUse::Write, "/data/a.db"), "--write /data");
    assert_eq!(flags_for(PathUse::Write, "~/notes/new.jsonl"), "--write ~/notes");
    let in_home = infer(PathUse::Write, json!({"command": "npx", "args": ["a", "~/a.db"]}));
    assert!(in_home.unwrap_err().contains("a folder of its own"));
}

#[test]
fn only_destinations_that_are_spelt_out_are_granted() {
    for (args, expected) in [
        ("postgresql://u:${env:PW}@db/x", "--net db:5432 --secret-arg 1"),
        ("--url=https://a.test/mcp redis://127.0.0.1:7000", "--net a.test:443 --net localhost:7000"),
        ("mongodb://a.test,b.test:1/x", "--net a.test:27017 --net b.test:1"),
        ("--db-host db --db-port 99 a.test:25", "--net a.test:25 --net db:99"),
        ("--host 0.0.0.0 --port 80 qwen:7 12:00 public *.a.test:1 ${URL} mongodb+srv://a.test", ""),
    ] {
        assert_eq!(flags_for(PathUse::Read, args), expected, "{args}");
    }
}

#[test]
fn variables_are_granted_by_name_and_credentials_as_secrets() {
    let env = json!({
        "API_TOKEN": "/hunter2", "DATABASE_URL": "mysql://u:hunter2@db.test", "GOOGLE_CREDENTIALS": "/data/a.json",
        "HTTPS_PROXY": "http://proxy.test:1", "LEVEL": 3, "PATH": "/data", "npm_config_yes": "true",
    });
    let entry = json!({"command": "env", "args": ["MODE=x", "npx", "a"], "env": env, "env_vars": ["MY_KEY"]});
    let inferred = infer(PathUse::Write, entry).unwrap();
    assert_eq!(
        inferred.args.flags().join(" "),
        "--read /data/a.json --net db.test:3306 --secret-env API_TOKEN --secret-env DATABASE_URL \
         --env GOOGLE_CREDENTIALS --env LEVEL --secret-env MY_KEY --env MODE=x"
    );
    assert_eq!(Vec::from_iter(inferred.credentials), ["API_TOKEN", "DATABASE_URL", "GOOGLE_CREDENTIALS", "MY_KEY"]);
    assert_eq!(inferred.notes, [""; 0]);
}

#[test]
fn a_credential_is_never_moved_onto_our_command_line() {
    let reason = infer(PathUse::Read, json!({"command": "env", "args": ["TOKEN=hunter2", "npx", "a"]})).unwrap_err();
    assert!(reason.contains("TOKEN") && !reason.contains("hunter2"), "{reason}");
}

#[test]
fn a_path_that_is_not_there_yet_is_told_from_a_word_and_from_the_path_of_a_url() {
    let args = "a --store /data/n.json --out ~/a/Reports --log-dir logs kept.jsonl --endpoint /mcp/v1 --output json --profile x";
    let inferred =
        infer(PathUse::Read, json!({"command": "npx", "args": args.split(' ').collect::<Vec<_>>()})).unwrap();
    assert_eq!(inferred.missing, ["~/a/Reports", "logs", "kept.jsonl"]);
    assert!(inferred.args.flags().join(" ").contains("--write /data "));
}

#[test]
fn a_credential_that_is_still_empty_is_a_secret() {
    let inferred = infer(PathUse::Read, json!({"command": "npx", "args": ["a"], "env": {"API_KEY": "", "LEVEL": ""}}));
    assert_eq!(inferred.unwrap().args.flags().join(" "), "--secret-env API_KEY --env LEVEL");
}
