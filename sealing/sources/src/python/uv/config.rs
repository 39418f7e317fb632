//! The files that put a question to uv. They exist only in the jail's memory, since they hold logins.

use std::io::{Cursor, Write};

use jiff::Timestamp;
use sealcask_manifests::{Error, Result};
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::question::Question;
use crate::python::cut_offs::CutOffs;
use crate::python::index::{Index, Indexes, Role};
use crate::python::metadata::Metadata;

pub(super) const WORK: &str = "/work";
pub(super) const REQUEST: &str = "/request/pyproject.toml";
pub(super) const SETTINGS: &str = "/request/settings.toml";

/// Where the copy of a `find-links` folder is, relative to the work folder.
pub(super) fn local_index(number: usize) -> String {
    format!("links-{number}")
}

pub(super) fn files(
    indexes: &Indexes<'_>,
    question: &Question,
    cut_offs: Option<&CutOffs>,
) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = vec![
        (REQUEST.to_owned(), to_toml(request(indexes, question, cut_offs))?),
        (SETTINGS.to_owned(), to_toml(settings(indexes, question, cut_offs))?),
    ];
    for metadata in &question.local {
        let wheel =
            stand_in(metadata).map_err(|cause| Error::other("cannot describe the project to uv").with("cause", cause));
        files.push((stand_in_path(metadata), wheel?));
    }
    Ok(files)
}

/// A project and not a plain list, because only a project can pin a package to an index.
fn request(indexes: &Indexes<'_>, question: &Question, cut_offs: Option<&CutOffs>) -> Value {
    let dependencies: Vec<String> = question.requirements.iter().map(ToString::to_string).collect();
    let pins: serde_json::Map<String, Value> =
        indexes.pins.iter().map(|(package, index)| (package.to_string(), json!({ "index": index }))).collect();
    json!({
        "project": { "name": "sealcask-spec", "version": "0", "dependencies": dependencies },
        "tool": { "uv": { "sources": pins, "index": index_tables(indexes, cut_offs).filter(|table| table["name"].is_string()).collect::<Vec<_>>() } },
    })
}

fn settings(indexes: &Indexes<'_>, question: &Question, cut_offs: Option<&CutOffs>) -> Value {
    let user = &indexes.settings;
    let find_links = user.indexes.iter().enumerate().filter(|(_, index)| index.role == Role::FindLinks);
    let local =
        question.local.iter().map(|metadata| format!("{} @ file://{}", metadata.release.name, stand_in_path(metadata)));
    // With an entry for every version, uv has no cause to build one to learn what it needs.
    let described = question.from_source.iter().flat_map(|(name, versions)| {
        let known = versions.iter().map(move |metadata| {
            json!({
                "name": name, "version": metadata.release.version, "requires-dist": metadata.requires,
                "requires-python": metadata.requires_python, "provides-extra": metadata.extras,
            })
        });
        known.chain([json!({ "name": name })])
    });
    let locked = question.locked.iter().map(ToString::to_string);
    let of_packages = cut_offs.map(|cut_offs| {
        Value::from_iter(cut_offs.of_packages().iter().map(|(name, time)| (name.to_string(), exclude_newer(time))))
    });
    json!({
        "exclude-newer": cut_offs.and_then(|cut_offs| cut_offs.general),
        "exclude-newer-package": of_packages,
        "index": index_tables(indexes, cut_offs).collect::<Vec<_>>(),
        "find-links": find_links.map(|(number, index)| address(number, index)).collect::<Vec<_>>(),
        "no-index": user.no_index,
        "index-strategy": user.index_strategy,
        "prerelease": user.prerelease,
        "http-proxy": user.proxy,
        "https-proxy": user.proxy,
        "no-proxy": Some(&user.no_proxy).filter(|hosts| !hosts.is_empty()),
        "allow-insecure-host": user.insecure_hosts,
        "constraint-dependencies": question.constraints.iter().cloned().chain(locked).chain(local).collect::<Vec<_>>(),
        "override-dependencies": question.overrides,
        "exclude-dependencies": question.excluded,
        "dependency-metadata": described.collect::<Vec<_>>(),
        "pip": { "no-binary": question.from_source.keys().collect::<Vec<_>>() },
    })
}

fn index_tables<'a>(indexes: &'a Indexes<'_>, cut_offs: Option<&'a CutOffs>) -> impl Iterator<Item = Value> + 'a {
    indexes.settings.indexes.iter().enumerate().filter(|(_, index)| index.role != Role::FindLinks).map(
        move |(number, index)| {
            json!({
                "name": index.name,
                "url": address(number, index),
                "default": index.role == Role::Default,
                "explicit": index.role == Role::Explicit,
                "format": if index.is_flat { "flat" } else { "simple" },
                "exclude-newer": cut_offs.and_then(|cut_offs| cut_offs.of_index(index)).map(exclude_newer),
                "ignore-error-codes": index.ignore_error_codes,
            })
        },
    )
}

fn exclude_newer(time: &Option<Timestamp>) -> Value {
    time.map_or(json!(false), |time| json!(time))
}

fn address(number: usize, index: &Index) -> String {
    if index.url.scheme() == "file" {
        return format!("{WORK}/{}", local_index(number));
    }
    index.login.as_ref().map_or_else(|| index.url.clone(), |login| login.put_in(&index.url)).into()
}

/// TOML has no null, so those keys are left out.
fn to_toml(mut value: Value) -> Result<Vec<u8>> {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(table) => {
                table.retain(|_, value| !value.is_null());
                table.values_mut().for_each(drop_nulls);
            }
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    drop_nulls(&mut value);
    toml::to_string(&value)
        .map(String::into_bytes)
        .map_err(|cause| Error::other("cannot write uv's settings").with("cause", cause))
}

fn stand_in_path(metadata: &Metadata) -> String {
    format!("/request/{}-py3-none-any.whl", metadata.release.file_stem())
}

/// A wheel that holds nothing but `metadata`.
fn stand_in(metadata: &Metadata) -> zip::result::ZipResult<Vec<u8>> {
    let mut wheel = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    wheel.start_file(format!("{}.dist-info/METADATA", metadata.release.file_stem()), options)?;
    wheel.write_all(metadata.to_text().as_bytes())?;
    Ok(wheel.finish()?.into_inner())
}
