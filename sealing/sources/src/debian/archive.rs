//! A `.deb`, as deb(5) describes it. None of its scripts is run.

use std::io::BufReader;

use sealcask_manifests::{Error, Result, TreePath};
use sealcask_tree::{Content, MemberKind, Node, Spool, Tree, unpack_tar};

use super::index::field;
use crate::any_archive::{damaged, decompressed};

const MAX_CONTROL_BYTES: u64 = 1 << 20;

pub(super) fn files(deb: &Content, spool: &Spool, place: impl Fn(&str) -> Option<TreePath>) -> Result<Tree> {
    unpack_part(deb, "data.tar", spool, place)
}

/// Its name and version.
pub(super) fn identity(deb: &Content, spool: &Spool) -> Result<(String, String)> {
    let tree = unpack_part(deb, "control.tar", spool, |name| "/control".parse().ok().filter(|_| name == "control"))?;
    let control = tree.get("/control").and_then(Node::content).map(|it| it.head(MAX_CONTROL_BYTES)).transpose()?;
    let control = String::from_utf8_lossy(control.as_deref().unwrap_or_default());
    Ok(["Package", "Version"].map(|key| field(&control, key).unwrap_or_default().to_owned()).into())
}

fn unpack_part(deb: &Content, part: &str, spool: &Spool, place: impl Fn(&str) -> Option<TreePath>) -> Result<Tree> {
    let mut archive = ar::Archive::new(BufReader::new(deb.reader()));
    while let Some(entry) = archive.next_entry().transpose().map_err(damaged)? {
        if entry.header().identifier().starts_with(part.as_bytes()) {
            let size = entry.header().size();
            return unpack_tar(decompressed(&spool.add(entry, size)?)?, spool, |member| {
                Ok(place(member.name).filter(|_| member.kind != MemberKind::Folder))
            });
        }
    }
    Err(Error::malformed(format!("it has no {part}")))
}
