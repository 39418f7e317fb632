//! The dependencies that cannot be sealed.

use sealcask_manifests::Error;

use crate::address::without_logins;

pub(super) fn leads_outside(name: &str, target: &str) -> Error {
    Error::refused(format!("`{name}` leads out of the project"))
        .with("to", target)
        .help("move what it leads to into the project, or depend on a release in a registry")
}

pub(super) fn not_in_a_registry(name: &str, wanted: &str) -> Error {
    let is_tarball = wanted.starts_with("http") && !wanted.split('#').next().unwrap_or_default().ends_with(".git");
    let kind = if is_tarball { "a dependency on an address" } else { "a git dependency" };
    Error::refused(format!("`{name}` is {kind}, which cannot be pinned by name, version and hash"))
        .with("wanted", without_logins(wanted.split('?').next().unwrap_or_default()))
        .help(format!("if it has a release in the registry, add `constraints = [\"{name}@VERSION\"]` to the spec"))
}
