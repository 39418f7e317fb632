//! Laying out one conda package, without running anything of it.

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::ops::ControlFlow;

use memchr::{memchr, memmem};
use rattler_package_streaming::{read, seek};
use sealcask_manifests::{Error, LockedPackage, Result, Sha256, TreePath, json};
use sealcask_tree::{Content, Member, MemberKind, Tree, Unpacker, visit_tar};
use serde::Deserialize;

use super::excerpts::Excerpts;
use super::strip;

const MAX_METADATA_BYTES: u64 = 64 << 20;
/// Less is skipped in next to no time.
const MIN_SKIPPED_BYTES: u64 = 64 << 20;
const LICENCES: &str = "info/licenses/";

/// Chooses files by their path relative to the prefix. Licences are always kept.
pub(crate) type Keep = fn(&str) -> bool;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Symbols {
    Stripped,
    /// For libraries that a linker will read.
    Kept,
}

pub(super) fn licence_folder(package: &LockedPackage) -> Result<TreePath> {
    package.path.join("share/licenses")?.join(&package.purl.name)
}

#[derive(Default, Deserialize)]
struct Identity {
    name: String,
    version: String,
}

#[derive(Default, Deserialize)]
struct Paths {
    paths: Vec<PathRecord>,
}

#[derive(Deserialize)]
struct PathRecord {
    #[serde(rename = "_path")]
    path: String,
    prefix_placeholder: Option<String>,
    file_mode: Option<String>,
    size_in_bytes: Option<u64>,
}

pub(super) struct Archive<'a> {
    pub(super) package: &'a LockedPackage,
    pub(super) content: Content,
    /// A `.conda` is a zip of two tars, metadata and files; a `.tar.bz2` has both in one.
    pub(super) is_zip: bool,
}

impl Archive<'_> {
    /// The package's files at its path, with its build prefix rewritten to that path.
    pub(super) fn unpack(
        &self,
        mut unpacker: Unpacker<'_>,
        excerpts: &Excerpts,
        keep: Keep,
        symbols: Symbols,
    ) -> Result<Tree> {
        let (records, prefix) = (self.read_metadata(&mut unpacker)?, &self.package.path);
        let with_prefix = records.iter().filter(|record| record.prefix_placeholder.is_some());
        let placeholders: HashMap<&str, &PathRecord> = with_prefix.map(|record| (&*record.path, record)).collect();
        let files = match self.excerpt(excerpts, &records, keep) {
            Some(excerpt) => Box::new(BufReader::with_capacity(1 << 16, excerpt.reader())),
            None => self.files()?,
        };
        visit_tar(files, |member, bytes| {
            if member.name.starts_with("info/") {
                self.add_if_licence(&mut unpacker, member, bytes)?;
            } else if member.kind != MemberKind::Folder && keep(member.name) {
                let path = prefix.join(member.name)?;
                let MemberKind::File { executable, size } = member.kind else {
                    return unpacker.add(path, member, bytes).map(ControlFlow::Continue);
                };
                let (mut head, mut size) = match placeholders.get(member.name) {
                    Some(record) => {
                        let whole = record.relocate(&read_up_to(bytes, size)?, prefix.as_str());
                        let size = whole.len() as u64;
                        (whole, size)
                    }
                    None => (read_up_to(bytes, strip::HEAD_BYTES)?, size),
                };
                if symbols == Symbols::Stripped {
                    let length = head.len().min(strip::HEAD_BYTES as usize);
                    size = strip::strip(&mut head[..length], size);
                }
                let member = Member { kind: MemberKind::File { executable, size }, ..member };
                unpacker.add(path, member, head.chain(bytes).take(size))?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(unpacker.finish())
    }

    fn files(&self) -> Result<Box<dyn Read>> {
        let reader = BufReader::with_capacity(1 << 16, self.content.reader());
        Ok(match self.is_zip {
            true => Box::new(seek::stream_conda_content(reader).map_err(Error::malformed)?.into_inner()),
            false => Box::new(read::stream_tar_bz2(reader).into_inner()),
        })
    }

    /// `None` if it would save little, or cannot be kept. That costs only time.
    fn excerpt(&self, excerpts: &Excerpts, records: &[PathRecord], keep: Keep) -> Option<Content> {
        let (kept, skipped): (Vec<_>, Vec<_>) = records.iter().partition(|record| keep(&record.path));
        if skipped.iter().filter_map(|record| record.size_in_bytes).fold(0, u64::saturating_add) < MIN_SKIPPED_BYTES {
            return None;
        }
        let choice = (self.content.sha256(), Vec::from_iter(kept.iter().map(|record| &record.path)));
        let key = Sha256::of(&json::to_compact(&choice).ok()?);
        excerpts.get(key, self.files().ok()?, |name| name.starts_with(LICENCES) || keep(name)).ok()
    }

    /// Checks that this is the package that the lock names, and gives its list of files.
    fn read_metadata(&self, unpacker: &mut Unpacker<'_>) -> Result<Vec<PathRecord>> {
        let reader = BufReader::new(self.content.reader());
        let metadata: Box<dyn Read> = match self.is_zip {
            true => Box::new(seek::stream_conda_info(reader).map_err(Error::malformed)?.into_inner()),
            false => Box::new(read::stream_tar_bz2(reader).into_inner()),
        };
        let (mut identity, mut paths) = (None::<Identity>, None::<Paths>);
        visit_tar(metadata, |member, bytes| {
            match member.name {
                "info/index.json" => identity = Some(parse(bytes)?),
                "info/paths.json" => paths = Some(parse(bytes)?),
                _ => self.add_if_licence(unpacker, member, bytes)?,
            }
            let seen_enough = !self.is_zip && identity.is_some() && paths.is_some();
            Ok(if seen_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let Identity { name, version } = identity.unwrap_or_default();
        if (&name, &version) != (&self.package.purl.name, &self.package.purl.version) {
            return Err(Error::mismatch(format!("its own metadata says that it is `{name}` {version}"))
                .help("run `sealcask lock --update`"));
        }
        Ok(paths.unwrap_or_default().paths)
    }

    fn add_if_licence(&self, unpacker: &mut Unpacker<'_>, member: Member<'_>, bytes: &mut dyn Read) -> Result<()> {
        match (member.name.strip_prefix(LICENCES), member.kind) {
            (Some(name), MemberKind::File { .. }) => {
                unpacker.add(licence_folder(self.package)?.join(name)?, member, bytes)
            }
            _ => Ok(()),
        }
    }
}

fn read_up_to(bytes: &mut dyn Read, limit: u64) -> Result<Vec<u8>> {
    let mut read = Vec::new();
    bytes.take(limit).read_to_end(&mut read).map_err(Error::malformed)?;
    Ok(read)
}

fn parse<T: serde::de::DeserializeOwned>(bytes: &mut dyn Read) -> Result<T> {
    serde_json::from_slice(&read_up_to(bytes, MAX_METADATA_BYTES)?).map_err(Error::malformed)
}

impl PathRecord {
    /// Replaces the build prefix. In a binary, each C string that held it is padded back to its length.
    fn relocate(&self, mut rest: &[u8], prefix: &str) -> Vec<u8> {
        let Some(placeholder) = self.prefix_placeholder.as_deref().filter(|text| !text.is_empty()) else {
            return rest.to_vec();
        };
        if self.file_mode.as_deref() != Some("binary") {
            return replace(rest, placeholder, prefix);
        }
        let mut relocated = Vec::with_capacity(rest.len());
        while let Some(start) = memmem::find(rest, placeholder.as_bytes()) {
            let end = memchr(0, &rest[start..]).map_or(rest.len(), |length| start + length.max(1));
            let mut string = replace(&rest[start..end], placeholder, prefix);
            string.resize(end - start, 0);
            relocated.extend_from_slice(&rest[..start]);
            relocated.extend_from_slice(&string);
            rest = &rest[end..];
        }
        relocated.extend_from_slice(rest);
        relocated
    }
}

fn replace(mut rest: &[u8], from: &str, to: &str) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(rest.len());
    while let Some(start) = memmem::find(rest, from.as_bytes()) {
        replaced.extend_from_slice(&rest[..start]);
        replaced.extend_from_slice(to.as_bytes());
        rest = &rest[start + from.len()..];
    }
    replaced.extend_from_slice(rest);
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_prefix_is_rewritten_without_moving_a_binarys_bytes() {
        let relocate = |mode: &str| {
            let record = PathRecord {
                path: String::new(),
                prefix_placeholder: Some("/long".into()),
                file_mode: Some(mode.into()),
                size_in_bytes: None,
            };
            record.relocate(b"a\0/long/x:/long/y\0b", "/p")
        };
        assert_eq!(relocate("binary"), b"a\0/p/x:/p/y\0\0\0\0\0\0\0b");
        assert_eq!(relocate("text"), b"a\0/p/x:/p/y\0b");
    }
}
