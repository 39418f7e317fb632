//! One package's tarball, as the tree that npm makes of it.

use std::collections::{BTreeSet, HashSet};
use std::io::{BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use nodejs_semver::Version;
use sealcask_manifests::{Error, LockedPackage, Result, TreePath};
use sealcask_tree::{Content, Member, MemberKind, Node, Tree, unpack_tar};

use super::package_json::PackageJson;
use crate::Sources;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Unpacked {
    pub(super) tree: Tree,
    pub(super) metadata: PackageJson,
}

pub(super) fn unpack(sources: &Sources, package: &LockedPackage, archive: &Content) -> Result<Unpacked> {
    let unpack = || {
        let reader = BufReader::with_capacity(1 << 16, archive.reader());
        let tar: Box<dyn Read> = match archive.head(2)? == GZIP_MAGIC {
            true => Box::new(BufReader::with_capacity(1 << 16, MultiGzDecoder::new(reader))),
            false => Box::new(reader),
        };
        let mut placer = Placer { folder: &package.path, links: BTreeSet::new(), ignore_files: HashSet::new() };
        let tree = unpack_tar(tar, &sources.spool, |member| placer.place(member))?;
        let metadata = tree.get(&format!("{}/package.json", package.path)).and_then(Node::content);
        let metadata = PackageJson::read(metadata.ok_or_else(|| Error::malformed("it has no package.json"))?)
            .map_err(|error| error.with("file", "package.json"))?;
        check_identity(package, &metadata)?;
        Ok(Unpacked { tree, metadata })
    };
    unpack().map_err(|error: Error| {
        error
            .context(format!("cannot unpack {}", package.purl.label()))
            .help("check the lock; if it is right, avoid this release with `constraints` or `before` in the spec")
    })
}

/// A lock that called a package by another's name would slip it past review and revocation.
fn check_identity(package: &LockedPackage, metadata: &PackageJson) -> Result<()> {
    let (name, version) = (metadata.text("name").unwrap_or_default(), metadata.text("version").unwrap_or("0.0.0"));
    // Registries drop a leading `v` and build metadata.
    let is_same_version = version == package.purl.version
        || Version::parse(version)
            .is_ok_and(|own| Version::parse(&package.purl.version).is_ok_and(|locked| own == locked));
    if name == package.purl.name && is_same_version {
        return Ok(());
    }
    Err(Error::mismatch(format!("its own package.json says that it is {name}@{version}")))
}

struct Placer<'a> {
    folder: &'a TreePath,
    links: BTreeSet<String>,
    ignore_files: HashSet<TreePath>,
}

impl Placer<'_> {
    /// npm drops the top folder whatever its name, makes no link and no empty folder, and renames `.gitignore`.
    fn place(&mut self, member: Member<'_>) -> Result<Option<TreePath>> {
        let mut parents = member.name.match_indices('/').map(|(end, _)| &member.name[..end]);
        if let Some(link) = parents.find(|parent| self.links.contains(*parent)) {
            return Err(Error::malformed(format!(
                "the archive's entry `{}` goes through the link `{link}`",
                member.name
            )));
        }
        if let MemberKind::Link { .. } = member.kind {
            self.links.insert(member.name.to_owned());
        }
        let (MemberKind::File { .. }, Some((_, relative))) = (member.kind, member.spelling.split_once('/')) else {
            return Ok(None);
        };
        let path = self.folder.join(relative.trim_start_matches('/'))?;
        match (path.file_name(), path.parent()) {
            (".npmignore", _) => drop(self.ignore_files.insert(path.clone())),
            (".gitignore", Some(parent)) => {
                return Ok(Some(parent.join(".npmignore")?).filter(|renamed| !self.ignore_files.contains(renamed)));
            }
            _ => {}
        }
        Ok(Some(path))
    }
}
