//! `git:` and `archive:` sources, and a lone script. Each becomes a project in a scratch folder.

mod git;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sealcask_jail::Scratch;
use sealcask_manifests::layout::APP;
use sealcask_manifests::{
    Build, Error, Integrity, IoContext, LockedPackage, LockedPlatform, Origin, Purl, RemoteProject, Result, Source,
    Spec, TreePath,
};
use sealcask_places::path_as_text;
use sealcask_tree::{Content, Node, Tree, unpack_tar};
use url::{Host, Url};

use crate::any_archive::{self, Unpacked};
use crate::ecosystem::{app_package, stale};
use crate::{Sources, local_file};

/// Where the files are in a tree, and in the tar whose hash the lock pins.
const TOP: &str = "/source";

pub(crate) struct Checkout {
    /// The spec as if the project were the user's own.
    pub(crate) spec: Spec,
    pub(crate) pin: Option<LockedPackage>,
    _folder: Option<Arc<Scratch>>,
}

/// Whether the project can be read only once it has been checked out.
pub(crate) fn is_needed(spec: &Spec, folder: &Path) -> bool {
    matches!(spec.source, Source::Git(_) | Source::Archive(_)) || lone_script(spec, folder).is_some()
}

pub(crate) fn lone_script(spec: &Spec, folder: &Path) -> Option<PathBuf> {
    let Source::Path(path) = &spec.source else { return None };
    Some(folder.join(path)).filter(|path| path.is_file())
}

pub(crate) fn pinned_in(locked: &LockedPlatform) -> Option<&LockedPackage> {
    locked.packages.iter().find(|package| package.origin == Origin::Checkout)
}

/// `folder` and those above it, of which a checkout has none that are not its own.
pub(crate) fn ancestors(folder: &Path) -> impl Iterator<Item = &Path> {
    folder.ancestors().take_while(|above| Scratch::holds(above) == Scratch::holds(folder))
}

impl Checkout {
    /// The project that `pinned` pins, and no other.
    pub(crate) fn as_locked(
        sources: &Sources,
        spec: &Spec,
        folder: &Path,
        pinned: Option<&LockedPackage>,
    ) -> Result<Self> {
        match spec.source.remote_project()? {
            Some(remote) if !pinned.is_some_and(|pin| is_of(pin, &remote)) => {
                Err(stale("it does not pin the spec's source"))
            }
            _ => Self::of(sources, spec, folder, pinned),
        }
    }

    /// Keeps to `pinned`, unless the spec names something else now.
    pub(crate) fn of(sources: &Sources, spec: &Spec, folder: &Path, pinned: Option<&LockedPackage>) -> Result<Self> {
        if let Some(script) = lone_script(spec, folder) {
            return Self::of_script(sources, spec, &script);
        }
        let Some(remote) = spec.source.remote_project()? else {
            return Ok(Self { spec: spec.clone(), pin: None, _folder: None });
        };
        let is_git = matches!(spec.source, Source::Git(_));
        let (pin, tar) = match pinned.filter(|pin| is_of(pin, &remote)) {
            Some(pin) => {
                (pin.clone(), sources.downloads.cached_or(pin, |_| fetch_again(sources, &remote, is_git, pin))?)
            }
            None => fetch(sources, &remote, is_git, remote.reference.as_deref())?,
        };
        let scratch = sources.checkouts.get(pin.hash, || {
            let (scratch, tree) = (Scratch::new()?, unpack_tar(tar.reader(), &sources.spool, |it| place(it.name))?);
            check_links(&tree)?;
            tree.write_to(scratch.path()).map(|()| Arc::new(scratch))
        })?;
        let project = scratch.path().join(&TOP[1..]).join(&remote.subdirectory);
        if !project.is_dir() {
            return Err(Error::other(format!("the source has no folder `{}`", remote.subdirectory))
                .help("check `subdirectory`"));
        }
        let mut spec = spec.clone();
        spec.source = Source::Path(path_as_text(&project)?);
        // npm installs a tarball as it is.
        if !is_git && spec.build.is_none() && !crate::python::is_project(&spec, &project) {
            (spec.build, spec.all_files) = (Some(Build::Wanted(false)), true);
        }
        Ok(Self { spec, pin: Some(pin), _folder: Some(scratch) })
    }

    fn of_script(sources: &Sources, spec: &Spec, script: &Path) -> Result<Self> {
        let (scratch, mut spec) = (Scratch::new()?, spec.clone());
        let name = path_as_text(Path::new(script.file_name().unwrap_or_default()))?;
        for name in [name.clone(), format!("{name}.lock")].iter().filter(|name| script.with_file_name(name).is_file()) {
            let content = local_file::read(&script.with_file_name(name), &sources.spool)?;
            std::fs::write(scratch.path().join(name), content.bytes()?).cannot("write in", scratch.path())?;
        }
        if name.ends_with(".py") {
            spec.runtime.get_or_insert_with(|| "python".to_owned());
        }
        spec.bin.get_or_insert(name);
        (spec.source, spec.all_files) = (Source::Path(path_as_text(scratch.path())?), true);
        Ok(Self { spec, pin: None, _folder: Some(Arc::new(scratch)) })
    }
}

fn is_of(pin: &LockedPackage, remote: &RemoteProject) -> bool {
    let commit = remote.reference.as_deref().filter(|reference| git::is_commit(reference));
    pin.purl.name == name_of(remote)
        && pin.file == remote.reference
        && commit.is_none_or(|commit| pin.purl.version.eq_ignore_ascii_case(commit))
}

/// A lock holds no address, yet a pin must not outlive a change of it.
fn name_of(remote: &RemoteProject) -> String {
    format!(
        "{}-source-{:.8}",
        remote.name(),
        sealcask_manifests::Sha256::of(remote.address.to_string().as_bytes()).hex()
    )
}

fn place(name: &str) -> Result<Option<TreePath>> {
    format!("/{name}").parse().map(Some)
}

/// Its settings are read from the disk, where such a link would lead to a file of the user's.
fn check_links(tree: &Tree) -> Result<()> {
    let leads_out = |(path, node): &(&TreePath, &Node)| {
        let Node::Link { target } = node else { return false };
        let (climbs, rest) = (target.split('/').take_while(|name| matches!(*name, ".." | ".")), target.split('/'));
        let depth = climbs.filter(|name| *name == "..").count();
        target.starts_with('/')
            || depth + 2 > path.as_str().matches('/').count()
            || rest.filter(|it| *it == "..").count() > depth
    };
    tree.iter().find(leads_out).map_or(Ok(()), |(path, _)| {
        Err(Error::refused(format!(
            "`{}` in the source is a link that leads out of it",
            path.below(TOP).unwrap_or_default()
        ))
        .help("check the project out, remove the link, and use `path:FOLDER`"))
    })
}

fn fetch_again(sources: &Sources, remote: &RemoteProject, is_git: bool, pin: &LockedPackage) -> Result<Content> {
    if is_git && !git::is_commit(&pin.purl.version) {
        return Err(stale("it pins no commit"));
    }
    let (_, tar) = fetch(sources, remote, is_git, Some(&pin.purl.version))?;
    let check = |hash| crate::fetch::check_hash(&format!("the tree of {}", remote.name()), &tar, hash);
    pin.hash.map_or(Ok(()), check).map(|()| tar)
}

fn fetch(
    sources: &Sources,
    remote: &RemoteProject,
    is_git: bool,
    reference: Option<&str>,
) -> Result<(LockedPackage, Content)> {
    sources.downloads.check_online(remote.name())?;
    let (version, tree) = match is_git {
        true => git::fetch(sources, &remote.address, reference)?,
        false => ("0".to_owned(), unpack(sources, remote)?),
    };
    let tar = sources.downloads.keep(|file| write_tar(&tree, file))?;
    let pin = LockedPackage {
        file: remote.reference.clone(),
        hash: Some(Integrity::Sha256(tar.sha256())),
        size: Some(tar.size()),
        ..app_package(
            Purl::new("generic", &name_of(remote), &version),
            format!("{APP}/.source").parse()?,
            Origin::Checkout,
        )
    };
    Ok((pin, tar))
}

/// What is first fetched becomes the pin, so nobody on the way may choose it.
fn secure_address(address: &str) -> Result<Url> {
    let is_secure = |url: &Url| match url.host() {
        _ if url.scheme() == "https" => true,
        Some(Host::Domain(name)) => {
            name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback())
        }
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    address.parse().ok().filter(is_secure).ok_or_else(|| {
        Error::malformed("the source's address must be an HTTPS one, unless it is this machine's")
            .help("write `https://…`")
    })
}

/// A lone top folder is dropped, whatever its name.
fn unpack(sources: &Sources, remote: &RemoteProject) -> Result<Tree> {
    let download = sources.downloads.remote(&secure_address(&remote.address)?)?;
    let (download, top) = (sources.downloads.fetch_unpinned(remote.name(), &download)?, TOP.parse()?);
    let Unpacked::Archive(members) = any_archive::unpack(&download, &top, &sources.spool)? else {
        return Err(
            Error::malformed("the source is neither a tar nor a zip").help("for an executable, write `binary:`")
        );
    };
    let folder =
        match Vec::from_iter(members.below(TOP).filter(|(path, _)| path.parent().as_ref() == Some(&top))).as_slice() {
            [(only, node)] if node.is_folder() => only.as_str(),
            _ => TOP,
        };
    let mut tree = Tree::default();
    for (path, node) in members.below(folder) {
        tree.insert(top.join(path.below(folder).unwrap_or_default())?, node.clone())?;
    }
    Ok(tree)
}

/// Its bytes depend on the files' names, contents and executable bits alone.
fn write_tar(tree: &Tree, file: &mut dyn io::Write) -> io::Result<()> {
    let mut tar = tar::Builder::new(io::BufWriter::new(file));
    for (path, node) in tree.iter() {
        let mut header = tar::Header::new_gnu();
        header.set_mode(node.kind().mode());
        header.set_size(node.kind().size());
        match node {
            Node::Folder { .. } => {}
            Node::File { content, .. } => tar.append_data(&mut header, path.relative(), content.reader())?,
            Node::Link { target } => {
                header.set_entry_type(tar::EntryType::Symlink);
                tar.append_link(&mut header, path.relative(), target)?;
            }
        }
    }
    io::Write::flush(&mut tar.into_inner()?)
}
