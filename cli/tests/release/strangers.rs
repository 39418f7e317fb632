//! From a reference in a real registry to a client's entry.

use sealcask_manifests::{About, Manifest, Sha256};
use sealcask_testkit::{Run, User};
use serde_json::{Value, json};

use crate::support::registry::Registry;
use crate::support::sigstore::{ISSUER, Instance, Statement};
use crate::support::*;

fn needs() -> Value {
    json!([
        {"kind": "write", "name": "notes", "description": "Where your notes are.", "args": ["--dir", "{value}"]},
        {"kind": "secret", "name": "TOKEN", "description": "From your \u{1b}[2J account."},
        {"kind": "setting", "name": "LEVEL", "description": "How much it logs.", "default": "info"},
    ])
}

fn release(version: &str, needs: Value) -> impl FnOnce(&mut Manifest) {
    move |manifest| {
        (manifest.version, manifest.server.version) = (version.to_owned(), version.to_owned());
        let about = json!({"description": "Keeps notes.", "registry_name": "io.example/demo", "needs": needs});
        *manifest = manifest.clone().with_about(&serde_json::from_value::<About>(about).unwrap());
    }
}

fn offer(user: &User, url: &str, edit: impl FnOnce(&mut Manifest)) -> Sha256 {
    let digest = signed(user, "demo.cask", edit);
    sealcask(user, &format!("push demo.cask {url}")).succeeds();
    digest
}

#[test]
fn a_stranger_is_asked_about_the_signer_and_each_need_and_learns_of_a_later_tag() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:1.9.0");
        offer(user, &url, release("1.9.0", needs()));
        let add =
            |rest: &str, typed: &str| command(user, &format!("add {url} {rest}")).run_with_input(typed.as_bytes());
        add("--yes", "y\n").exits(111).says("never trusts a new signer");
        add("", "n\n").exits(111).says("signed by key:").says("Where your notes are.").never_shows("\u{1b}");
        add("", "").exits(111);
        add("--set TOKEN=hunter2", "y\n").exits(2).never_shows("hunter2");
        assert!(!user.sealcask_home().join("config/policy.toml").exists());

        user.write("my notes/a", "");
        let added = add("--json", "y\nmy notes\nhunter2\n\n").succeeds().never_shows("hunter2").json();
        let (notes, token) = (user.path("my notes"), user.sealcask_home().join("config/secrets/demo/TOKEN"));
        let secret = format!("TOKEN={}", token.display());
        let words = json!([
            "run",
            "demo",
            "--ask",
            "--write",
            notes,
            "--secret-env",
            secret,
            "--env",
            "LEVEL=info",
            "--",
            "--dir",
            notes
        ]);
        assert_eq!((&added["entry"]["args"], std::fs::read_to_string(&token).unwrap()), (&words, "hunter2".to_owned()));
        let unasked = add("--yes --json", "").succeeds().json();
        assert_eq!(
            (&unasked["entry"]["args"], unasked["unmet"].as_array().unwrap().len()),
            (&json!(["run", "demo", "--ask", "--env", "LEVEL=info"]), 2)
        );
        signed(user, "other.cask", |manifest| manifest.name = "other".parse().unwrap());
        sealcask(user, "install other.cask").exits(111);

        let later = offer(user, &registry.url("demo:1.10.0"), release("1.10.0", json!([needs()[0]])));
        sealcask(user, "outdated").succeeds().prints("1.10.0").prints("update demo --latest");
        sealcask(user, "update demo --yes").succeeds().prints("--latest");
        sealcask(user, "update demo --latest --yes").succeeds().prints("removed need TOKEN").prints(&later.to_string());
        sealcask(user, "list --json").succeeds().prints("demo:1.10.0");
        sealcask(user, "remove demo --purge").succeeds();
        assert!(!token.exists());
    });
}

#[test]
fn a_publishers_text_never_names_a_command_or_a_secret_of_the_users() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:1");
        let needs = json!([
            {"kind": "secret", "name": "A", "description": "A.", "env": {"A": "{value}", "B": "cmd:id"}},
            {"kind": "setting", "name": "C", "description": "C.", "optional": true, "args": ["{{value}:HOME}"]},
        ]);
        offer(user, &url, release("1", needs));
        sealcask(user, "trust add release.pub").succeeds();
        sealcask(user, &format!("add {url} --yes --set C=env")).exits(113);
        let added = sealcask(user, &format!("add {url} --yes --json --set A=keyring:mine")).succeeds().json();
        assert_eq!(
            added["entry"]["args"],
            json!(["run", "demo", "--ask", "--secret-env", "A=keyring:mine", "--env", "B=cmd:id"])
        );
    });
}

#[test]
fn a_workflow_is_trusted_for_its_tags_and_a_revoked_signer_is_not_offered() {
    isolated(|user| {
        let (registry, ours) = (Registry::start(), Instance::new("ours"));
        let (url, workflow) = (registry.url("demo:1"), "https://forge.example.test/team/demo/release.yml");
        sealcask_testkit::write_file(&user.sealcask_home().join("config/trusted_root.json"), ours.trusted_root());
        let digest = publish(user, &url);
        sealcask(user, "trust revoke release.pub").succeeds();
        let add = || command(user, &format!("add {url}")).run_with_input(b"y\n");
        add().exits(113).never_shows("Trust this signer");
        registry.attach("demo", "1", &ours.sign_as(&format!("{workflow}@refs/tags/v1"), Statement::signing(digest, 1)));
        add().succeeds().says(&format!("{workflow}@refs/tags/* issued by {ISSUER}"));
        sealcask(user, "verify demo").succeeds();
    });
}

#[test]
fn an_image_has_the_labels_and_the_server_json_that_registries_need() {
    let user = User::new(BINARY);
    unsigned(&user, "demo.cask", release("1.0.0", needs()));
    schemas::assert_is_server_json(
        &sealcask(&user, "inspect demo.cask --server-json").succeeds().says("placeholder").json(),
    );
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:1.0.0");
        offer(user, &url, release("1.0.0", needs()));
        let config = program(user, &format!("crane config {}/demo:1.0.0", registry.host)).run().succeeds().json();
        let labels = &config["config"]["Labels"];
        assert_eq!(labels["io.modelcontextprotocol.server.name"], "io.example/demo");
        let for_docker: Value = serde_json::from_str(labels["io.docker.server.metadata"].as_str().unwrap()).unwrap();
        assert_eq!(for_docker["secrets"], json!([{"env": "TOKEN", "name": "demo.TOKEN"}]));
        assert_eq!(for_docker["command"], json!(["--dir", "{{demo.notes}}"]));

        let listing = sealcask(user, &format!("inspect {url} --server-json")).succeeds().never_shows("placeholder");
        schemas::assert_is_server_json(&listing.json());
        user.write("server.json", listing.stdout);
        command(user, "add server.json").run_with_input(b"y\n").succeeds().says("It still needs TOKEN");
    });
}
