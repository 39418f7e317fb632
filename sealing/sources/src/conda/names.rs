//! How conda spells things, and which of its packages every bundle's base is made of.

use sealcask_manifests::Platform;

pub(crate) const ECOSYSTEM: &str = "conda";
pub(crate) const GLIBC: &str = "2.39";
pub(crate) const BESIDE_GLIBC: [&str; 5] = ["ca-certificates", "libgcc", "libstdcxx", "libzlib", "tzdata"];

/// Whether the base stands in for the conda package `name`.
pub(crate) fn is_in_base(name: &str) -> bool {
    BESIDE_GLIBC.contains(&name.trim_end_matches("-ng"))
}

pub(crate) fn sysroot_spec(platform: Platform) -> String {
    format!("sysroot_{}={GLIBC}", subdir(platform))
}

/// The platform as conda spells it.
pub(crate) fn subdir(platform: Platform) -> &'static str {
    match platform {
        Platform::Amd64 => "linux-64",
        Platform::Arm64 => "linux-aarch64",
    }
}

pub(crate) fn name_in(spec: &str) -> &str {
    spec.trim().split([' ', '=', '<', '>', '!', '~', '[']).next().unwrap_or_default()
}
