//! `yarn.lock`, of yarn 1 and of later ones. Each entry lists the names and ranges that it answers.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sealcask_manifests::{Error, Result};
use serde_json::{Value, json};

use super::{
    ANY, FROM_ELSEWHERE, PATCHED, PackageJson, Pins, Release, needs_of, pairs, parse_yaml, split_name, text_of,
};

pub(super) fn parse(text: &str, root: &PackageJson) -> Result<Pins> {
    let is_classic = !text.lines().any(|line| line.starts_with("__metadata:"));
    let lock = if is_classic { parse_classic(text)? } else { parse_yaml(text)? };
    let mut pins = Pins { knows_platforms: !is_classic, ..Pins::default() };
    let mut keys_by_name: BTreeMap<&str, Vec<&String>> = BTreeMap::new();
    // yarn's own patches only make a package work without `node_modules`.
    let entries = || pairs(&lock).filter(|(key, _)| *key != "__metadata" && !key.contains("builtin<"));
    for (key, entry) in entries() {
        for (name, wanted) in key.split(", ").map(|descriptor| split_name(descriptor.trim_matches('"'))) {
            pins.direct.insert(descriptor(name, wanted), key.clone());
            keys_by_name.entry(name).or_default().push(key);
        }
        pins.releases.insert(key.clone(), release(key, entry));
    }
    // The ranges that `resolutions` or a catalog replace are not in the lockfile.
    let resolutions =
        pairs(root.get("resolutions")).map(|(pattern, wanted)| (last_name(pattern), Some(text_of(wanted))));
    let declared =
        pairs(&lock).flat_map(|(_, entry)| needs_of(entry)).filter(|(_, wanted, _)| wanted.starts_with("catalog:"));
    for (name, wanted) in resolutions.chain(declared.map(|(name, ..)| (name.as_str(), None))) {
        let keys = keys_by_name.get(name).map_or(&[][..], Vec::as_slice);
        let patched = keys.iter().find(|key| key.contains("@patch:")).copied();
        let only = keys.first().copied().filter(|first| keys.iter().all(|key| key == first));
        let key = patched.or(wanted.and_then(|wanted| pins.direct.get(&descriptor(name, &wanted)))).or(only).cloned();
        pins.direct.retain(|[_, other, _], _| other != name || patched.is_none());
        pins.direct.extend(key.map(|key| (descriptor(name, ANY), key)));
    }
    for (key, entry) in entries() {
        let need = |(name, wanted, is_optional): (&String, String, bool)| {
            let key = [&*wanted, ANY].iter().find_map(|wanted| pins.direct.get(&descriptor(name, wanted))).cloned();
            let is_optional = is_optional || entry["dependenciesMeta"][name]["optional"] == true;
            (name.clone(), (key.unwrap_or_else(|| format!("{name}@{wanted}")), is_optional))
        };
        let needs = needs_of(entry).map(need).collect();
        pins.releases.entry(key.clone()).or_default().needs = needs;
    }
    Ok(pins)
}

/// Later yarns write `npm:` ahead of a plain range, which a `package.json` does not.
fn descriptor(name: &str, wanted: &str) -> [String; 3] {
    let plain = wanted.strip_prefix("npm:").filter(|range| split_name(range).1.is_empty());
    [ANY, name, plain.unwrap_or(wanted)].map(str::to_owned)
}

/// Of `parent/@scope/name@range`.
fn last_name(pattern: &str) -> &str {
    let mut starts = pattern.rmatch_indices('/').map(|(at, _)| at + 1).chain([0]);
    let (last, before) = (starts.next().unwrap_or(0), starts.next().filter(|at| pattern[*at..].starts_with('@')));
    split_name(&pattern[before.unwrap_or(last)..]).0
}

fn release(key: &str, entry: &Value) -> Release {
    let first = key.split(", ").next().unwrap_or_default().trim_matches('"');
    let (name, wanted) = split_name(entry["resolution"].as_str().unwrap_or(first));
    let aliased = wanted.strip_prefix("npm:").map(split_name).filter(|(_, range)| !range.is_empty());
    let is_registrys = wanted.starts_with("npm:") || !wanted.contains([':', '/']);
    let sha1 = entry["resolved"].as_str().and_then(|address| hex::decode(address.rsplit_once('#')?.1).ok());
    let conditions = entry["conditions"].as_str().unwrap_or_default().split(['&', '|', '(', ')']);
    let mut platforms = serde_json::Map::new();
    for (key, value) in conditions.filter_map(|condition| condition.trim().split_once('=')) {
        let (sign, key) = key.strip_prefix('!').map_or(("", key), |key| ("!", key));
        platforms
            .entry(key)
            .or_insert(json!([]))
            .as_array_mut()
            .into_iter()
            .for_each(|list| list.push(json!(format!("{sign}{value}"))));
    }
    Release {
        name: aliased.map_or(name, |(real, _)| real).to_owned(),
        version: text_of(&entry["version"]),
        integrity: entry["integrity"]
            .as_str()
            .map(str::to_owned)
            .or(sha1.map(|it| format!("sha1-{}", BASE64_STANDARD.encode(it)))),
        needs: BTreeMap::new(),
        platforms,
        obstacle: wanted.starts_with("patch:").then_some(PATCHED).or((!is_registrys).then_some(FROM_ELSEWHERE)),
    }
}

/// yarn 1 writes three levels by indentation, with a space where YAML has a colon.
fn parse_classic(text: &str) -> Result<Value> {
    let (mut lock, mut path) = (json!({}), Vec::new());
    for (number, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#'))
    {
        let (depth, words) = ((line.len() - line.trim_start().len()) / 2, line.trim());
        let pair = words.split_once(' ').filter(|_| depth > 0 && !words.ends_with(':'));
        if depth > path.len() || depth > 2 || (pair.is_none() && !words.ends_with(':')) {
            return Err(Error::malformed("it is malformed").with("at", format!("line {}", number + 1)));
        }
        path.truncate(depth);
        let table = path.iter().fold(&mut lock, |table, key: &&str| &mut table[*key]);
        match pair {
            Some((key, value)) => table[key.trim_matches('"')] = json!(value.trim_matches('"')),
            None => table[*path.push_mut(words.trim_end_matches(':'))] = json!({}),
        }
    }
    Ok(lock)
}

pub(super) const SETTINGS: &str = ".yarnrc.yml";

/// Packages are fetched by npm's settings and yarn's hashes cannot be checked, so another registry's could be a stranger's.
pub(super) fn check_registries(settings: &str, npmrc: &crate::npm::npmrc::Npmrc) -> Result<()> {
    let settings: serde_yaml::Value = serde_yaml::from_str(settings).unwrap_or_default();
    let scopes = settings["npmScopes"].as_mapping().into_iter().flatten();
    let scopes = scopes.filter_map(|(scope, it)| Some((format!("@{}:", scope.as_str()?), it)));
    for (scope, table) in scopes.chain([(String::new(), &settings)]) {
        let Some(theirs) = table["npmRegistryServer"].as_str() else { continue };
        let ours = npmrc.registry_of(&scope.replace(':', "/any"))?;
        // A mirror of the user's own may stand for the project's general registry.
        if ours
            .is_none_or(|ours| !scope.is_empty() && ours.as_str().trim_end_matches('/') != theirs.trim_end_matches('/'))
        {
            return Err(sealcask_manifests::Error::refused(format!(
                "{SETTINGS} names a registry that npm's settings do not"
            ))
            .help(format!("put it in your .npmrc too, as `{scope}registry=ADDRESS`")));
        }
    }
    Ok(())
}
