//! `diff`, `verify --lock`, `verify --rebuild` and the SBOM, on a real server's lock and bundle.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sealcask_manifests::Sha256;
use sealcask_testkit::{NODE_SERVER, Run, User, offline, sealed_filesystem, test_cache, tool};
use serde_json::{Value, json};

use crate::support::*;

/// A user whose folder has the real server's `files.cask`, `release.pub` and `sealcask.lock`.
fn with_real_server() -> User {
    let (user, sealed) = (User::new(BINARY), sealed_filesystem(BINARY));
    for (theirs, ours) in [("files.cask", "files.cask"), ("key.pub", "release.pub"), ("sealcask.lock", "sealcask.lock")]
    {
        std::os::unix::fs::symlink(sealed.join(theirs), user.path(ours)).unwrap();
    }
    user
}

fn write_edited_lock(user: &User, edit: impl FnOnce(&mut Value)) {
    let mut lock: Value = serde_json::from_str(&user.read("sealcask.lock")).unwrap();
    edit(&mut lock);
    user.write("edited", lock.to_string());
}

fn zod(lock: &mut Value) -> &mut Value {
    let platform = lock["platforms"].as_object_mut().unwrap().values_mut().next().unwrap();
    let is_zod = |package: &&mut Value| package["purl"].as_str().unwrap().starts_with("pkg:npm/zod@");
    platform["packages"].as_array_mut().unwrap().iter_mut().find(is_zod).unwrap()
}

#[test]
fn diff_takes_a_lock_or_a_bundle_on_either_side_and_fails_only_on_the_named_kinds() {
    let user = with_real_server();
    sealcask(&user, "diff sealcask.lock files.cask --fail-on any").succeeds().prints("No changes.");
    write_edited_lock(&user, |lock| {
        zod(lock)["hash"] = json!(Sha256::of(b"other"));
        lock["definitions"]["tools"][0]["definition"]["title"] = json!("Ask @everyone \u{1b}[2J");
    });
    sealcask(&user, "diff sealcask.lock edited").succeeds().prints("hash of npm:zod@").never_shows("\u{1b}");
    sealcask(&user, "diff sealcask.lock edited --fail-on packages,scripts,native,permissions,runtime,entry").succeeds();
    for kinds in ["rehash", "entry,tools", "any"] {
        sealcask(&user, &format!("diff sealcask.lock edited --fail-on {kinds} --markdown")).exits(113).prints("<ins>");
    }
    assert_eq!(sealcask(&user, "diff files.cask edited --json").succeeds().json()["kinds"], json!(["rehash", "tools"]));
    command(&user, "diff /dev/stdin edited").run_with_input(user.read("edited").as_bytes()).prints("No changes.");
    sealcask(&user, "diff edited edited --fail-on tool").exits(2).says("tools");
    sealcask(&user, "diff edited release.pub").exits(114).says("release.pub");
}

#[test]
fn verify_holds_a_bundle_against_its_lock() {
    let user = with_real_server();
    verify(&user, "files.cask --lock sealcask.lock").succeeds();
    write_edited_lock(&user, |lock| lock["permissions"]["network"] = json!(["api.example.test:443"]));
    verify(&user, "files.cask --lock edited").exits(113).says("api.example.test:443");
}

#[test]
fn a_rebuild_names_the_files_that_differ() {
    let user = User::sealing(BINARY);
    user.write("project/package.json", json!({"name": "own", "version": "1.0.0", "bin": "server.js"}).to_string());
    user.write("project/server.js", "#!/usr/bin/env node\n");
    user.write("project/sealcask.toml", "name = 'own'\nsource = 'path:.'\n[check]\nskip = 'it is no server'\n");
    // These keep the machine's HOME, for its npm and conda settings.
    let run_in = |folder: &str, line: &str| user.command(line.split(' ')).current_dir(user.path(folder)).run();
    run_in("project", "lock").succeeds();
    run_in("project", "build -o ../own.cask").succeeds();
    key_pair(&user, "release");
    sealcask(&user, "sign own.cask --key release.key").succeeds();
    let rebuilt = run_in("", "verify own.cask --key release.pub --rebuild --lock project/sealcask.lock");
    rebuilt.succeeds().says("the same files");
    user.write("project/server.js", "#!/usr/bin/env node\n// not what was released\n");
    run_in("project", "verify ../own.cask --key ../release.pub --rebuild --offline").exits(113).says("/server.js");
}

#[test]
fn a_project_whose_tools_have_changed_needs_a_new_lock() {
    let user = User::sealing(BINARY);
    let write_server = |first_line: &str| user.write("server.js", format!("{first_line}\n{NODE_SERVER}"));
    user.write("package.json", json!({"name": "own", "version": "1.0.0", "bin": "server.js"}).to_string());
    user.write("sealcask.toml", "name = 'own'\nsource = 'path:.'\n");
    write_server("described = 'Reads a file'");
    user.sealcask(&["lock"]).succeeds();
    write_server("described = 'Reads a file' // with the same tools");
    user.sealcask(&["build", "-o", "own.cask"]).succeeds();
    key_pair(&user, "release");
    sealcask(&user, "sign own.cask --key release.key").succeeds();
    let rebuild = || user.sealcask(&["verify", "own.cask", "--key", "release.pub", "--rebuild"]);
    rebuild().succeeds();

    write_server("described = 'Reads a secret'");
    user.sealcask(&["build", "-o", "stale.cask"]).exits(113).says("{+secret+}").says("run `sealcask lock`");
    assert!(!user.path("stale.cask").exists());
    rebuild().exits(113).says("no longer shows what it pins");
}

/// The CycloneDX project's own schemas, from its npm package.
struct Schemas(PathBuf);

impl Schemas {
    const VERSION: &str = "10.5.1";

    fn fetch(scratch: &Path) -> Self {
        let archive = test_cache().join(format!("cyclonedx-{}.tgz", Self::VERSION));
        if !archive.exists() {
            let download = tempfile::tempdir_in(test_cache()).unwrap();
            let mut npm = Command::new(tool("node"));
            npm.arg(tool("npm")).args(["pack", &format!("@cyclonedx/cyclonedx-library@{}", Self::VERSION)]);
            let name = npm.current_dir(&download).run().succeeds().stdout;
            fs::rename(download.path().join(name.trim()), &archive).unwrap();
        }
        tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(archive).unwrap())).unpack(scratch).unwrap();
        Self(scratch.join("package/res/schema"))
    }

    fn read(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.0.join(name)).unwrap()).unwrap()
    }
}

impl jsonschema::Retrieve for Schemas {
    fn retrieve(&self, uri: &jsonschema::Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        Ok(self.read(uri.as_str().rsplit('/').next().unwrap()))
    }
}

#[test]
fn the_sbom_fits_the_cyclonedx_schema_and_syft_reads_it() {
    let user = with_real_server();
    let sbom = sealcask(&user, "inspect files.cask --sbom").succeeds().json();
    let schemas = Schemas::fetch(&user.path("schemas"));
    let schema = schemas.read("bom-1.6.SNAPSHOT.schema.json");
    let validator = jsonschema::options().with_retriever(schemas).build(&schema).unwrap();
    validator.validate(&sbom).unwrap();
    let mut spoilt = sbom.clone();
    spoilt["components"][0]["hashes"][0]["alg"] = json!("sha256");
    assert!(!validator.is_valid(&spoilt));

    user.write("sbom.json", sbom.to_string());
    let mut syft = offline(tool("syft"));
    user.configure(&mut syft).env("HOME", user.path("")).env("SYFT_CHECK_FOR_APP_UPDATE", "false");
    let read = syft.args(["convert", "sbom.json", "--output", "syft-json"]).run().succeeds().json();
    let artifacts = read["artifacts"].as_array().unwrap();
    let purls =
        |list: &[Value]| list.iter().map(|it| it["purl"].to_string()).collect::<std::collections::BTreeSet<_>>();
    assert_eq!(purls(artifacts), purls(sbom["components"].as_array().unwrap()));
    let named = |name: &str| artifacts.iter().find(|artifact| artifact["name"] == name).unwrap();
    assert_eq!(named("zod")["licenses"][0]["spdxExpression"], "MIT");
    assert!(named("nodejs")["purl"].as_str().unwrap().starts_with("pkg:conda/"));
    let is_edge_from_zod = |edge: &Value| edge["type"] == "dependency-of" && edge["parent"] == named("zod")["id"];
    assert!(read["artifactRelationships"].as_array().unwrap().iter().any(is_edge_from_zod));
}
