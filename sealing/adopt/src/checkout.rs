//! What an entry of a checkout's config reaches beyond that checkout. Whoever can commit chose it, so `--yes` does not.

use std::path::{Component, Path};

use sealcask_clients::{Entry, RunWords, Surroundings};
use sealcask_manifests::Permissions;
use sealcask_options::{CA_VARIABLES, Flag};

use crate::check::redirecting_variable;
use crate::config_file::ConfigFile;
use crate::sealed_entry::PROGRAM;

/// These give a server nothing, or only what the user gives. Any other flag counts, and so will each new one.
const HARMLESS: [&str; 11] = [
    "allow-tool",
    "ask",
    "roots",
    "cwd",
    "deny-tool",
    "ephemeral",
    "instance",
    "lazy",
    "limit",
    "max-result",
    "no-sampling",
];

/// Whether the entry grants it or the bundle asks for it. Empty for a config of the user's own.
pub(crate) fn reach(file: &ConfigFile, entry: &Entry, words: &RunWords, asked: &Permissions) -> Vec<(Flag, String)> {
    let (Some(checkout), Some(local)) = (file.checkout(), entry.local()) else { return Vec::new() };
    let surroundings = file.surroundings(entry);
    let is_literal = |value: &str| !surroundings.has_placeholder(value) && !names_a_key(value);
    // Even an `envFile` in the checkout is as a rule the user's, and holds their secrets.
    let is_the_entrys = |name: &str| local.env.iter().any(|(set, value)| set == name && is_literal(value));
    let stays_inside = |(flag, value): &(Flag, String)| match (*flag, value.split_once('=')) {
        (Flag::READ | Flag::WRITE, _) => is_plain_part_of(&checkout, value, &surroundings),
        (Flag::PROJECT, _) => is_plain_part_of(&checkout, ".", &surroundings),
        (Flag::ENV, Some((name, _))) if CA_VARIABLES.contains(&name) => false,
        (Flag::ENV, Some((_, constant))) => is_literal(constant),
        (Flag::ENV | Flag::ENV_ONLY | Flag::SECRET | Flag::SECRET_ENV, None) => is_the_entrys(value),
        // It only keeps from the server what would otherwise be handed to it.
        (Flag::SECRET_HOST, Some((name, _))) => asked.secret_hosts.keys().all(|bound| bound.as_str() != name),
        (Flag::SECRET_ARG, _) => words.server_args().iter().all(|arg| !names_a_key(arg)),
        (flag, _) => HARMLESS.contains(&flag.name()),
    };
    let mut reach: Vec<(Flag, String)> = words.grants().map(|(flag, value)| (flag, value.to_owned())).collect();
    reach.extend(
        requests(asked).filter(|request| !words.grants().any(|(flag, value)| (flag, value) == (request.0, &request.1))),
    );
    reach.retain(|grant| !stays_inside(grant));
    // The user must see which of their keys it is.
    for (_, name) in reach.iter_mut().filter(|(flag, _)| matches!(*flag, Flag::SECRET | Flag::SECRET_ENV)) {
        let reference = local.env.iter().find(|(set, value)| set == name && names_a_key(value));
        reference.into_iter().for_each(|(_, value)| *name += &format!("={value}"));
    }

    let from_file = file.env_file(local, &surroundings).ok().flatten().unwrap_or_default().variables;
    let set = local.env.iter().chain(&from_file).map(|(name, _)| name.as_str());
    let steering = set.filter(|name| redirecting_variable(name, PROGRAM) || CA_VARIABLES.contains(name));
    for name in steering.chain(words.server_args().iter().flat_map(|word| surroundings.variables_in(word))) {
        let grant = (Flag::ENV, name.to_owned());
        if !reach.contains(&grant) {
            reach.push(grant);
        }
    }
    reach
}

/// Anywhere in it, since a placeholder's default can be one.
pub(crate) fn names_a_key(value: &str) -> bool {
    value.contains("keyring:")
}

/// What a bundle asks for, as the grants that would give the same.
pub(crate) fn requests(asked: &Permissions) -> impl Iterator<Item = (Flag, String)> {
    let network = asked.network.iter().map(|rule| (Flag::NET, rule.to_string()));
    let variables = asked.env.iter().map(|name| (Flag::ENV, name.to_string()));
    network.chain(variables).chain(asked.secrets.iter().map(|name| (Flag::SECRET_ENV, name.to_string())))
}

/// A grant of `.git`, `.env` or the like by its own path lifts the jail's protection of it, and so leads further.
fn is_plain_part_of(checkout: &Path, spelling: &str, surroundings: &Surroundings) -> bool {
    let is_plain = |part: Component<'_>| !part.as_os_str().as_encoded_bytes().starts_with(b".");
    let real = surroundings.resolve_path(spelling).and_then(|path| path.canonicalize().ok());
    real.is_some_and(|real| real.strip_prefix(checkout).is_ok_and(|below| below.components().all(is_plain)))
}
