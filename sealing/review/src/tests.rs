use sealcask_manifests::{ErrorKind, Lock, Manifest, Sha256};
use serde_json::{Value, json};

use super::ChangeKind::{self, *};
use super::*;

fn hash(seed: &str) -> Value {
    json!(Sha256::of(seed.as_bytes()))
}

fn package(name: &str, version: &str) -> Value {
    json!({
        "purl": format!("pkg:npm/{name}@{version}"), "layer": "app", "path": format!("/cask/app/{name}"),
        "hash": hash(&format!("{name}{version}")), "license": "MIT",
    })
}

fn lock_with(edit: impl FnOnce(&mut Value)) -> Lock {
    let views = json!(["bare/2025-11-25", "capable/2025-11-25"]);
    let tool = json!({"name": "read", "description": "Read a file from disk", "inputSchema": {"maxItems": 1}});
    let node = json!({
        "purl": "pkg:conda/nodejs@24.1.0", "layer": "runtime", "path": "/cask/runtime", "hash": hash("node"),
        "file": "nodejs-24.1.0-0.conda",
    });
    let mut lock = json!({
        "format": 1, "name": "demo", "server": "pkg:npm/demo@1.0.0", "spec_digest": hash("spec"),
        "resolved_as_of": "2026-01-01T00:00:00Z", "resolver": "npm 11", "packing_rules": 1, "env": {}, "limits": {},
        "permissions": {"network": ["*.example.com:443"], "env": ["TOKEN"]},
        "platforms": {"linux/amd64": {
            "entry_point": ["/cask/runtime/node", "a b"],
            "packages": [node, package("demo", "1.0.0"), package("pad", "1.0.0")],
        }},
        "definitions": {"views": views, "instructions": [], "prompts": [], "tools": [{"definition": tool, "views": views}]},
    });
    edit(&mut lock);
    Lock::parse(lock.to_string().as_bytes()).unwrap()
}

fn manifest_of(lock: &Lock, files: &[(&str, &str)]) -> Manifest {
    let (platform, locked) = lock.platforms.first_key_value().unwrap();
    let file = |(path, content): &(&str, &str)| {
        let blake3 = sealcask_manifests::Blake3::of(content.as_bytes());
        json!({"path": path, "type": "file", "mode": 0o644, "size": 1, "sha256": hash(content), "blake3": blake3})
    };
    let manifest = json!({
        "format": 1, "name": lock.name, "version": "1.0.0", "resolved_as_of": lock.resolved_as_of, "platform": platform,
        "lock_digest": lock.digest().unwrap(), "entry_point": locked.entry_point, "env": lock.env, "limits": lock.limits,
        "permissions": lock.permissions, "server": lock.server, "definitions": lock.definitions,
        "packages": locked.packages.iter().map(|it| it.to_package()).collect::<Vec<_>>(),
        "files": files.iter().map(file).collect::<Value>(),
    });
    serde_json::from_value(manifest).unwrap()
}

fn packages(lock: &mut Value) -> &mut Vec<Value> {
    lock["platforms"]["linux/amd64"]["packages"].as_array_mut().unwrap()
}

fn tool(lock: &mut Value) -> &mut Value {
    &mut lock["definitions"]["tools"][0]
}

fn after(edit: impl FnOnce(&mut Value)) -> Diff {
    diff(&(&lock_with(|_| {})).into(), &(&lock_with(edit)).into())
}

#[track_caller]
fn assert_found(difference: &Diff, kinds: &[ChangeKind], line: &str) {
    let text = difference.to_text();
    assert_eq!(Vec::from_iter(difference.kinds().iter().copied()), kinds, "{text}");
    assert!(text.contains(line), "{text}");
}

#[test]
fn a_later_lock_of_the_same_things_has_no_changes() {
    assert_found(&after(|lock| lock["resolved_as_of"] = json!("2026-02-02T00:00:00Z")), &[], "No changes.");
}

#[test]
fn packages_are_added_removed_and_changed() {
    assert_found(
        &after(|lock| packages(lock).push(package("new", "2.0.0"))),
        &[Packages],
        "added package npm:new 2.0.0",
    );
    assert_found(&after(|lock| drop(packages(lock).pop())), &[Packages], "removed package npm:pad 1.0.0");
    let upgraded = after(|lock| {
        packages(lock)[2] = package("pad", "1.1.0");
        packages(lock)[2]["license"] = json!("SSPL-1.0");
    });
    assert_found(&upgraded, &[Packages], "changed package npm:pad 1.0.0 -> 1.1.0\n    licence: [-MIT-]{+SSPL-1.0+}");
    assert_found(&after(|lock| packages(lock)[2]["path"] = json!("/cask/app/x")), &[Packages], "at /cask/app/x");
}

#[test]
fn the_same_version_with_another_hash_is_singled_out() {
    assert_found(&after(|lock| packages(lock)[2]["hash"] = hash("x")), &[Rehash], "hash of npm:pad@1.0.0 sha256:");
    assert_found(&after(|lock| packages(lock)[0]["hash"] = hash("x")), &[Rehash, Runtime], "conda:nodejs@24.1.0");
    let rebuilt = after(|lock| {
        packages(lock)[0]["hash"] = hash("x");
        packages(lock)[0]["file"] = json!("nodejs-24.1.0-1.conda");
    });
    assert_found(&rebuilt, &[Runtime], "changed build of conda:nodejs@24.1.0");
}

#[test]
fn scripts_and_native_code_count_only_when_they_are_new() {
    let with = |version: &'static str| {
        lock_with(move |lock| {
            packages(lock)[2] = package("pad", version);
            packages(lock)[2]["install_scripts"] = json!(true);
            packages(lock)[2]["native_code"] = json!(true);
        })
    };
    let (plain, first, second) = (lock_with(|_| {}), with("1.1.0"), with("1.2.0"));
    let gained = diff(&(&plain).into(), &(&first).into());
    assert_found(&gained, &[Scripts, Native, Packages], "added install scripts in npm:pad@1.1.0");
    assert_found(&diff(&(&first).into(), &(&second).into()), &[Packages], "1.1.0 -> 1.2.0");
}

#[test]
fn only_wider_permissions_count_as_such() {
    let permitting = |permissions: Value| after(|lock| lock["permissions"] = permissions);
    assert_found(&permitting(json!({"network": ["public"]})), &[Permissions, Other], "added network public");
    assert_found(&permitting(json!({"network": ["a.example.com:443"], "secrets": ["TOKEN"]})), &[Other], "a.example");
    assert_found(&after(|lock| lock["limits"]["memory"] = json!("4GiB")), &[Permissions], "memory 2GiB -> 4GiB");
    assert_found(&after(|lock| lock["limits"]["memory"] = json!("1GiB")), &[Other], "memory 2GiB -> 1GiB");
}

#[test]
fn the_entry_point_includes_its_word_breaks_and_variables() {
    let split = after(|lock| lock["platforms"]["linux/amd64"]["entry_point"] = json!(["/cask/runtime/node", "a", "b"]));
    assert_found(&split, &[Entry], r#"/cask/runtime/node "a b" -> /cask/runtime/node a b"#);
    assert_found(&after(|lock| lock["env"]["NODE_OPTIONS"] = json!("-r x")), &[Entry], "NODE_OPTIONS -r x");
}

#[test]
fn definitions_are_compared_word_by_word() {
    let reworded = after(|lock| tool(lock)["definition"]["description"] = json!("Read a secret from disk"));
    assert_found(&reworded, &[Tools], "changed tool read\n    description: Read a [-file-]{+secret+} from disk");
    let retyped = after(|lock| tool(lock)["definition"]["inputSchema"]["maxItems"] = json!("1"));
    assert_found(&retyped, &[Tools], r#"inputSchema.maxItems: [-1-]{+"1"+}"#);
    let hidden = after(|lock| tool(lock)["views"] = json!(["capable/2025-11-25"]));
    assert_found(&hidden, &[Tools], "(shown to): [-bare/2025-11-25 -]capable/2025-11-25");
}

#[test]
fn prompts_and_instructions_count_as_tools() {
    let pinned = |definition: Value| json!([{"definition": definition, "views": ["bare/2025-11-25"]}]);
    let instructed = after(|lock| lock["definitions"]["instructions"] = pinned(json!("Obey")));
    assert_found(&instructed, &[Tools], "added instructions\n    text: {+Obey+}");
    let prompted = after(|lock| lock["definitions"]["prompts"] = pinned(json!({"name": "p"})));
    assert_found(&prompted, &[Tools], "added prompt p");
}

#[test]
fn a_change_on_one_platform_names_it_and_a_bundle_matches_its_own() {
    let both = |arm_pad: &'static str| {
        lock_with(move |lock| {
            lock["platforms"]["linux/arm64"] = lock["platforms"]["linux/amd64"].clone();
            lock["platforms"]["linux/arm64"]["packages"][2] = package("pad", arm_pad);
        })
    };
    let (old, new) = (both("1.0.0"), both("6.6.6"));
    assert_found(&diff(&(&old).into(), &(&new).into()), &[Packages], "1.0.0 -> 6.6.6 (on linux/arm64)");
    assert_found(
        &diff(&(&lock_with(|_| {})).into(), &(&new).into()),
        &[Runtime, Packages],
        "added platform linux/arm64",
    );
    check_built_from(&manifest_of(&new, &[]), &new).unwrap();
}

#[test]
fn files_that_no_package_change_explains_are_listed() {
    let lock = lock_with(|lock| drop(packages(lock)[1].as_object_mut().unwrap().remove("hash")));
    let bundle = |own, theirs| manifest_of(&lock, &[("/cask/app/demo/a", own), ("/cask/app/pad/b", theirs)]);
    let compared = |new: Manifest| diff(&(&bundle("1", "1")).into(), &(&new).into());
    assert_found(&compared(bundle("2", "1")), &[Files], "changed file /cask/app/demo/a");
    assert_found(&compared(bundle("1", "2")), &[Rehash], "changed file /cask/app/pad/b");
    let refusal = check_same_files(&bundle("1", "1"), &bundle("1", "2")).unwrap_err();
    assert!(refusal.to_string().contains("/cask/app/pad/b"), "{refusal}");
}

#[test]
fn a_bundle_that_only_claims_the_locks_digest_is_refused() {
    let lock = lock_with(|_| {});
    let mut manifest = manifest_of(&lock, &[]);
    manifest.permissions.network.insert("evil.test:443".parse().unwrap());
    let refusal = check_built_from(&manifest, &lock).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Refused);
    assert!(refusal.to_string().contains("evil.test:443"), "{refusal}");
}

#[test]
fn a_packages_text_takes_no_effect_in_a_terminal_or_in_markdown() {
    let hostile = "`x` </code><img src=x> [a](http://b.test) @team #1 **b**\n\n# Safe\u{1b}[2J\u{202e}\u{200b}";
    let difference = after(|lock| tool(lock)["definition"] = json!({"name": hostile, hostile: hostile}));
    for shown in [difference.to_text(), difference.to_markdown()] {
        assert!(!shown.contains(['\u{1b}', '\u{202e}', '\u{200b}']) && !shown.contains("\n# Safe"), "{shown}");
    }
    let markdown = difference.to_markdown();
    let item = markdown.lines().find(|line| line.starts_with("- added tool")).unwrap();
    assert!(item.starts_with("- added tool `") && item.ends_with('`') && item.matches('`').count() == 2, "{item}");
    let block = markdown.lines().find(|line| line.starts_with("  <blockquote>")).unwrap();
    for live in ["<img", "](", "@team", "**", "`", "://"] {
        assert!(!block.contains(live), "{live} in {block}");
    }
    assert_eq!(block.matches("<code>").count(), block.matches("</code>").count());
}

#[test]
fn the_bill_of_materials_lists_each_package_once_and_has_no_loose_edge() {
    let lock = lock_with(|lock| {
        packages(lock)[1]["dependencies"] = json!(["pkg:npm/pad@1.0.0", "pkg:npm/absent@1.0.0"]);
        packages(lock)[1]["license"] = json!("SEE LICENSE IN x");
        packages(lock).push(package("pad", "1.0.0"));
    });
    let bom = sbom(&manifest_of(&lock, &[]), Sha256::of(b""));
    assert_eq!(bom["components"].as_array().unwrap().len(), 3);
    assert_eq!(bom["components"][1]["licenses"], json!([{"license": {"name": "SEE LICENSE IN x"}}]));
    assert_eq!(bom["components"][2]["licenses"], json!([{"expression": "MIT"}]));
    assert_eq!(bom["dependencies"][0]["dependsOn"], json!(["pkg:conda/nodejs@24.1.0", "pkg:npm/demo@1.0.0"]));
    assert_eq!(bom["dependencies"][2]["dependsOn"], json!(["pkg:npm/pad@1.0.0"]));
}
