//! Having ast-grep read the app's JavaScript and Python. What it looks for is in `rules/`.

use std::collections::BTreeSet;

use clap::ValueEnum;
use memchr::memmem;
use sealcask_host::Opened;
use sealcask_jail::{Scratch, Step};
use sealcask_manifests::{ByteSize, Entry, Error, IoContext, Layer, Result};
use sealcask_sources::Sources;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::finding::{Finding, Kind, Part};
use crate::owners::{self, Owners};
use crate::report::Unchecked;

const READER: &str = "ast-grep ==0.41.0";
const COMMAND: &str = "/usr/bin/ast-grep scan --rule /input/rules.yml --report-style short --color never /code";
const JAVASCRIPT: &str = include_str!("../rules/javascript.yml");
const PYTHON: &str = include_str!("../rules/python.yml");
const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_TOTAL_BYTES: u64 = 2 << 30;
/// A comment with this word would hide the next line from it.
const SUPPRESSION: &str = "ast-grep-ignore";
/// It passes over a large file of more lines, in silence.
const MAX_LINES: usize = 200_000;

#[derive(Deserialize)]
struct Rules {
    /// A file that holds none of them is not parsed.
    words: Vec<String>,
    utils: Value,
    rules: Map<String, Value>,
}

/// The findings, and the files that could not be read.
pub(crate) fn read(
    sources: &Sources,
    bundle: &Opened,
    parts: &BTreeSet<Part>,
) -> Result<(Vec<Finding>, Vec<Unchecked>)> {
    let (manifest, owners) = (bundle.image.manifest(), Owners::of(bundle)?);
    let owner = |entry: &Entry| owners.owner(entry.path.as_str()).map_or(&manifest.server, |(owner, _)| owner);
    let part = |entry: &Entry| if *owner(entry) == manifest.server { Part::OwnCode } else { Part::DependencyCode };
    let may_be_script = |entry: &Entry| !entry.path.file_name().contains('.') && entry.kind.size() <= MAX_FILE_BYTES;
    let is_wanted = |entry: &Entry| (owners.is_code(entry) || may_be_script(entry)) && parts.contains(&part(entry));
    let (wanted, too_large): (Vec<_>, Vec<_>) =
        bundle.image.entries(Layer::App).filter(|it| is_wanted(it)).partition(|it| it.kind.size() <= MAX_FILE_BYTES);
    if wanted.iter().map(|entry| entry.kind.size()).sum::<u64>() > MAX_TOTAL_BYTES {
        let error = Error::malformed(format!("the code is past the limit of {}", ByteSize(MAX_TOTAL_BYTES)));
        return Err(error.help("leave some out with `--only`"));
    }
    let files = owners::read(bundle, &|entry| is_wanted(entry) && entry.kind.size() <= MAX_FILE_BYTES)?;
    let [javascript, python] =
        [JAVASCRIPT, PYTHON].map(|text| serde_yaml::from_str::<Rules>(text).map_err(Error::other));
    let (javascript, python, folder) = (javascript?, python?, Scratch::new()?);
    let (mut pieces, mut has_own_code) = (Vec::new(), false);
    for (entry, content) in &files {
        let Some(ending) = ending_of(entry, content) else { continue };
        let words = &if ending == "py" { &python } else { &javascript }.words;
        has_own_code |= part(entry) == Part::OwnCode;
        let held = Vec::from_iter(
            words.iter().map(String::as_str).filter(|it| memmem::find(content, it.as_bytes()).is_some()),
        );
        if !held.is_empty() {
            let text = String::from_utf8_lossy(content).replace(SUPPRESSION, "");
            let lines = Vec::from_iter(text.split_inclusive('\n'));
            for (lines, skipped) in lines.chunks(MAX_LINES).zip((0..).step_by(MAX_LINES)) {
                let path = folder.path().join(format!("{}.{ending}", pieces.len()));
                // Some rules ask what the file imports.
                let lead =
                    if skipped > 0 && ending != "py" { format!("/* {} */", held.join(" ")) } else { String::new() };
                std::fs::write(&path, lead + &lines.concat()).cannot("write", &path)?;
                pieces.push((*entry, skipped));
            }
        }
    }
    let languages =
        [("javascript", &javascript), ("typescript", &javascript), ("tsx", &javascript), ("python", &python)];
    let places = if pieces.is_empty() { BTreeSet::new() } else { run(sources, &folder, &languages)? };
    let finding = |(piece, line, kind): (usize, usize, Kind)| {
        let (entry, skipped): (&Entry, usize) = *pieces.get(piece)?;
        let found = Finding::new(kind, part(entry), owner(entry), kind.meaning());
        Some(Finding { file: Some(entry.path.to_string()), line: Some(skipped + line), ..found })
    };
    let unread = |entry: &Entry| Unchecked {
        part: part(entry),
        message: format!("{} is past the limit of {}", entry.path, ByteSize(MAX_FILE_BYTES)),
    };
    let foreign = (parts.contains(&Part::OwnCode) && !has_own_code)
        .then(|| Unchecked { part: Part::OwnCode, message: "none of it is JavaScript or Python".to_owned() });
    Ok((places.into_iter().filter_map(finding).collect(), too_large.into_iter().map(unread).chain(foreign).collect()))
}

fn ending_of(entry: &Entry, content: &[u8]) -> Option<&'static str> {
    let first_line =
        content.strip_prefix(b"#!").and_then(|rest| rest.split(|byte| *byte == b'\n').next()).unwrap_or_default();
    let runs = |program: &str| memmem::find(first_line, program.as_bytes()).is_some();
    match entry.path.file_name().rsplit_once('.') {
        Some((_, "py")) => Some("py"),
        Some((_, "ts" | "mts" | "cts")) => Some("ts"),
        Some((_, "tsx")) => Some("tsx"),
        Some(_) => Some("js"),
        None => runs("node").then_some("js").or(runs("python").then_some("py")),
    }
}

/// Gives the number of each file that a rule matches, the line and the rule.
fn run(sources: &Sources, folder: &Scratch, languages: &[(&str, &Rules)]) -> Result<BTreeSet<(usize, usize, Kind)>> {
    let documents = languages.iter().flat_map(|(language, Rules { utils, rules, .. })| {
        rules.iter().map(move |(kind, rule)| {
            let id = format!("{kind}.{language}");
            format!(
                "---\n{}\n",
                json!({"id": id, "language": language, "severity": "warning", "utils": utils, "rule": rule})
            )
        })
    });
    let root = sources.tool(READER)?;
    let step = Step::new(&root, COMMAND.split(' '))
        .writable("/code", folder)
        .file("/input/rules.yml", String::from_iter(documents));
    let output = step.run()?;
    let failed =
        || Error::other("ast-grep could not read the code").with("it said", String::from_utf8_lossy(&output.stderr));
    // As in `/code/7.js:12:3: warning[eval.javascript]`.
    let parse = |line: &str| {
        let (place, rule) = line.strip_prefix("/code/")?.split_once('[')?;
        let (file, line) = (place.split('.').next()?, place.split(':').nth(1)?);
        Some((file.parse().ok()?, line.parse().ok()?, Kind::from_str(rule.split('.').next()?, false).ok()?))
    };
    let places = String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter(|line| !line.is_empty())
        .map(parse)
        .collect::<Option<_>>();
    places.filter(|_| output.status.success()).ok_or_else(failed)
}
