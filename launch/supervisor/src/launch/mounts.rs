//! Where each granted path goes in the jail. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use sealcask_jail::{PathGrant, SHARED_MEMORY};
use sealcask_manifests::{Entry, EntryKind, Error, Manifest, Result, layout};

use super::environment::SECRETS;
use super::host::{Granted, Host};

/// Where the private temporary folder goes when the host's `/tmp` is granted.
pub(super) const SPARE_TMP: &str = "/run/tmp";
pub(super) const RESERVED: [&str; 5] = ["/cask", "/proc", "/dev", SECRETS, SPARE_TMP];

/// Each can take as much memory as the temporary folder.
const MAX_PORCHES: usize = 4;

/// Whether each real path is writable.
type Layout = BTreeMap<PathBuf, bool>;

/// Each grant appears at its real path, and again where the user's spelling differs.
pub(super) fn arrange(manifest: &Manifest, host: &Host) -> Result<Vec<PathGrant>> {
    check_own_mount_points(manifest)?;
    let mut layout = Layout::new();
    for grant in &host.granted {
        check_links(grant, &host.granted)?;
        if let Some(cause) = collision(manifest, &grant.path.real) {
            return Err(Error::refused(format!("the grant {} is refused", grant.flag()))
                .with("cause", cause)
                .help("grant a narrower path, or copy what the server needs to a folder of its own"));
        }
        if !needs_no_mount(grant, &host.granted) {
            *layout.entry(grant.path.real.clone()).or_default() |= grant.writable;
        }
    }
    let mount = |inside, (real, writable): (&PathBuf, &bool)| {
        let is_socket = |grant: &Granted| grant.kind.is_some_and(|kind| kind.is_socket());
        let connectable = host.granted.iter().any(|grant| is_socket(grant) && grant.path.real == *real);
        PathGrant { host: real.clone(), inside, writable: *writable, connectable }
    };
    let mut mounts: Vec<PathGrant> = layout.iter().map(|entry| mount(entry.0.clone(), entry)).collect();
    let spellings: BTreeMap<_, _> = host.granted.iter().map(|grant| (&grant.path.spelling, &grant.path.real)).collect();
    for (spelling, real) in spellings {
        // Inside another mount, the host's own link is there to be followed.
        if !mounts.iter().any(|mount| spelling.starts_with(&mount.inside)) && collision(manifest, spelling).is_none() {
            let respell =
                |path: &Path| Some(spelling.components().chain(path.strip_prefix(real).ok()?.components()).collect());
            mounts.extend(layout.iter().filter_map(|entry| Some(mount(respell(entry.0)?, entry))));
        }
    }
    Ok(mounts)
}

/// The folders of the files that are granted alone for writing, where the jail has nothing of its own.
pub(super) fn porches(manifest: &Manifest, mounts: &[PathGrant], host: &Host) -> Vec<PathBuf> {
    let is_file = |mount: &&PathGrant| {
        mount.writable
            && host.granted.iter().any(|it| it.path.real == mount.host && it.kind.is_some_and(|kind| kind.is_file()))
    };
    let is_free = |folder: &&Path| {
        let is_taken = *folder == Path::new("/tmp") || mounts.iter().any(|mount| folder.starts_with(&mount.inside));
        !is_taken && collision(manifest, folder).is_none()
    };
    let folders: BTreeSet<&Path> =
        mounts.iter().filter(is_file).filter_map(|it| it.inside.parent()).filter(is_free).collect();
    folders.into_iter().take(MAX_PORCHES).map(Path::to_owned).collect()
}

/// Whether a granted folder shows it with all the access that it is granted, whatever the host puts in its place.
pub(super) fn is_shown_by_folder(grant: &Granted, all: &[Granted]) -> bool {
    let real = &grant.path.real;
    let is_folder_above = |other: &&Granted| {
        other.kind.is_some_and(|kind| kind.is_dir()) && *real != other.path.real && real.starts_with(&other.path.real)
    };
    let innermost =
        all.iter().filter(is_folder_above).max_by_key(|other| (other.path.real.as_os_str().len(), other.writable));
    innermost.is_some_and(|folder| folder.writable || !grant.writable)
        && !grant.kind.is_some_and(|kind| kind.is_socket())
}

/// A mount would keep a file from being saved by a rename. The rules on names keep a read grant read-only.
pub(super) fn needs_no_mount(grant: &Granted, all: &[Granted]) -> bool {
    grant.kind.is_none_or(|kind| kind.is_file()) && is_spelt_inside(grant, all) && is_shown_by_folder(grant, all)
}

fn is_spelt_inside(grant: &Granted, all: &[Granted]) -> bool {
    let (spelling, folders) =
        (&grant.path.spelling, all.iter().filter(|other| other.kind.is_some_and(|kind| kind.is_dir())));
    folders.flat_map(|folder| [&folder.path.spelling, &folder.path.real]).any(|folder| spelling.starts_with(folder))
}

/// A link that the server can rewrite must not decide what it is granted next time.
fn check_links(grant: &Granted, all: &[Granted]) -> Result<()> {
    for writable in all.iter().filter(|other| other.writable).map(|other| &other.path.real) {
        let link = grant.path.links.iter().find(|link| link.starts_with(writable));
        if let Some(link) = link.filter(|_| grant.writable || !grant.path.real.starts_with(writable)) {
            return Err(Error::refused(format!("the grant {} is refused", grant.flag()))
                .with("cause", format!("it passes through the link {}, which the server may change", link.display()))
                .help(format!("if {} is what you mean, grant it by that path", grant.path.real.display())));
        }
    }
    Ok(())
}

/// No grant may hide a signed file, or a part of the jail itself.
pub(super) fn collision(manifest: &Manifest, path: &Path) -> Option<String> {
    let overlaps = |reserved: &&str| path.starts_with(reserved) || Path::new(reserved).starts_with(path);
    let is_shared_memory = path.parent().is_some_and(|parent| parent.starts_with(SHARED_MEMORY));
    if let Some(reserved) = RESERVED.into_iter().find(overlaps).filter(|_| !is_shared_memory) {
        return Some(format!("the jail has its own {reserved}"));
    }
    let is_folder = |kind: &EntryKind| matches!(kind, EntryKind::Folder { .. });
    let mut above = path.ancestors().filter_map(Path::to_str);
    let in_the_way = above.find(|path| manifest.entry(path).is_some_and(|kind| !is_folder(kind)));
    let below = || entries_below(manifest, path.to_str()?).find(|entry| !is_folder(&entry.kind));
    let hidden = in_the_way.or_else(|| below().map(|entry| entry.path.as_str()))?;
    Some(format!("it would take the place of the bundle's own {hidden}"))
}

fn entries_below<'a>(manifest: &'a Manifest, folder: &str) -> impl Iterator<Item = &'a Entry> + use<'a> {
    let prefix = format!("{folder}/");
    let first = manifest.files.partition_point(|entry| entry.path.as_str() < prefix.as_str());
    manifest.files[first..].iter().take_while(move |entry| entry.path.as_str().starts_with(&prefix))
}

fn check_own_mount_points(manifest: &Manifest) -> Result<()> {
    let folders = [layout::HOME, "/tmp", "/proc", "/dev", SHARED_MEMORY, "/run", SECRETS];
    match folders.iter().find(|path| manifest.entry(path).is_some_and(|kind| !matches!(kind, EntryKind::Folder { .. })))
    {
        Some(path) => {
            Err(Error::malformed(format!("bundle `{}` has something other than a folder at {path}", manifest.name))
                .help("build it again with sealcask"))
        }
        None => Ok(()),
    }
}
