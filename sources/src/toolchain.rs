//! What `build_scripts` are run with. None of it is packed.

use sealcask_manifests::{LockedPackage, Platform, Result};
use sealcask_tree::Tree;

use crate::{Sources, conda};

pub(crate) const PREFIX: &str = "/cask/tools";

pub(crate) fn solve(sources: &Sources, platform: Platform, specs: &[&str]) -> Result<Vec<LockedPackage>> {
    conda::solve(sources, specs, platform, PREFIX)
}

pub(crate) fn unpack(sources: &Sources, packages: &[LockedPackage]) -> Result<Tree> {
    let mut tree = Tree::default();
    for part in sources.each(packages, |package| conda::unpack_unstripped(sources, package, |_| true))? {
        tree.merge(part)?;
    }
    Ok(tree)
}

pub(crate) fn env() -> [(&'static str, &'static str); 2] {
    [("LANG", "C.UTF-8"), ("SOURCE_DATE_EPOCH", "315532800")]
}
