//! The host's time zone and locale, as a bundle can use them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use sealcask_manifests::Manifest;
use sealcask_places::{HostPath, list_folder, read_bounded};

const ZONES: &str = "/usr/share/zoneinfo";
const LOCAL_ZONE: &str = "/etc/localtime";
/// For a zone that the bundle does not have.
pub(super) const ZONE_COPY: &str = "/cask/localtime";
const MAX_ZONE_BYTES: u64 = 1 << 20;
const LOCALES: &str = "/usr/lib/locale";
/// Every bundle has it.
pub(super) const PLAIN_LOCALE: &str = "C.UTF-8";

#[derive(Default)]
pub(super) struct Region {
    /// The value of `TZ`. There is none for UTC.
    pub(super) zone: Option<OsString>,
    pub(super) zone_file: Option<Vec<u8>>,
    pub(super) locale: BTreeMap<OsString, OsString>,
    /// What the C library needs for that locale: each file's path inside, and its real one.
    pub(super) locale_files: Vec<(PathBuf, PathBuf)>,
}

impl Region {
    pub(super) fn of_host(variables: &BTreeMap<OsString, OsString>, manifest: &Manifest) -> Self {
        let (zone, zone_file) = zone(variables.get(OsStr::new("TZ")).and_then(|zone| zone.to_str()), manifest);
        let locale = locale(variables);
        let names: BTreeSet<&str> = locale.values().filter_map(|name| name.to_str()).collect();
        let mut locale_files = locale_files(&names);
        locale_files.retain(|(inside, _)| inside.to_str().is_some_and(|path| manifest.entry(path).is_none()));
        let zone = zone.filter(|zone| !matches!(zone.as_str(), "UTC" | "Etc/UTC")).map(Into::into);
        Self { zone, zone_file, locale, locale_files }
    }
}

pub(super) fn is_zone_of(manifest: &Manifest, name: &str) -> bool {
    manifest.entry(&format!("{ZONES}/{name}")).is_some()
}

/// By name if at all possible, since ICU and most libraries want one.
fn zone(variable: Option<&str>, manifest: &Manifest) -> (Option<String>, Option<Vec<u8>>) {
    let stated = variable.map_or(LOCAL_ZONE, |zone| zone.trim_start_matches(':'));
    let HostPath { spelling, links, real } = HostPath::resolve(&Path::new(ZONES).join(stated));
    let name_in = |path: &PathBuf| {
        let (_, name) = path.to_str()?.rsplit_once("zoneinfo/")?;
        Some(name.trim_start_matches("posix/").to_owned())
            .filter(|name| name == "Etc/UTC" || is_zone_of(manifest, name))
    };
    if let Some(name) = [&spelling].into_iter().chain(&links).chain([&real]).find_map(name_in) {
        return (Some(name), None);
    }
    let read = |path: &Path| path.is_file().then(|| read_bounded(path, MAX_ZONE_BYTES).ok()).flatten();
    let Some(content) = read(&real).filter(|content| content.starts_with(b"TZif")) else {
        // It may be a rule, such as `CET-1CEST`.
        return (variable.filter(|_| !stated.is_empty() && !stated.starts_with('/')).map(str::to_owned), None);
    };
    // `/etc/localtime` may be a copy.
    let noted = read(Path::new("/etc/timezone")).map(|name| String::from_utf8_lossy(&name).trim().to_owned());
    let packed = manifest.files.iter().filter_map(|entry| entry.path.as_str().strip_prefix(ZONES)?.strip_prefix('/'));
    let mut names = noted.as_deref().filter(|name| is_zone_of(manifest, name)).into_iter().chain(["UTC"]).chain(packed);
    let has_content = |path: &Path| {
        path.metadata().is_ok_and(|file| file.len() == content.len() as u64) && read(path).as_ref() == Some(&content)
    };
    match names.find(|name| has_content(&Path::new(ZONES).join(name))) {
        Some(name) => (Some(name.to_owned()), None),
        None => (Some(format!(":{ZONE_COPY}")), Some(content)),
    }
}

/// Messages are in UTF-8, so no other encoding gets in.
fn locale(variables: &BTreeMap<OsString, OsString>) -> BTreeMap<OsString, OsString> {
    #[rustfmt::skip]
    const VARIABLES: [&str; 14] = [
        "LANG", "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MESSAGES",
        "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME",
    ];
    let in_utf8 = |value: &str| {
        let (name, modifier) = value.split_at(value.find('@').unwrap_or(value.len()));
        let language = name.split('.').next().unwrap_or(name);
        let is_plain = matches!(language, "C" | "POSIX") || value.contains('/');
        if is_plain { PLAIN_LOCALE.to_owned() } else { format!("{language}.UTF-8{modifier}") }
    };
    let value_of = |name| variables.get(OsStr::new(name))?.to_str().filter(|value| !value.is_empty());
    let set: BTreeMap<OsString, OsString> =
        VARIABLES.into_iter().filter_map(|name| Some((name.into(), in_utf8(value_of(name)?).into()))).collect();
    if set.values().all(|value| value == PLAIN_LOCALE) { BTreeMap::new() } else { set }
}

fn locale_files(names: &BTreeSet<&str>) -> Vec<(PathBuf, PathBuf)> {
    let others = names.iter().filter(|name| **name != PLAIN_LOCALE);
    let folders = others.flat_map(|name| [name.to_string(), name.replace(".UTF-8", ".utf8")]);
    let files_of = |name: String| {
        let folder = Path::new(LOCALES).join(name);
        [list_folder(&folder).unwrap_or_default(), vec![folder.join("LC_MESSAGES/SYS_LC_MESSAGES")]].concat()
    };
    let archive = (!names.is_empty()).then(|| Path::new(LOCALES).join("locale-archive"));
    let present = folders.flat_map(files_of).chain(archive).filter(|file| file.is_file());
    present.filter_map(|file| Some((file.clone(), file.canonicalize().ok()?))).collect()
}
