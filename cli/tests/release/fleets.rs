//! A fleet file in a registry, and `adopt` under a fleet.

use sealcask_manifests::Purl;
use sealcask_testkit::{Fixture, Run, User};
use serde_json::{Value, json};

use crate::support::registry::Registry;
use crate::support::{isolated, key_pair, program, publish, sealcask};

/// Gives the reference by digest.
fn push_fleet(user: &User, url: &str, text: &str) -> String {
    user.write("fleet.toml", format!("version = 1\n{text}"));
    sealcask(user, &format!("push fleet.toml {url}")).succeeds().stdout.trim().to_owned()
}

#[test]
fn a_fleet_file_from_a_registry_needs_a_signer_who_is_named_for_that() {
    isolated(|user| {
        let registry = Registry::start();
        let (url, digest) = (registry.url("fleet:stable"), publish(user, &registry.url("demo:1")));
        let demo = format!("[servers.demo]\nbundle = '{}@{digest}'\n", registry.url("demo"));
        let sync = |url: &str| sealcask(user, &format!("sync {url}"));
        let sign = |key: &str| sealcask(user, &format!("sign {url} --key {key}.key")).succeeds();
        key_pair(user, "ops");
        sealcask(user, "trust add release.pub").succeeds();
        let first = push_fleet(user, &url, &format!("serial = 1\n{demo}"));
        sync(&url).exits(110);
        sign("release");
        sync(&url).exits(111).says("--fleet");
        sealcask(user, "trust add ops.pub --fleet --label Operations").succeeds();
        sync(&url).exits(111);
        sign("ops");
        sync(&url).succeeds().prints("install  demo").prints("signed by Operations");
        sync(&registry.url("demo:1")).exits(114).says("not a fleet file");

        push_fleet(user, &url, "serial = 1");
        sign("ops");
        sync(&url).exits(113).says("its serial has not");
        let second = push_fleet(user, &url, &format!("serial = 2\n{demo}")).replace("oci://", "");
        sealcask(user, "keygen theirs --algorithm ecdsa-p256").succeeds();
        sealcask(user, "trust add theirs.pub --fleet").succeeds();
        program(user, &format!("cosign sign {} --key theirs.key {second}", crate::interop::cosign_alone(user)))
            .run()
            .succeeds();
        sync(&url).succeeds();
        sync(&first).exits(113).says("lower serial");
        sealcask(user, "trust remove theirs.pub").succeeds();
        sync(&url).exits(111);

        // A thief of the key cannot lock its successor out.
        key_pair(user, "next");
        let new_key = sealcask(user, "trust add next.pub --fleet --json").succeeds().json()["signer"].take();
        push_fleet(user, &url, &format!("serial = 999\n{demo}net = ['public']\n[revoked]\nkeys = [{new_key}]"));
        sign("ops");
        sync(&url).succeeds();
        sealcask(user, "trust revoke ops.pub").succeeds();
        sealcask(user, "run demo --explain").exits(113).says("whose signer is revoked");
        push_fleet(user, &url, &format!("serial = 3\n{demo}"));
        sign("next");
        sync(&url).succeeds().prints("serial 3");

        for bundle in ["demo.cask".to_owned(), registry.url("demo:1")] {
            user.write("fleet.toml", format!("version = 1\nserial = 3\n[servers.demo]\nbundle = '{bundle}'"));
            sealcask(user, &format!("push fleet.toml {url}")).exits(114).says("not pinned");
        }
    });
}

#[test]
fn adopt_points_an_entry_at_the_approved_bundle_and_says_whom_to_ask_about_the_rest() {
    isolated(|user| {
        key_pair(user, "release");
        let sync = |serial: u32| {
            let version = format!("{serial}.0.0");
            let tool = Fixture::new("approved").program(&crate::every_write::server());
            tool.edit(|it| it.server = Purl::new("npm", "@acme/tool", &version)).write(&user.path("tool.cask"));
            sealcask(user, "sign tool.cask --key release.key").succeeds();
            user.write(
                "fleet.toml",
                format!(
                    "version = 1\nserial = {serial}\ncontact = '#mcp-help'\n[servers.approved]\nbundle = 'tool.cask'"
                ),
            );
            sealcask(user, "sync fleet.toml").succeeds();
        };
        sealcask(user, "trust add release.pub").succeeds();
        let policy = user.sealcask_home().join("config/policy.toml");
        std::fs::write(&policy, format!("allow_local_keys = false\n{}", std::fs::read_to_string(&policy).unwrap()))
            .unwrap();
        sync(1);
        let npx = |args: Value| json!({"command": "npx", "args": args});
        let servers = json!({
            "mine": npx(json!(["-y", "@acme/tool@0.9", "--fast"])),
            "other command": npx(json!(["-y", "-p", "@acme/tool", "admin"])),
            "unlisted": npx(json!(["-y", "@acme/tools"])),
        });
        user.write("client.json", json!({"mcpServers": servers}).to_string());
        sealcask(user, "adopt --yes client.json")
            .succeeds()
            .prints("no approved bundle of npm:@acme/tools; ask #mcp-help");
        let after: Value = serde_json::from_str(&user.read("client.json")).unwrap();
        let args = after["mcpServers"]["mine"]["args"].as_array().unwrap();
        assert_eq!([&args[0], &args[1], &args[args.len() - 1]], ["run", "approved", "--fast"]);
        assert!(["other command", "unlisted"].iter().all(|name| after["mcpServers"][name] == servers[name]));

        sync(2);
        let before = user.read("client.json");
        sealcask(user, "adopt --yes client.json").succeeds();
        assert_eq!(user.read("client.json"), before);
        sealcask(user, "check client.json").exits(113).prints("findings: 2").never_shows("`mine`");
    });
}

#[test]
fn an_entry_gets_the_fleets_bundle_only_if_that_starts_the_entrys_command() {
    isolated(|user| {
        key_pair(user, "release");
        sealcask(user, "trust add release.pub").succeeds();
        let [main, admin] =
            ["tool.js", "admin/index.js"].map(|file| format!("/cask/app/node_modules/@acme/tool/{file}"));
        let npm = |program: &str, namesake: &str| {
            Fixture::new("approved")
                .link(&format!("/cask/app/node_modules/.bin/{namesake}"), "../@acme/tool/tool.js")
                .link("/cask/app/node_modules/.bin/manage", "../@acme/tool/admin/index.js")
                .executable(program, "")
                .edit(|it| {
                    (it.server, it.entry_point) = (Purl::new("npm", "@acme/tool", "1.0.0"), vec![program.into()])
                })
        };
        let python = |command: &str| {
            let words = ["/cask/app/bin/python", "-I", &format!("/cask/app/bin/{command}")].map(String::from);
            let scripts = ["python", "tool", "manage"].map(|name| format!("/cask/app/bin/{name}"));
            let files = scripts.iter().fold(Fixture::new("approved"), |all, path| all.executable(path, ""));
            files.edit(|it| (it.server, it.entry_point) = (Purl::new("pypi", "tool", "1.0.0"), words.into()))
        };
        let entries = [
            "npx @acme/tool",
            "npx -p @acme/tool tool",
            "npx -p @acme/tool manage",
            "npx -p @acme/tool admin",
            "uvx tool",
            "uvx --from tool manage",
            "uvx --from tool python -m other",
        ];
        let entry = |line: &str| {
            let words = Vec::from_iter(line.split(' '));
            (line.to_owned(), json!({"command": words[0], "args": words[1..]}))
        };
        user.write("client.json", json!({"mcpServers": Value::from_iter(entries.map(entry))}).to_string());
        for (serial, bundle, expected) in [
            (1, npm(&main, "tool"), &entries[0..2]),
            (2, npm(&admin, "tool"), &entries[2..3]),
            (3, npm(&admin, "serve"), &entries[2..3]),
            (4, python("tool"), &entries[4..5]),
            (5, python("manage"), &entries[5..6]),
        ] {
            bundle.write(&user.path("tool.cask"));
            sealcask(user, "sign tool.cask --key release.key").succeeds();
            user.write(
                "fleet.toml",
                format!("version = 1\nserial = {serial}\n[servers.approved]\nbundle = 'tool.cask'"),
            );
            sealcask(user, "sync fleet.toml").succeeds();
            let table = sealcask(user, "adopt --dry-run client.json").succeeds().stdout;
            let is_approved = |entry: &&str| {
                table.lines().any(|line| line.starts_with(&format!("{entry}: ")) && line.contains("the fleet's"))
            };
            assert_eq!(Vec::from_iter(entries.into_iter().filter(is_approved)), expected, "{serial}: {table}");
        }
    });
}
