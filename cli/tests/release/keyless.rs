//! Keyless and logged signatures, from a private Sigstore instance.

use sealcask_manifests::Sha256;
use sealcask_testkit::{Run, User};
use serde_json::{Value, json};

use crate::support::registry::Registry;
use crate::support::sigstore::{ISSUER, Instance, Key, Statement};
use crate::support::*;

const WORKFLOW: &str = "https://forge.example.test/team/demo/release.yml@refs/tags/v1";

fn write_policy(user: &User, rule: &str) {
    let root = user.write("root.json", Instance::new("ours").trusted_root());
    user.write("policy.toml", format!("version = 1\ntrusted_root = {root:?}\n[[trust]]\nnames = ['*']\n{rule}\n"));
}

fn trusting_tags(rest: &str) -> String {
    format!("identities = [{{ subject = '{}', issuer = '{ISSUER}' }}]\n{rest}", WORKFLOW.replace("v1", "*"))
}

#[test]
fn a_policy_names_a_signer_by_identity_and_issuer() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:1");
        let digest = unsigned(user, "demo.cask", |_| {});
        sealcask(user, &format!("push demo.cask {url}")).succeeds();
        write_policy(user, &trusting_tags("max_age = '1d'"));
        let (ours, fresh) = (Instance::new("ours"), Statement::signing(digest, 1));
        let cases = [
            (ours.sign_as(&WORKFLOW.replace("tags", "heads"), fresh), 111),
            (Instance::new("another").sign_as(WORKFLOW, fresh), 111),
            (ours.sign_as(WORKFLOW, Statement::signing(Sha256::of(b"another image"), 1)), 111),
            (ours.sign_as(WORKFLOW, Statement { predicate_type: "https://cyclonedx.org/bom", ..fresh }), 111),
            (ours.sign_as(WORKFLOW, Statement::signing(digest, 48)), 113),
            (ours.sign_as(WORKFLOW, fresh), 0),
        ];
        for (signature, code) in cases {
            registry.attach("demo", "1", &signature);
            sealcask(user, &format!("verify {url} --policy policy.toml")).exits(code);
        }
        let signer = format!("--certificate-identity {WORKFLOW} --certificate-oidc-issuer {ISSUER}");
        let image = format!("{}/demo@{digest}", registry.host);
        program(user, &format!("cosign verify --trusted-root root.json {signer} {image}")).run().succeeds();

        sealcask_testkit::write_file(&user.sealcask_home().join("config/policy.toml"), user.read("policy.toml"));
        sealcask(user, &format!("install {url}")).succeeds();
        drop(registry);
        sealcask(user, "verify demo").succeeds().prints(WORKFLOW);
    });
}

#[test]
fn a_workflow_signs_only_for_its_own_repository_or_a_named_one_until_it_is_revoked() {
    isolated(|user| {
        let (registry, ours) = (Registry::start(), Instance::new("ours"));
        let digest = unsigned(user, "demo.cask", |_| {});
        let (own, other) = ("https://forge.example.test/team/demo", "https://forge.example.test/stranger/demo");
        let signer = format!("--identity {WORKFLOW} --issuer {ISSUER}");
        let claims = [((12, other), 111), ((5, "stranger/demo"), 111), ((5, "team/demo"), 0), ((12, own), 0)];
        for (index, (claim, code)) in claims.into_iter().enumerate() {
            let (name, signature) =
                (format!("demo{index}"), ours.sign_claiming(WORKFLOW, &[claim], Statement::signing(digest, 1)));
            let url = registry.url(&format!("{name}:1"));
            sealcask(user, &format!("push demo.cask {url}")).succeeds();
            registry.attach(&name, "1", &signature);
            user.write("a.json", signature.to_string());
            write_policy(user, &trusting_tags(""));
            let by_policy = format!("verify {url} --policy policy.toml");
            assert_eq!(sealcask(user, &by_policy).exits(code).stderr.contains(other), code != 0);
            for command in [format!("verify {url}"), format!("verify-file {digest} --signature a.json")] {
                sealcask(user, &format!("{command} {signer} --trusted-root root.json")).exits(code);
                sealcask(user, &format!("{command} {signer} --trusted-root root.json --repository {other}")).succeeds();
            }
            sealcask(user, &format!("trust add {signer} --repository {other} --policy policy.toml")).succeeds();
            for (subject, code) in [(&*WORKFLOW.replace("v1", "v2"), 0), (WORKFLOW.split('@').next().unwrap(), 113)] {
                sealcask(user, &format!("trust revoke --identity {subject} --issuer {ISSUER} --policy policy.toml"))
                    .succeeds();
                sealcask(user, &by_policy).exits(code);
            }
        }
    });
}

#[test]
fn a_keys_signature_takes_its_age_from_the_log() {
    isolated(|user| {
        let registry = Registry::start();
        let url = registry.url("demo:1");
        let digest = unsigned(user, "demo.cask", |_| {});
        sealcask(user, &format!("push demo.cask {url}")).succeeds();
        let key = Key::from_seed("release");
        write_policy(user, &format!("keys = [{:?}]\nmax_age = '1d'", key.public_pem()));
        for (instance, hours_ago, code) in [("ours", 1, 0), ("ours", 48, 113), ("another", 1, 113)] {
            registry.attach(
                "demo",
                "1",
                &Instance::new(instance).sign_with(&key, Statement::signing(digest, hours_ago)),
            );
            sealcask(user, &format!("verify {url} --policy policy.toml")).exits(code);
        }
    });
}

#[test]
fn verify_file_gives_each_refusal_its_exit_code() {
    let (user, instance) = (User::new(BINARY), Instance::new("ours"));
    user.write("root.json", instance.trusted_root());
    user.write("a.txt", "hello");
    user.write("b.txt", "other");
    let good = instance.sign_as(WORKFLOW, Statement::signing(Sha256::of(b"hello"), 1));
    let check = |signature: &Value, rest: &str| {
        user.write("a.json", signature.to_string());
        sealcask(&user, &format!("verify-file --signature a.json {rest}"))
    };
    let rest = format!("a.txt --identity {WORKFLOW} --issuer {ISSUER} --trusted-root root.json");
    assert_eq!(check(&good, &format!("{rest} --json")).succeeds().json()["logged"], true);
    let from_later = instance.sign_as(WORKFLOW, Statement::signing(Sha256::of(b"hello"), -1));
    check(&from_later, &rest).exits(111).says("this machine's clock is slow");
    check(&good, &rest.replace("a.txt", "b.txt")).exits(112);
    check(&good, &rest.replace("v1", "v2")).exits(111).says(WORKFLOW);
    check(&good, &rest.replace(ISSUER, "https://other.test")).exits(111).says(ISSUER);
    check(&good, &rest.replace("--trusted-root root.json", "")).exits(111).says("trusted root");
    check(&good, &rest.replace("root.json", "a.txt")).exits(114);
    check(&good, &format!("a.txt --identity {WORKFLOW}")).exits(2);

    let edited = |edit: fn(&mut Value)| {
        let mut signature = good.clone();
        edit(&mut signature["verificationMaterial"]);
        check(&signature, &rest)
    };
    edited(|material| material["tlogEntries"][0]["integratedTime"] = json!("1700000000")).exits(111);
    edited(|material| material["tlogEntries"] = json!([])).exits(114);
    edited(|material| material["publicKey"] = json!({})).exits(114).says("exactly one");
    edited(|material| material["tlogEntries"] = vec![material["tlogEntries"][0].clone(); 33].into()).exits(114);
    let with_unproven_entry = |material: &mut Value| {
        let mut entry = material["tlogEntries"][0].clone();
        entry.as_object_mut().unwrap().retain(|key, _| !key.starts_with("inclusion"));
        material["tlogEntries"].as_array_mut().unwrap().push(entry);
    };
    edited(with_unproven_entry).exits(114).says("no inclusion proof");
}

#[test]
fn an_ed25519_signature_is_over_the_whole_file() {
    isolated(|user| {
        user.write("a.txt", "hello");
        user.write("b.txt", "other");
        for line in [
            "genpkey -algorithm ed25519 -out ed.key",
            "pkey -in ed.key -pubout -out ed.pub",
            "pkeyutl -sign -rawin -inkey ed.key -in a.txt -out a.sig",
        ] {
            program(user, &format!("openssl {line}")).run().succeeds();
        }
        let signature = json!({
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "verificationMaterial": {"publicKey": {}},
            "messageSignature": {"signature": program(user, "openssl base64 -A -in a.sig").run().stdout.trim()},
        });
        user.write("a.json", signature.to_string());
        for (file, code) in [("a.txt", 0), ("b.txt", 111), (&Sha256::of(b"hello").to_string(), 2)] {
            sealcask(user, &format!("verify-file {file} --signature a.json --key ed.pub")).exits(code);
        }
    });
}
