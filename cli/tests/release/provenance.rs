//! Attestations from a private Sigstore instance, and the trusted root that they rest on.

use std::process::Command;

use sealcask_manifests::{Integrity, Sha256};
use sealcask_testkit::{NpmPackage, NpmRegistry, Run, User, serve_folder, wheel};
use serde_json::{Value, json};

use crate::support::BINARY;
use crate::support::sigstore::{ISSUER, Instance, Key, Statement};

const SLSA: &str = "https://slsa.dev/provenance/v1";

fn attestation(instance: &str, owner: &str, archive: Integrity) -> Value {
    let repository = format!("https://forge.example.test/{owner}/server");
    let statement = Statement { subject: archive, predicate_type: SLSA, ..Statement::signing(Sha256::of(b""), 1) };
    Instance::new(instance).sign_claiming(
        &format!("{repository}/release.yml@refs/tags/v1"),
        &[(12, &repository)],
        statement,
    )
}

fn verified(owner: &str) -> Value {
    let repository = format!("https://forge.example.test/{owner}/server");
    json!({"state": "verified", "workflow": format!("{repository}/release.yml"), "repository": repository})
}

/// Publishes a TUF repository with one key for every role, and gives the command that reads it.
pub(crate) fn refresh(user: &User, target: &str) -> Command {
    let key = Key::from_seed("tuf");
    let canonical = |value: &Value| {
        let mut value = value.clone();
        value.sort_all_objects();
        value.to_string().replace("\\n", "\n")
    };
    let public = json!({"keytype": "ecdsa", "scheme": "ecdsa-sha2-nistp256", "keyval": {"public": key.public_pem()}});
    let id = Sha256::of(canonical(&public).as_bytes()).hex();
    let publish = |role: &str, mut signed: Value| {
        (signed["_type"], signed["spec_version"]) = (json!(role), json!("1.0.0"));
        (signed["version"], signed["expires"]) = (json!(1), json!("2999-01-01T00:00:00Z"));
        let signature =
            String::from_iter(key.sign(canonical(&signed).as_bytes()).iter().map(|byte| format!("{byte:02x}")));
        user.write(
            &format!("tuf/{role}.json"),
            json!({"signed": signed, "signatures": [{"keyid": id, "sig": signature}]}).to_string(),
        );
    };
    let role = json!({"keyids": [id], "threshold": 1});
    let roles = json!({"root": role, "timestamp": role, "snapshot": role, "targets": role});
    publish("root", json!({"consistent_snapshot": false, "keys": {&id: public}, "roles": roles}));
    publish("timestamp", json!({"meta": {"snapshot.json": {"version": 1}}}));
    publish("snapshot", json!({"meta": {"targets.json": {"version": 1}}}));
    let listed = json!({"length": target.len(), "hashes": {"sha256": Sha256::of(target.as_bytes()).hex()}});
    publish("targets", json!({"targets": {"trusted_root.json": listed}}));
    user.write("tuf/targets/trusted_root.json", target);
    let mirror = format!("http://127.0.0.1:{}", serve_folder(user.path("tuf")));
    user.command(["trust", "refresh", "--mirror", &mirror, "--root", "tuf/root.json"])
}

fn user_of_our_instance(spec: &str) -> User {
    let user = User::sealing(BINARY);
    refresh(&user, &Instance::new("ours").trusted_root()).run().succeeds();
    user.write("sealcask.toml", format!("name = 'server'\n{spec}\n[check]\nskip = 'it is no server'"));
    user
}

fn recorded(user: &User) -> Value {
    serde_json::from_str::<Value>(&user.read("sealcask.lock")).unwrap()["provenance"].take()
}

#[test]
fn a_refreshed_root_counts_and_a_forged_one_is_not_taken() {
    let (user, identity) = (User::new(BINARY), "https://forge.example.test/team/server/release.yml@refs/tags/v1");
    user.write("a.json", attestation("ours", "team", Integrity::Sha256(Sha256::of(b"a"))).to_string());
    user.write("a", "a");
    let verify =
        || user.sealcask(&["verify-file", "a", "--signature", "a.json", "--identity", identity, "--issuer", ISSUER]);
    let mut forged = refresh(&user, &Instance::new("another").trusted_root());
    user.write("tuf/targets/trusted_root.json", Instance::new("ours").trusted_root());
    forged.run().exits(1).says("stays as it was");
    verify().exits(111);
    std::fs::remove_dir_all(user.sealcask_home()).unwrap();
    refresh(&user, &Instance::new("ours").trusted_root()).run().succeeds();
    verify().succeeds();
}

#[test]
fn npms_attestations_are_recorded_and_a_loss_or_a_new_publisher_is_flagged() {
    let user = user_of_our_instance("source = 'npm:server'");
    let names = ["plain", "moved", "lost", "withheld", "forged"];
    let keys = json!({"dependencies": Value::from_iter(names.map(|name| (name, "*")))});
    let registry = NpmRegistry::serving([
        NpmPackage::server("server", "1.0.0", keys, ""),
        NpmPackage::new("plain", "1.0.0", json!({})),
    ]);
    user.write(".npmrc", registry.npmrc());
    let publish = |name: &str, version: &str, by: Option<(&str, &str)>, archive: Option<Integrity>| {
        let (package, path) =
            (NpmPackage::new(name, version, json!({})), format!("/-/npm/v1/attestations/{name}@{version}"));
        if let Some((instance, owner)) = by {
            let bundle = attestation(instance, owner, archive.unwrap_or(package.integrity()));
            registry.serve(&path, &json!({"attestations": [{"predicateType": SLSA, "bundle": bundle}]}));
        }
        registry.publish(
            &package.listed_with(json!({"dist": {"attestations": {"url": format!("https://upstream.test{path}")}}})),
        );
    };
    publish("moved", "1.0.0", Some(("ours", "team")), None);
    publish("lost", "1.0.0", Some(("ours", "team")), None);
    publish("withheld", "1.0.0", None, None);
    publish("forged", "1.0.0", Some(("another", "team")), None);
    user.sealcask(&["lock"]).succeeds().says("attestation of npm:forged@1.0.0 is not valid");
    let [absent, not_served, invalid] = ["absent", "not-served", "invalid"].map(|state| json!({"state": state}));
    let expected = [absent, verified("team"), verified("team"), not_served, invalid];
    assert_eq!(names.map(|name| recorded(&user)[format!("pkg:npm/{name}@1.0.0")].take()), expected);
    user.sealcask(&["build", "-o", "old.cask"]).succeeds();
    let report = user
        .sealcask(&["scan", "old.cask", "--only", "provenance", "--fail-on", "no-provenance", "--json"])
        .exits(113)
        .json();
    assert_eq!(
        report["provenance"],
        json!({"verified": 2, "absent": 2, "not served by this mirror": 1, "served, and not valid": 1})
    );

    publish("moved", "1.0.1", Some(("ours", "stranger")), None);
    registry.publish(&NpmPackage::new("lost", "1.0.1", json!({})));
    user.sealcask(&["lock", "--update"]).succeeds();
    let diff = user.sealcask(&["diff", "old.cask", "sealcask.lock", "--fail-on", "provenance"]).exits(113);
    diff.prints("changed publisher of npm:moved@1.0.1")
        .prints("removed provenance of npm:lost@1.0.1")
        .never_shows("withheld");

    publish("moved", "1.0.2", Some(("ours", "stranger")), Some(Integrity::Sha512([7; 64])));
    user.sealcask(&["lock", "--update"]).exits(112).says("npm:moved@1.0.2 is for another archive");
    user.write("mcp.json", json!({"mcpServers": {"a": {"command": "npx", "args": ["server"]}}}).to_string());
    user.sealcask(&["adopt", "mcp.json", "--yes"]).exits(1).says("is for another archive");
}

#[test]
fn pypis_attestations_are_recorded_and_a_mirror_without_any_is_not_taken_at_its_word() {
    let user = user_of_our_instance("source = 'pypi:server'");
    let (file, script) = (
        "server-1.0-py3-none-any.whl",
        ("server-1.0.dist-info/entry_points.txt", "[console_scripts]\nserver = server:main"),
    );
    let bytes = wheel("server", "1.0", &[], &[("server.py", ""), script]);
    let hash = Sha256::of(&bytes);
    user.write(&format!("index/{file}"), bytes);
    let link = format!(
        "<a href='{file}#sha256={}' data-upload-time='2025-01-01T00:00:00Z' data-provenance='provenance'>{file}</a>",
        hash.hex()
    );
    user.write("index/page.html", link);
    let page = format!("http://127.0.0.1:{}/page.html", serve_folder(user.path("index")));
    user.write("uv.toml", format!("no-index = true\nfind-links = ['{page}']"));
    user.sealcask(&["lock"]).succeeds();
    assert_eq!(recorded(&user), json!({"pkg:pypi/server@1.0": {"state": "not-served"}}));

    let bundle = attestation("ours", "team", Integrity::Sha256(hash));
    let (material, envelope) = (&bundle["verificationMaterial"], &bundle["dsseEnvelope"]);
    let attestation = json!({
        "version": 1,
        "verification_material": {"certificate": material["certificate"]["rawBytes"], "transparency_entries": material["tlogEntries"]},
        "envelope": {"statement": envelope["payload"], "signature": envelope["signatures"][0]["sig"]},
    });
    user.write(
        "index/provenance",
        json!({"version": 1, "attestation_bundles": [{"attestations": [attestation]}]}).to_string(),
    );
    user.sealcask(&["lock", "--update"]).succeeds();
    assert_eq!(recorded(&user), json!({"pkg:pypi/server@1.0": verified("team")}));
}
