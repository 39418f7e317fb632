//! A package as it arrives: ready to be laid out, or still to be built.

use sealcask_manifests::{Error, Result, Spec};
use sealcask_tree::{Content, Spool};

use super::file_name;
use super::requirement;
use super::source_tree::SourceTree;
use super::wheel::Wheel;

pub(super) enum Distribution {
    Wheel(Wheel),
    Source(SourceTree),
}

impl Distribution {
    /// The wheel or source archive `file` of the package `name`. A source archive must be in `build_scripts`.
    pub(super) fn unpack(spec: &Spec, name: &str, file: &str, archive: &Content, spool: &Spool) -> Result<Self> {
        let unpacked = if file_name::is_wheel(file) {
            Wheel::unpack(archive, spool).map(Self::Wheel)
        } else {
            check_may_build(spec, name, "it is a source archive")?;
            SourceTree::unpack(archive, spool).map(Self::Source)
        };
        unpacked.map_err(|error| error.context(format!("cannot unpack {file}")))
    }
}

pub(super) fn may_build(spec: &Spec, name: &str) -> bool {
    let normal = |name: &str| requirement::package_name(name).map_or_else(|_| name.to_owned(), |name| name.to_string());
    spec.build_scripts.iter().any(|allowed| normal(allowed) == normal(name))
}

pub(super) fn check_may_build(spec: &Spec, name: &str, need: &str) -> Result<()> {
    if may_build(spec, name) {
        return Ok(());
    }
    let names: Vec<&str> = spec.build_scripts.iter().map(String::as_str).chain([name]).collect();
    Err(Error::other(format!("`{name}` must be built, which runs its own code"))
        .with("cause", need)
        .help(format!("to build it in the jail, add this line to the spec:\nbuild_scripts = {names:?}")))
}
