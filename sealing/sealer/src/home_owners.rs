//! What a name's homes must be told before another bundle is sealed under it.

use std::collections::BTreeMap;
use std::path::Path;

use sealcask_manifests::{Result, Source};
use sealcask_supervisor::{Homes, State};
use sealcask_verifier::TrustedManifest;

use crate::kept_specs::KeptSpecs;
use crate::project::Project;
use crate::sealer::Sealer;

pub(crate) fn keep_homes_with_their_owners(sealer: &Sealer, new: &TrustedManifest, source: &Source) -> Result<()> {
    let (host, manifest) = (sealer.host(), new.manifest());
    let (name, kept) = (&manifest.name, KeptSpecs::of(host, &manifest.name));
    // The kept spec outlives a `remove`, as the home does.
    let last_lock = Project::open(&kept.editable).and_then(|project| project.read_lock()).ok().flatten();
    host.names().settle_homes(name, last_lock.as_ref().map(|lock| &lock.server))?;

    let (homes, program) = (Homes::of(host.places(), name), program_of(source));
    let program_in = |folder: &Path| {
        let project = Project::open(folder).ok()?;
        let theirs = project.read_lock().ok()??.server;
        let is_same_package = (&theirs.ecosystem, &theirs.name) == (&manifest.server.ecosystem, &manifest.server.name);
        is_same_package.then(|| program_of(&project.spec.source))
    };
    let known = |digest| Some((digest, program_in(&kept.of_bundle(digest))?));
    let mut programs: BTreeMap<_, _> = kept.digests()?.into_iter().filter_map(known).collect();
    let installed = host.names().get(name)?.and_then(|binding| programs.get(&binding.digest).cloned());
    let earlier = installed.or_else(|| program_in(&kept.editable)).or_else(|| programs.values().next().cloned());
    let earlier = earlier.unwrap_or_else(|| program.clone());
    if homes.are_told_apart() || programs.values().chain([&earlier]).any(|other| *other != program) {
        programs.entry(new.digest()).or_insert(program);
        homes.tell_apart(&manifest.server, programs, &earlier)?;
    }
    if State::new(host.places(), name, None).has_only_others_homes(new)? {
        sealer.dialogue().warning(&format!(
            "the home of `{name}` belongs to another signer or package, so this bundle starts with an empty one; \
             to hand it over, run `sealcask run {name} --inherit-state` once"
        ));
    }
    Ok(())
}

/// A project can give itself any package's name. A `binary:` has none, and goes by its place, less versions and logins.
pub(crate) fn program_of(source: &Source) -> String {
    let place = match source.without_credentials() {
        Source::Npm(_) | Source::Pypi(_) => return "registry".into(),
        Source::Path(_) => return "project".into(),
        Source::Binary(place) | Source::Mcpb(place) => place,
        remote => match remote.remote_project().ok().flatten() {
            Some(project) => format!("{}/{}", project.address.trim_end_matches(".git"), project.subdirectory),
            None => remote.to_string(),
        },
    };
    let (host, path) = match place.split_once("://") {
        Some((_, rest)) => rest.split(['?', '#']).next().and_then(|rest| rest.split_once('/')).unwrap_or((rest, "")),
        None => ("", place.as_str()),
    };
    let is_numeric = |character: &char| character.is_ascii_digit() || *character == '.';
    let is_version = |run: &[char]| run.windows(3).any(|it| matches!(it, ['0'..='9', '.', '0'..='9']));
    let characters: Vec<char> = path.chars().collect();
    let runs = characters.chunk_by(|a, b| is_numeric(a) == is_numeric(b));
    format!("{host}/{}", runs.filter(|run| !is_version(run)).flatten().collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_version_or_a_login_may_differ_within_one_program() {
        let program = |source: &str| program_of(&source.parse().unwrap());
        assert_eq!(
            program("binary:https://u:p@a.test/v1.2.3/s-1.2.3.tgz?t=1"),
            program("binary:https://a.test/v1.10/s-1.10.tgz")
        );
        for (one, other) in [
            ("binary:https://10.0.0.1/s", "binary:https://10.0.0.2/s"),
            ("binary:https://a.test/team1/s", "binary:https://a.test/team2/s"),
            ("npm:s", "path:s"),
        ] {
            assert_ne!(program(one), program(other));
        }
    }
}
