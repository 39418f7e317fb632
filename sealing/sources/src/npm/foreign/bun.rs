//! `bun.lock`. A package's key is the names on the way to it, joined by slashes.

use sealcask_manifests::{Error, Result};
use serde_json::Value;

use super::{
    ANY, FROM_ELSEWHERE, PATCHED, PackageJson, Pins, Release, needs_of, pairs, platforms_of, split_name, text_of,
};

pub(super) fn parse(text: &str, _: &PackageJson) -> Result<Pins> {
    let lock: Value = jsonc_parser::parse_to_serde_value(text, &Default::default())
        .map_err(|cause| Error::malformed("it is not valid JSON").with("cause", cause))?;
    let mut pins = Pins { knows_platforms: true, ..Pins::default() };
    let look_up = |from: &str, name: &str| {
        // A cut after a scope leaves no package's key.
        let above =
            from.rmatch_indices('/').map(|(at, _)| &from[..at]).filter(|key| lock["packages"].get(key).is_some());
        let mut nested = [from].into_iter().chain(above).map(|parent| format!("{parent}/{name}"));
        nested.find(|key| lock["packages"].get(key).is_some()).unwrap_or_else(|| name.to_owned())
    };
    for (key, entry) in pairs(&lock["packages"]) {
        let (label, about) = (entry[0].as_str().unwrap_or_default(), &entry[2]);
        let (name, version) = split_name(label);
        let is_required_peer =
            |name: &&String| about["optionalPeers"].as_array().is_none_or(|it| it.iter().all(|it| it != *name));
        let peers =
            pairs(&about["peerDependencies"]).map(|(name, _)| name).filter(is_required_peer).map(|name| (name, true));
        let needs = peers.chain(needs_of(about).map(|(name, _, is_optional)| (name, is_optional)));
        let is_patched = lock["patchedDependencies"].get(label).is_some();
        let release = Release {
            name: name.to_owned(),
            version: version.to_owned(),
            integrity: entry[3].as_str().filter(|hash| !hash.is_empty()).map(str::to_owned),
            needs: needs.map(|(name, is_optional)| (name.clone(), (look_up(key, name), is_optional))).collect(),
            platforms: platforms_of(about),
            obstacle: is_patched.then_some(PATCHED).or(version.contains(':').then_some(FROM_ELSEWHERE)),
        };
        pins.releases.insert(key.clone(), release);
    }
    for (folder, member) in pairs(&lock["workspaces"]) {
        let from = member["name"].as_str().filter(|_| !folder.is_empty()).unwrap_or(ANY);
        let tables = ["devDependencies", "dependencies", "optionalDependencies"].map(|key| &member[key]);
        for (name, wanted) in tables.into_iter().flat_map(pairs) {
            pins.direct.insert([folder.clone(), name.clone(), text_of(wanted)], look_up(from, name));
        }
    }
    Ok(pins)
}
