//! The few wanted files of a large package, as a tar of their own. glibc's package unpacks to a hundred times those.
//!
//! An excerpt lies in the download cache. Which one stands for which files is kept with what is trusted.

use std::io::{self, BufWriter, Read, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use sealcask_manifests::{Error, Integrity, Result, Sha256, json};
use sealcask_places::{Access, Places, ensure_private_folder, read_bounded, write_atomically};
use sealcask_tree::{Content, Member, MemberKind, visit_tar};
use tar::{Builder, EntryType, Header};

use crate::fetch::Downloads;

pub(super) struct Excerpts {
    notes: PathBuf,
    downloads: Arc<Downloads>,
}

impl Excerpts {
    pub(super) fn new(places: &Places, downloads: Arc<Downloads>) -> Self {
        Self { notes: places.runtime_notes(), downloads }
    }

    /// The members of the tar `whole` that are wanted. `key` stands for that tar and that choice.
    pub(super) fn get(&self, key: Sha256, whole: impl Read, is_wanted: impl Fn(&str) -> bool) -> Result<Content> {
        let note = self.notes.join(format!("{}.excerpt", key.hex()));
        let known = read_bounded(&note, 1 << 10).and_then(|bytes| json::parse(&bytes, "a note"));
        if let Some(excerpt) = known.ok().and_then(|hash| self.downloads.cached(Integrity::Sha256(hash))) {
            return Ok(excerpt);
        }
        ensure_private_folder(&self.notes)?;
        let excerpt = self.downloads.keep(|out| copy_wanted(whole, is_wanted, out))?;
        write_atomically(&note, &json::to_compact(&excerpt.sha256())?, Access::Private).map(|()| excerpt)
    }
}

fn copy_wanted(whole: impl Read, is_wanted: impl Fn(&str) -> bool, out: &mut dyn Write) -> io::Result<()> {
    let mut tar = Builder::new(BufWriter::with_capacity(1 << 18, out));
    let copied = visit_tar(whole, |member, bytes| {
        if is_wanted(member.name) {
            append(&mut tar, member, bytes).map_err(Error::other)?;
        }
        Ok(ControlFlow::Continue(()))
    });
    copied.map_err(io::Error::other)?;
    tar.into_inner()?.flush()
}

fn append(tar: &mut Builder<impl Write>, member: Member<'_>, bytes: &mut dyn Read) -> io::Result<()> {
    let (kind, mode, size, target) = match member.kind {
        MemberKind::Folder => return Ok(()),
        MemberKind::File { executable, size } => (EntryType::Regular, if executable { 0o755 } else { 0o644 }, size, ""),
        MemberKind::Link { target } => (EntryType::Symlink, 0, 0, target),
        MemberKind::HardLink { target } => (EntryType::Link, 0, 0, target),
    };
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    // The library would tidy it otherwise, and its spelling is part of a bundle's digest.
    header.set_link_name_literal(target)?;
    tar.append_data(&mut header, member.name, bytes.take(size))
}
