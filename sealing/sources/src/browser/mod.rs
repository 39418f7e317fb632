//! `browser = "chromium"`: Debian's headless Chromium, cut down to what it loads, in the runtime layer.
//!
//! The lock lists each file that is taken. Debian soon drops a version, and then a built bundle can give them.

mod drivers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use sealcask_manifests::{Error, ErrorKind, LockedPackage, Platform, Result, Sha256, TreePath};
use sealcask_tree::{Content, Node, Tree};

pub(crate) use self::drivers::{VARIABLES, suit_node};
use crate::ecosystem::{Request, stale};
use crate::programs::LIBRARY_FOLDER;
use crate::{Sources, debian, elf, parallel};

const PREFIX: &str = "/cask/runtime/browser";
const PROGRAM: &str = "/cask/runtime/browser/chromium-headless-shell";
pub(crate) const FONTS: &str = "/cask/runtime/browser/fonts";
const PACKAGES: [&str; 3] = ["chromium-headless-shell", "chromium-common", "fonts-liberation"];
/// For the full browser, or for debugging.
#[rustfmt::skip]
const LEFT_OUT: [&str; 7] =
    ["chrome_", "libVk", "libvulkan.so.1.TOC", "locales/", "resources.pak", "snapshot_blob.bin", "chrome-sandbox"];
/// NSS opens these by name, at the first HTTPS page.
const OPENED_LATER: [&str; 3] = ["libsoftokn3.so", "libfreeblpriv3.so", "libnssckbi.so"];

/// A package's files, by their names below [`PREFIX`].
type Files = BTreeMap<String, Content>;

pub(crate) fn resolve(sources: &Sources, request: &Request<'_>) -> Result<Vec<LockedPackage>> {
    let previous = request.previous.iter().flat_map(|previous| &previous.packages);
    match Vec::from_iter(previous.filter(|package| debian::is_package(package)).cloned()) {
        _ if request.spec.browser.is_none() => Ok(Vec::new()),
        pinned if pinned.is_empty() => debian::solve(sources, &PACKAGES, request.platform, &PREFIX.parse()?),
        pinned => Ok(pinned),
    }
}

/// The files of each package. `folder` is the spec's.
pub(crate) fn unpack(sources: &Sources, folder: &Path, packages: &[LockedPackage]) -> Result<Vec<Files>> {
    let unpacked = parallel::each(packages, |package| match debian::fetch(sources, package) {
        Err(error) if error.kind() == ErrorKind::Other && package.built.is_some() => Ok(Err(error)),
        deb => files_in(sources, package, &deb?).map(Ok),
    })?;
    let gone = packages.iter().zip(&unpacked).filter(|(_, files)| files.is_err());
    let wanted: BTreeSet<Sha256> = gone.flat_map(|(package, _)| recorded(package).map(|(_, hash)| *hash)).collect();
    let spares = if wanted.is_empty() { Vec::new() } else { (sources.spare_files)(folder, &wanted) };
    if !spares.is_empty() {
        sources.progress.warning(
            "the mirror lacks some of the browser's packages, so their files come from a built bundle, and only the \
             lock's hashes vouch for them",
        );
    }
    let spares = spares.iter().map(|bytes| sources.spool.add_bytes(bytes).map(|content| (content.sha256(), content)));
    let spares: BTreeMap<Sha256, Content> = spares.collect::<Result<_>>()?;
    let (mut all, mut missing) = (Vec::new(), Vec::new());
    for (package, files) in packages.iter().zip(unpacked) {
        let from_spares =
            || recorded(package).map(|(name, hash)| Some((name.clone(), spares.get(hash)?.clone()))).collect();
        match files.or_else(|cause| Option::ok_or(from_spares(), cause)) {
            Ok(files) => all.push(files),
            Err(cause) => missing.push((package, cause)),
        }
    }
    missing.first().map_or(Ok(all), |(_, cause)| Err(lacking(missing.iter().map(|(package, _)| *package), cause)))
}

fn recorded(package: &LockedPackage) -> impl Iterator<Item = (&String, &Sha256)> {
    package.built.iter().flatten()
}

fn lacking<'a>(packages: impl Iterator<Item = &'a LockedPackage>, cause: &Error) -> Error {
    let error =
        Error::other("the browser's packages cannot be fetched, and are in neither the cache nor a built bundle");
    let described = |package: &LockedPackage| {
        let hash = package.hash.map(|hash| hash.to_string()).unwrap_or_default();
        format!("{} ({}, {hash})", package.purl.label(), package.file.as_deref().unwrap_or_default())
    };
    packages
        .fold(error.with("cause", cause.message()), |error, package| error.with("missing", described(package)))
        .help("Debian keeps few versions; install a bundle that has this one, or put its .cask beside the spec")
        .help("or set SEALCASK_DEBIAN_MIRROR to a snapshot of the lock's day, or move on with `sealcask lock --update`")
}

/// A link becomes a copy, so that a list of hashes says all there is to say.
fn files_in(sources: &Sources, package: &LockedPackage, deb: &Content) -> Result<Files> {
    let tree = debian::unpack(sources, package, deb, |name| format!("/{}", place(name)?).parse().ok())?;
    let content = |path: &TreePath| tree.resolve(path.as_str())?.1.content().cloned();
    Ok(tree.iter().filter_map(|(path, _)| Some((path.relative().to_owned(), content(path)?))).collect())
}

fn place(name: &str) -> Option<String> {
    let file = name.rsplit('/').next()?;
    if let Some(own) = name.strip_prefix("usr/lib/chromium/") {
        return (!LEFT_OUT.iter().any(|start| own.starts_with(start))).then(|| own.to_owned());
    }
    match name.strip_prefix("usr/share/doc/").and_then(|rest| rest.strip_suffix("/copyright")) {
        Some(package) => Some(format!("licenses/{package}")),
        None if name.contains("-linux-gnu/") && file.contains(".so") => Some(format!("lib/{file}")),
        None => file.ends_with(".ttf").then(|| format!("fonts/{file}")),
    }
}

/// Adds the browser to `tree`, which holds all else, and records its files. Packages that give none are dropped.
pub(crate) fn add_to(
    tree: &mut Tree,
    platform: Platform,
    packages: &mut Vec<LockedPackage>,
    files: Vec<Files>,
) -> Result<()> {
    let loaded = loaded_libraries(platform, &files)?;
    let mut links = Vec::new();
    for (package, mut files) in std::mem::take(packages).into_iter().zip(files) {
        files.retain(|name, _| name.strip_prefix("lib/").is_none_or(|library| loaded.contains(library)));
        if files.keys().all(|name| name.starts_with("licenses/")) {
            continue;
        }
        let built = files.iter().map(|(name, content)| (name.clone(), content.sha256())).collect();
        packages.push(LockedPackage { built: Some(built), ..package });
        for (name, content) in files {
            let path = format!("{PREFIX}/{name}");
            tree.insert(path.parse()?, Node::File { executable: path == PROGRAM, content })?;
            links.extend(name.strip_prefix("lib/").map(|library| (format!("{LIBRARY_FOLDER}/{library}"), path)));
        }
    }
    if tree.get(PROGRAM).is_none() {
        return Err(stale("it has no browser"));
    }
    tree.add_links(links)?;
    drivers::add_links(tree)
}

/// The names of the libraries that the browser and its own modules load.
fn loaded_libraries(platform: Platform, files: &[Files]) -> Result<BTreeSet<String>> {
    let (mut whole, mut roots) = (Tree::default(), Vec::new());
    for (name, content) in files.iter().flatten() {
        let path: TreePath = format!("/{name}").parse()?;
        roots.extend((!name.contains('/') || OPENED_LATER.contains(&path.file_name())).then(|| path.clone()));
        whole.insert(path, Node::File { executable: false, content: content.clone() })?;
    }
    let loaded = elf::needed_closure(&whole, platform, roots)?;
    Ok(loaded.iter().filter_map(|path| path.below("/lib")).map(str::to_owned).collect())
}
