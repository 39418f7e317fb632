//! Having osv-scanner say which versions the advisories hit.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Write};

use clap::ValueEnum;
use sealcask_jail::Step;
use sealcask_manifests::{Error, Purl, Result, json};
use sealcask_sources::Sources;
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::record::{Ecosystem, is_malicious};
use crate::finding::{Finding, Kind, Part, Severity};

const SCANNER: &str = "osv-scanner ==2.2.2";
const COMMAND: &str = "/usr/bin/osv-scanner scan source --offline --no-resolve --verbosity warn -f json -L osv-scanner:/input/packages.json";
/// It says these of a database, and goes on as if all were well.
const COMPLAINTS: [&str; 3] = ["not a valid JSON", "could not load", "Could not"];
/// The lowest CVSS score of each.
const SCORES: [(f64, Severity); 4] =
    [(9.0, Severity::Critical), (7.0, Severity::High), (4.0, Severity::Medium), (0.0, Severity::Low)];

pub(crate) fn find(
    sources: &Sources,
    packages: &BTreeSet<&Purl>,
    advisories: &BTreeMap<String, Value>,
) -> Result<Vec<Finding>> {
    if advisories.is_empty() {
        return Ok(Vec::new());
    }
    let asked: BTreeMap<String, &Purl> =
        packages.iter().filter_map(|package| Some((as_osv(package)?.to_string(), *package))).collect();
    let listed = Vec::from_iter(asked.values().map(|package| json!({"package": as_osv(package)})));
    let (root, zip) = (sources.tool(SCANNER)?, zipped(advisories).map_err(Error::other)?);
    let step = Step::new(&root, COMMAND.split(' '))
        .env("OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY", "/input")
        .file("/input/packages.json", json!({"results": [{"packages": listed}]}).to_string());
    let files = Ecosystem::ALL.map(|ecosystem| format!("/input/osv-scanner/{ecosystem}/all.zip"));
    let output = files.into_iter().fold(step, |step, file| step.file(file, zip.clone())).run()?;
    let said = String::from_utf8_lossy(&output.stderr);
    let failed =
        || Error::other("osv-scanner could not match the advisories").with("it said", &said).help("check the database");
    if !matches!(output.status.code(), Some(0 | 1)) || COMPLAINTS.iter().any(|complaint| said.contains(complaint)) {
        return Err(failed());
    }
    let report: Value = json::parse(&output.stdout, "its report").map_err(|_| failed())?;
    let mut findings = Vec::new();
    for hit in items(&report["results"]).flat_map(|result| items(&result["packages"])) {
        let [ecosystem, name, version] = ["ecosystem", "name", "version"].map(|key| &hit["package"][key]);
        let package = asked.get(&json!({"ecosystem": ecosystem, "name": name, "version": version}).to_string());
        let package = package.ok_or_else(|| failed().with("unknown package", name))?;
        findings.extend(items(&hit["groups"]).map(|group| finding(package, group, advisories)));
    }
    Ok(findings)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn as_osv(package: &Purl) -> Option<Value> {
    let ecosystem = Ecosystem::of(package)?;
    Some(
        json!({"ecosystem": ecosystem.to_string(), "name": ecosystem.spelling(&package.name), "version": package.version}),
    )
}

/// osv-scanner compares names as they are written, and advisories spell a Python package in many ways.
fn zipped(advisories: &BTreeMap<String, Value>) -> zip::result::ZipResult<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (number, mut advisory) in advisories.values().cloned().enumerate() {
        for affected in advisory["affected"].as_array_mut().into_iter().flatten() {
            let (ecosystem, name) = (affected["package"]["ecosystem"].as_str(), affected["package"]["name"].as_str());
            if let Some((ecosystem, name)) = ecosystem.and_then(Ecosystem::named).zip(name) {
                affected["package"]["name"] = json!(ecosystem.spelling(name));
            }
        }
        zip.start_file(
            format!("{number}.json"),
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
        )?;
        zip.write_all(advisory.to_string().as_bytes())?;
    }
    Ok(zip.finish()?.into_inner())
}

/// A group is the advisories that are aliases of each other.
fn finding(package: &Purl, group: &Value, advisories: &BTreeMap<String, Value>) -> Finding {
    let mut records = Vec::from_iter(items(&group["ids"]).filter_map(|id| advisories.get_key_value(id.as_str()?)));
    records.sort_by_key(|(id, record)| (!id.starts_with("MAL-"), !is_malicious(record), *id));
    let kind = if records.iter().any(|(_, record)| is_malicious(record)) { Kind::Malicious } else { Kind::Vulnerable };
    let text = |key: &str| {
        records.iter().find_map(|(_, record)| record[key].as_str()?.lines().find(|it| !it.trim().is_empty()))
    };
    let score = group["max_severity"].as_str().and_then(|score| score.parse::<f64>().ok());
    let scored =
        score.and_then(|score| SCORES.into_iter().find(|(least, _)| score >= *least)).map(|(_, severity)| severity);
    let stated = records
        .iter()
        .filter_map(|(_, it)| Severity::from_str(it["database_specific"]["severity"].as_str()?, true).ok());
    let id = records.first().map(|(id, _)| (*id).clone());
    let aliases = items(&group["aliases"]).filter_map(Value::as_str).filter(|alias| Some(*alias) != id.as_deref());
    let message = format!("{:.200}", text("summary").or_else(|| text("details")).unwrap_or(kind.meaning()));
    Finding {
        aliases: aliases.map(str::to_owned).collect(),
        severity: stated.chain(scored).max(),
        id,
        ..Finding::new(kind, Part::Advisories, package, message)
    }
}
