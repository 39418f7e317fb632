//! The pinned release of uv.

use sealcask_manifests::{Error, Platform, Result};
use sealcask_tree::{Node, Tree};

use crate::Sources;

pub(super) const VERSION: &str = "0.12.21";
pub(super) const PREFIX: &str = "/cask/uv";

pub(super) fn unpack(sources: &Sources) -> Result<Tree> {
    let packages = sources.conda.solve(&[&format!("uv =={VERSION}")], Platform::HOST, PREFIX)?;
    let is_used =
        |relative: &str| relative == "bin/uv" || (relative.starts_with("lib/lib") && relative.contains(".so"));
    Tree::merged(sources.conda.unpack(&packages, is_used)?)
}

/// The index that uv uses when none is set, as its own help text gives it. uv is not run for this.
pub(super) fn default_index(uv: &Tree) -> Result<String> {
    const LEAD: &str = "The default package index (by default: <";
    let program =
        uv.get(&format!("{PREFIX}/bin/uv")).and_then(Node::content).map(|program| program.bytes()).transpose()?;
    let address = program.as_deref().and_then(|bytes| {
        let rest = &bytes[memchr::memmem::find(bytes, LEAD.as_bytes())? + LEAD.len()..];
        String::from_utf8(rest[..memchr::memchr(b'>', rest)?].to_vec()).ok()
    });
    address.ok_or_else(|| Error::other("cannot tell which index uv uses by default").help("set UV_DEFAULT_INDEX"))
}
