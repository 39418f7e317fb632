//! `scan`, with the real osv-scanner and ast-grep.

use std::collections::BTreeSet;
use std::io::Write;

use sealcask_manifests::{Integrity, Layer, Package, Purl, Sha256};
use sealcask_testkit::{Fixture, Outcome, Run, User, advisory, sealed_filesystem, serve_folder, write_advisories};
use serde_json::{Value, json};

use crate::support::BINARY;
use crate::support::schemas::assert_is_sarif;

const JAVASCRIPT: &str = include_str!("fixtures/risky.js.txt");
const PYTHON: &str = include_str!("fixtures/risky.py.txt");

fn package(ecosystem: &str, name: &str, path: &str, license: &str) -> Package {
    Package {
        purl: Purl::new(ecosystem, name, "1.0.0"),
        layer: Layer::App,
        path: path.parse().unwrap(),
        hash: Some(Integrity::Sha256(Sha256::of(name.as_bytes()))),
        license: Some(license.to_owned()),
        dependencies: [].into(),
        install_scripts: false,
        native_code: false,
    }
}

fn user_with_bundle() -> User {
    let (user, helper) = (User::sealing(BINARY), "/cask/app/node_modules/helper");
    let files = Fixture::new("demo").file("/cask/app/own.js", JAVASCRIPT).file("/cask/app/own.py", PYTHON);
    let files = files
        .file(&format!("{helper}/a.cjs"), "\neval(a)\neval(b)")
        .file("/cask/app/tool", "#!/usr/bin/env node\neval(a)");
    let bundle = files.edit(|manifest| {
        manifest.packages = vec![
            Package { hash: None, license: None, ..package("generic", "demo", "/cask/app", "") },
            package("npm", "helper", helper, "(GPL-3.0-only OR MIT)"),
            package("pypi", "evil-x", "/cask/app/site", "SSPL-1.0"),
        ];
    });
    bundle.write(&user.path("demo.cask"));
    user
}

fn scan(user: &User, line: &str) -> Outcome {
    user.command(["scan"].into_iter().chain(line.split(' '))).run()
}

pub(crate) fn zipped(advisories: &[Value]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for advisory in advisories {
        zip.start_file(format!("{}.json", advisory["id"].as_str().unwrap()), zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(advisory.to_string().as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn with(mut advisory: Value, key: &str, value: Value) -> Value {
    advisory[key] = value;
    advisory
}

fn ids(report: &Value) -> Vec<String> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {} {}", it["kind"], it["id"], it["package"]).replace('"', ""))
        .collect()
}

#[test]
fn advisories_hit_by_version_and_fail_above_a_floor_unless_they_are_accepted() {
    let user = user_with_bundle();
    let range = |fixed: &str| {
        let events = json!([{"introduced": "0"}, {"fixed": fixed}]);
        json!([{"package": {"ecosystem": "npm", "name": "helper"}, "ranges": [{"type": "SEMVER", "events": events}]}])
    };
    let medium = json!([{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:L"}]);
    let hit = with(with(advisory("GHSA-1", "npm:helper", &[]), "affected", range("1.0.1")), "severity", medium);
    let mut all = vec![
        with(with(hit, "aliases", json!(["CVE-2026-1"])), "summary", json!("bad \u{1b}[2J [link](x)")),
        with(advisory("GHSA-fixed", "npm:helper", &[]), "affected", range("1.0.0")),
        with(advisory("MAL-withdrawn", "npm:helper", &["1.0.0"]), "withdrawn", json!("2026-01-01T00:00:00Z")),
        advisory("MAL-other", "PyPI:helper", &["1.0.0"]),
    ];
    write_advisories(&user.path("db"), &all);
    let advisories = |rest: &str| scan(&user, &format!("demo.cask --only advisories {rest}"));
    advisories("--db db --fail-on vulnerable").exits(113).prints("GHSA-1 (medium)").never_shows("\u{1b}");
    advisories("--db db --fail-on malicious,vulnerable --min-severity high").succeeds();
    let accept = |until: &str| {
        user.write(
            "sealcask-accepted.toml",
            format!("[[accept]]\nid = 'CVE-2026-1'\nreason = 'unused'\nexpires = {until}"),
        )
    };
    accept("2999-01-01");
    assert_is_sarif(&advisories("--db db --fail-on vulnerable --sarif").succeeds().prints("unused").json());
    accept("'2020-01-01'");
    all.push(advisory("MAL-1", "PyPI:Evil_X", &["1.0.0"]));
    user.write("all.zip", zipped(&all));
    let report =
        advisories("--db all.zip --fail-on malicious --json").exits(113).prints("expired on 2020-01-01").json();
    assert_eq!(ids(&report), ["malicious MAL-1 pypi:evil-x@1.0.0", "vulnerable GHSA-1 npm:helper@1.0.0"]);
    user.write("sealcask-accepted.toml", "[[accept]]\nid = 'a'\nreason = 'no end'");
    advisories("--db db").exits(114).says("expires").says("sealcask-accepted.toml");
}

#[test]
fn a_missing_empty_old_or_damaged_database_is_never_clean() {
    let user = user_with_bundle();
    let fresh = [advisory("A", "npm:other", &["1"]), advisory("B", "PyPI:other", &["1"])];
    write_advisories(&user.path("fresh"), &fresh);
    write_advisories(&user.path("fresh"), &[with(advisory("C", "npm:odd", &["1"]), "modified", json!("1-01-01"))]);
    write_advisories(&user.path("half"), &fresh[..1]);
    write_advisories(&user.path("old"), &fresh.clone().map(|it| with(it, "modified", json!("2024-01-01T00:00:00Z"))));
    write_advisories(&user.path("damaged"), &fresh);
    user.write("damaged/C.json", "{");
    user.write("empty.zip", zipped(&[]));
    user.write("text.zip", "<html>");
    let gate = |db: &str| scan(&user, &format!("demo.cask --only advisories --fail-on malicious --db {db}"));
    let cases = [
        ("none", "missing"),
        ("empty.zip", "empty"),
        ("half", "empty for PyPI"),
        ("old", "is old"),
        ("damaged", "C.json"),
        ("text.zip", "not a zip"),
    ];
    for (db, cause) in cases {
        gate(db).exits(113).says(cause).never_shows("nothing found");
        scan(&user, &format!("demo.cask --only advisories --db {db}")).succeeds().prints("not checked").prints(cause);
    }
    gate("fresh").succeeds().prints("nothing found");
    gate("old --max-age 36500d").succeeds();
    scan(&user, "demo.cask --only advisories --fail-on eval").exits(2).says("could never fail");
}

#[test]
fn update_fetches_from_the_mirror_and_installed_names_what_a_new_advisory_hits() {
    let (user, harmless) = (user_with_bundle(), advisory("A", "PyPI:other", &["1"]));
    user.trust_and_install(&user.path("demo.cask"));
    let mirror = format!("http://127.0.0.1:{}/osv", serve_folder(user.path("")));
    let scan = |line: &str| user.command(line.split(' ')).env("SEALCASK_ADVISORIES", &mirror).run();
    scan("scan --update").exits(1).says("npm/all.zip");
    user.write("osv/PyPI/all.zip", zipped(&[harmless]));
    user.write("osv/npm/all.zip", zipped(&[advisory("B", "npm:other", &["1"])]));
    scan("scan --update").succeeds();
    user.write("osv/npm/all.zip", zipped(&[advisory("MAL-2", "npm:helper", &["1.0.0"])]));
    scan("scan --installed --fail-on malicious").succeeds();
    let report = scan("scan --update --installed --fail-on malicious --json").exits(113).json();
    user.write("osv/npm/all.zip", "cut short");
    scan("scan --update").exits(114);
    let line = report["findings"][0]["revoke"].as_str().unwrap();
    scan("scan --installed").succeeds().prints("demo: npm:helper@1.0.0 MAL-2").prints(line);
    user.command(line.split(' ').skip(1)).run().succeeds();
    user.sealcask(&["verify", "demo"]).exits(113);
}

#[test]
fn the_rules_find_each_marked_line_and_no_other() {
    let user = user_with_bundle();
    let report = scan(&user, "demo.cask --fail-on eval --json").exits(113).json();
    let place = |it: &Value| format!("{}:{} {}", it["file"], it["line"], it["kind"]).replace('"', "");
    let (last, own) = report["findings"].as_array().unwrap().split_last().unwrap();
    let marked = |file: &str, text: &'static str, mark: &'static str| {
        let marks = text.lines().zip(1..).filter_map(|(line, number)| Some((line.split_once(mark)?.1, number)));
        Vec::from_iter(marks.map(|(kind, number)| format!("/cask/app/{file}:{number} {kind}")))
    };
    let expected = [
        marked("own.js", JAVASCRIPT, ") // "),
        marked("own.py", PYTHON, "  # "),
        vec!["/cask/app/tool:2 eval".to_owned()],
    ];
    assert_eq!(BTreeSet::from_iter(own.iter().map(place)), BTreeSet::from_iter(expected.concat()));
    assert_eq!((place(last), &last["count"]), ("/cask/app/node_modules/helper/a.cjs:2 eval".to_owned(), &json!(2)));

    user.write(
        "ok.toml",
        "[[accept]]\nkind = 'eval'\npackage = 'npm:helper'\nreason = 'constants'\nexpires = 2999-01-01",
    );
    scan(&user, "demo.cask --only dependency-code --fail-on eval --accepted ok.toml").succeeds().prints("in 2 places");
}

#[test]
fn licences_and_provenance_are_gates_too() {
    let user = user_with_bundle();
    let gate = |rest: &str| scan(&user, &format!("demo.cask --only licences,provenance --fail-on {rest}"));
    gate("licence").exits(113).prints("evil-x").prints("SSPL-1.0");
    gate("licence --allow-licence SSPL-1.0,MIT").succeeds();
    gate("licence --allow-licence SSPL-1.0,ISC").exits(113).prints("npm:helper@1.0.0: its licence");
    gate("no-provenance").exits(113).prints("its provenance is not recorded");
}

#[test]
fn a_real_server_has_little_to_report() {
    let (user, cask) = (User::sealing(BINARY), sealed_filesystem(BINARY).join("files.cask"));
    let report =
        scan(&user, &format!("{} --json --fail-on malicious,vulnerable,shell", cask.display())).succeeds().json();
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.iter().all(|it| it["part"] == "dependency-code") && findings.len() < 5, "{findings:#?}");
    assert!(findings.iter().any(|it| it["package"].as_str().unwrap().starts_with("npm:ajv@")));
}
