//! `pnpm-lock.yaml`, of versions 6 and 9.

use sealcask_manifests::{Error, Result};
use serde_json::{Value, json};

use super::{
    ANY, FROM_ELSEWHERE, PATCHED, PackageJson, Pins, Release, needs_of, pairs, parse_yaml, platforms_of, split_name,
    text_of,
};

pub(super) fn parse(text: &str, _: &PackageJson) -> Result<Pins> {
    let lock = parse_yaml(text)?;
    let version = text_of(&lock["lockfileVersion"]);
    if !["6", "9"].contains(&version.split('.').next().unwrap_or_default()) {
        return Err(Error::malformed(format!(
            "it has version {version}, and this sealcask reads those of pnpm 8 to 10"
        )));
    }
    let mut pins = Pins { knows_platforms: true, ..Pins::default() };
    for (key, entry) in pairs(lock.get("snapshots").unwrap_or(&lock["packages"])) {
        let key = key.trim_start_matches('/');
        // What follows in brackets tells apart the copies that have other peers.
        let plain = key.split('(').next().unwrap_or_default();
        let ((name, version), about) = (split_name(plain), lock["packages"].get(plain).unwrap_or(entry));
        let needs = needs_of(entry).filter(|(_, wanted, _)| !wanted.starts_with("link:"));
        let needs = needs.map(|(name, wanted, is_optional)| (name.clone(), (key_of(name, &wanted), is_optional)));
        let mut release = Release {
            name: name.to_owned(),
            version: version.to_owned(),
            needs: needs.collect(),
            ..Release::default()
        };
        if let Some(folder) = about["resolution"]["directory"].as_str() {
            pins.direct.extend(
                release.needs.iter().map(|(name, (key, _))| ([folder, name, ANY].map(str::to_owned), key.clone())),
            );
        }
        release.integrity = about["resolution"]["integrity"].as_str().map(str::to_owned);
        release.platforms = platforms_of(about);
        let is_patched = key[plain.len()..].starts_with("(patch_hash=");
        release.obstacle = is_patched.then_some(PATCHED).or(version.contains(':').then_some(FROM_ELSEWHERE));
        pins.releases.insert(key.to_owned(), release);
    }
    let alone = json!({".": lock.get("importers").map_or(&lock, |_| &Value::Null)});
    for (folder, importer) in pairs(lock.get("importers").unwrap_or(&alone)) {
        let tables = ["devDependencies", "dependencies", "optionalDependencies"].map(|key| &importer[key]);
        for (name, entry) in tables.into_iter().flat_map(pairs) {
            // An override takes the range's place in the lockfile, and `catalog:` may be spelt either way.
            let is_overridden = pairs(&lock["overrides"]).any(|(pattern, _)| split_name(pattern).0 == name);
            let wanted = if is_overridden { ANY.to_owned() } else { text_of(&entry["specifier"]) };
            let folder = if folder == "." { "" } else { folder };
            pins.direct.insert([folder.to_owned(), name.clone(), wanted], key_of(name, &text_of(&entry["version"])));
        }
    }
    Ok(pins)
}

/// Under an alias, the version is a whole key already.
fn key_of(name: &str, version: &str) -> String {
    let is_alias = !split_name(version.split(['(', ':']).next().unwrap_or_default()).1.is_empty();
    if is_alias { version.trim_start_matches('/').to_owned() } else { format!("{name}@{version}") }
}
