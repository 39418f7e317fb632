//! Reading archives that anyone may have written.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;

use sealcask_manifests::bounds::MAX_PATH_BYTES;
use sealcask_manifests::{Error, Result, TreePath, bounds};
use tar::EntryType;

use crate::{Content, Node, Spool, Tree};

/// What a tar may spend on one member's headers, which are held in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// One entry of an archive. Its name is relative, and has no `.`, `..` or doubled slash.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub name: &'a str,
    /// The name as the archive has it.
    pub spelling: &'a str,
    pub kind: MemberKind<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberKind<'a> {
    Folder,
    File {
        executable: bool,
        size: u64,
    },
    Link {
        target: &'a str,
    },
    /// Another name for the earlier member `target`.
    HardLink {
        target: &'a str,
    },
}

/// Turns members into a tree.
#[derive(Debug)]
pub struct Unpacker<'a> {
    spool: &'a Spool,
    tree: Tree,
    places: HashMap<String, TreePath>,
    /// Of every file, and of each hard link again, since it becomes a copy.
    bytes: u64,
}

impl<'a> Unpacker<'a> {
    pub fn new(spool: &'a Spool) -> Self {
        Self { spool, tree: Tree::default(), places: HashMap::new(), bytes: 0 }
    }

    pub fn add(&mut self, path: TreePath, member: Member<'_>, bytes: impl Read) -> Result<()> {
        let node = match member.kind {
            MemberKind::Folder => Node::FOLDER,
            MemberKind::File { executable, size } => Node::File { executable, content: self.spool.add(bytes, size)? },
            MemberKind::Link { target } => Node::Link { target: target.to_owned() },
            MemberKind::HardLink { target } => {
                let earlier = self.places.get(target).and_then(|place| self.tree.get(place.as_str()));
                earlier.cloned().ok_or_else(|| refusal(member.name, "is a hard link to a file that is not unpacked"))?
            }
        };
        self.bytes = self.bytes.saturating_add(node.content().map_or(0, Content::size));
        bounds::check_unpacked_bytes(self.bytes)?;
        self.places.insert(member.name.to_owned(), path.clone());
        self.tree.insert(path, node)
    }

    pub fn finish(self) -> Tree {
        self.tree
    }
}

/// Unpacks an uncompressed tar. `place` says where each member goes, or `None` to leave it out.
pub fn unpack_tar(
    reader: impl Read,
    spool: &Spool,
    mut place: impl FnMut(Member<'_>) -> Result<Option<TreePath>>,
) -> Result<Tree> {
    let mut unpacker = Unpacker::new(spool);
    visit_tar(reader, |member, bytes| {
        place(member)?.map_or(Ok(()), |path| unpacker.add(path, member, bytes)).map(ControlFlow::Continue)
    })?;
    Ok(unpacker.finish())
}

/// Shows `visit` each member of an uncompressed tar, with its bytes, until it has seen enough.
pub fn visit_tar(
    reader: impl Read,
    mut visit: impl FnMut(Member<'_>, &mut dyn Read) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(LimitedReader { reader, allowance: &allowance });
    let mut tally = Tally::default();
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let size = entry.size();
        tally.count(size)?;
        allowance.set(size + MAX_HEADER_BYTES);
        let raw_name = entry.path_bytes().into_owned();
        let raw_target = entry.link_name_bytes().unwrap_or_default().into_owned();
        [&raw_name, &raw_target].into_iter().try_for_each(|path| tally.count_path(path))?;
        let spelling = utf8(&raw_name)?;
        let name = normalise(spelling)?;
        let earlier;
        let kind = match entry.header().entry_type() {
            EntryType::XGlobalHeader => continue,
            EntryType::Directory => MemberKind::Folder,
            // The oldest tars mark a folder by its slash alone.
            EntryType::Regular if raw_name.ends_with(b"/") => MemberKind::Folder,
            EntryType::Regular | EntryType::Continuous => {
                MemberKind::File { executable: entry.header().mode().is_ok_and(is_executable), size }
            }
            EntryType::Symlink => MemberKind::Link { target: utf8(&raw_target)? },
            EntryType::Link => {
                earlier = normalise(utf8(&raw_target)?)?;
                MemberKind::HardLink { target: &earlier }
            }
            _ => return Err(refusal(&name, "is a device, a pipe or another special file")),
        };
        if !name.is_empty() && visit(Member { name: &name, spelling, kind }, &mut entry)?.is_break() {
            break;
        }
    }
    Ok(())
}

/// Unpacks a zip. `place` says where each member goes, or `None` to leave it out.
pub fn unpack_zip(
    archive: &Content,
    spool: &Spool,
    mut place: impl FnMut(Member<'_>) -> Result<Option<TreePath>>,
) -> Result<Tree> {
    const TYPE_BITS: u32 = 0o170_000;
    let mut zip = zip::ZipArchive::new(BufReader::new(archive.reader())).map_err(damaged)?;
    bounds::check_file_count(zip.len())?;
    bounds::check_unpacked_bytes(zip.decompressed_size().map_or(0, |size| size.try_into().unwrap_or(u64::MAX)))?;
    let (mut unpacker, mut tally) = (Unpacker::new(spool), Tally::default());
    for index in 0..zip.len() {
        let mut file = zip.by_index(index).map_err(damaged)?;
        tally.count(file.size()).and_then(|()| tally.count_path(file.name_raw()))?;
        let spelling = utf8(file.name_raw())?.to_owned();
        let name = normalise(&spelling)?;
        let mode = file.unix_mode().unwrap_or(0);
        let mut target = String::new();
        let kind = match mode & TYPE_BITS {
            _ if file.is_dir() => MemberKind::Folder,
            0 | 0o100_000 => MemberKind::File { executable: is_executable(mode), size: file.size() },
            0o040_000 => MemberKind::Folder,
            0o120_000 => {
                file.by_ref().take(MAX_PATH_BYTES as u64 + 1).read_to_string(&mut target).map_err(damaged)?;
                tally.count_path(target.as_bytes())?;
                MemberKind::Link { target: &target }
            }
            _ => return Err(refusal(&name, "is a device, a pipe or another special file")),
        };
        let member = Member { name: &name, spelling: &spelling, kind };
        if !name.is_empty()
            && let Some(path) = place(member)?
        {
            unpacker.add(path, member, file)?;
        }
    }
    Ok(unpacker.finish())
}

fn is_executable(mode: u32) -> bool {
    mode & 0o111 != 0
}

fn normalise(name: &str) -> Result<String> {
    if name.starts_with('/') {
        return Err(refusal(name, "has an absolute path"));
    }
    let components: Vec<&str> = name.split('/').filter(|component| !matches!(*component, "" | ".")).collect();
    if components.contains(&"..") {
        return Err(refusal(name, "goes up through `..`"));
    }
    Ok(components.join("/"))
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| refusal(&String::from_utf8_lossy(bytes), "has a name that is not UTF-8"))
}

fn refusal(name: &str, cause: &str) -> Error {
    Error::malformed(format!("the archive's entry `{name}` {cause}"))
}

fn damaged(cause: impl Display) -> Error {
    Error::malformed("the archive is damaged").with("cause", cause)
}

/// Members that are left out count too, since they must be decompressed all the same.
#[derive(Default)]
struct Tally {
    members: usize,
    bytes: u64,
    path_bytes: u64,
}

impl Tally {
    /// Names and targets are held in memory, and would have to fit in a manifest.
    fn count_path(&mut self, path: &[u8]) -> Result<()> {
        if path.len() > MAX_PATH_BYTES {
            let start = String::from_utf8_lossy(&path[..100]);
            return Err(refusal(
                &format!("{start}…"),
                &format!("is past the limit of {MAX_PATH_BYTES} bytes for a path"),
            ));
        }
        self.path_bytes += path.len() as u64;
        bounds::check_manifest_bytes(self.path_bytes)
    }

    fn count(&mut self, size: u64) -> Result<()> {
        self.members += 1;
        self.bytes = self.bytes.saturating_add(size);
        bounds::check_file_count(self.members).and_then(|()| bounds::check_unpacked_bytes(self.bytes))
    }
}

struct LimitedReader<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is past the limit of 1MiB"))?);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes names into the header unchecked, as a hostile archiver would.
    fn header(name: &str, kind: EntryType, target: &str, size: u64) -> tar::Header {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(size);
        header.set_cksum();
        header
    }

    fn unpack(reader: impl Read) -> Result<Tree> {
        let root: TreePath = "/at".parse()?;
        unpack_tar(reader, &Spool::new_in(&std::env::temp_dir())?, |member| root.join(member.name).map(Some))
    }

    fn unpack_empty(members: &[(&str, EntryType, &str)]) -> Result<Tree> {
        let bytes: Vec<u8> =
            members.iter().flat_map(|(name, kind, target)| *header(name, *kind, target, 0).as_bytes()).collect();
        unpack(bytes.as_slice())
    }

    #[test]
    fn entries_that_lead_outside_are_refused() {
        let refused = |members: &[(&str, EntryType, &str)]| unpack_empty(members).unwrap_err().to_string();
        assert!(refused(&[("a/../../b", EntryType::Regular, "")]).contains("through `..`"));
        assert!(refused(&[("/etc/b", EntryType::Regular, "")]).contains("absolute"));
        assert!(refused(&[("null", EntryType::Char, "")]).contains("a device"));
        assert!(refused(&[("a", EntryType::Link, "../x")]).contains("through `..`"));
        assert!(refused(&[("a", EntryType::Symlink, "/etc"), ("a/b", EntryType::Regular, "")]).contains("the link"));
    }

    #[test]
    fn a_hard_link_becomes_a_copy() {
        let tree = unpack_empty(&[("./a//b", EntryType::Regular, ""), ("c", EntryType::Link, "a/./b")]).unwrap();
        assert!(tree.get("/at/c").is_some_and(|copy| Some(copy) == tree.get("/at/a/b")));
    }

    #[test]
    fn hard_links_count_towards_the_unpacked_size() {
        let mut bytes = [header("a", EntryType::Regular, "", 10 << 20).as_bytes(), &vec![0; 10 << 20][..]].concat();
        bytes.extend((0..900).flat_map(|number| *header(&number.to_string(), EntryType::Link, "a", 0).as_bytes()));
        assert!(unpack(bytes.as_slice()).unwrap_err().message().contains("8GiB unpacked"));
    }

    #[test]
    fn a_long_name_or_target_is_refused_even_if_its_member_is_left_out() {
        for kind in [EntryType::GNULongName, EntryType::GNULongLink] {
            let (long, member) = (header("x", kind, "", 4096), header("a", EntryType::Symlink, "b", 0));
            let bytes = [long.as_bytes(), &[b'a'; 4096][..], member.as_bytes()].concat();
            let refusal = visit_tar(bytes.as_slice(), |_, _| Ok(ControlFlow::Continue(()))).unwrap_err();
            assert!(refusal.message().contains("4095 bytes"), "{refusal}");
        }
    }

    #[test]
    fn an_endless_member_or_header_is_refused_early() {
        let endless = |kind| {
            let header = header("a", kind, "", 9 << 30);
            unpack(header.as_bytes().chain(io::repeat(b'a'))).unwrap_err().to_string()
        };
        assert!(endless(EntryType::Regular).contains("8GiB unpacked"));
        assert!(endless(EntryType::GNULongName).contains("a header is past the limit"));
    }
}
