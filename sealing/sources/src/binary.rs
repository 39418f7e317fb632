//! `binary:` sources: an executable, an archive that holds one, or a WASI module, from a file or an HTTPS address.

use std::path::{Path, PathBuf};

use sealcask_manifests::{
    Checksum, Error, Integrity, LockedPackage, LockedPlatform, Origin, Platform, Purl, Result, Source, Spec, TreePath,
    layout,
};
use sealcask_tree::{Content, Node, Tree};
use url::Url;

use crate::address;
use crate::any_archive::{self, Unpacked};
use crate::ecosystem::{Ecosystem, Layout, Request, Resolved, app_package, stale};
use crate::fetch::check_hash;
use crate::{Sources, elf, local_file, wasi};

const ECOSYSTEM: &str = "generic";

pub(crate) const BINARY: Ecosystem = Ecosystem {
    users_cut_off: |_, _, _| Ok(None),
    resolve,
    prepare: |_, _| Ok(()),
    lay_out,
    check_project: |_, _, _| Ok(()),
    own_folders: |_, _, _| Ok(Vec::new()),
    variables: &[],
    path: None,
    needs_jail: false,
};

fn resolve(sources: &Sources, request: &Request<'_>) -> Result<Resolved> {
    let (place, expected) = Location::for_platform(request.spec, request.folder, request.platform)?;
    let file = place.file_name();
    let content = match &place {
        Location::File(path) => local_file::read(path, &sources.spool)?,
        Location::Address(url) => {
            let remote = sources.downloads.remote(url)?;
            sources.downloads.check_size(sources.downloads.size_of(None, &remote).unwrap_or(0))?;
            sources.downloads.fetch_unpinned(&file, &remote)?
        }
    };
    if let Some(Checksum(expected)) = expected.filter(|expected| expected.0 != content.sha256()) {
        return Err(Error::mismatch(format!("{file} does not match the spec's `sha256`"))
            .with("expected", expected)
            .with("found", content.sha256())
            .help("check both against the publisher's checksums"));
    }
    // Every platform's file is the same server, so all take their version from `source`.
    let version = Location::parse(&request.spec.source, request.folder)?.version();
    let purl = Purl::new(ECOSYSTEM, request.spec.name.as_str(), version.as_deref().unwrap_or("0"));
    // A release at an address never changes, so its first hash stands unless the spec gives another.
    let mut pins = request.previous.iter().flat_map(|previous| &previous.packages);
    let pinned = pins.find(|pin| pin.purl == purl && pin.file.as_ref() == Some(&file)).and_then(|pin| pin.hash);
    if let (Location::Address(_), None, Some(pinned)) = (&place, expected, pinned) {
        check_hash(&file, &content, pinned)?;
    }
    let engine = wasi::is_module(&file, &content)?.then(|| wasi::resolve_engine(sources, request)).transpose()?;
    let package = LockedPackage {
        file: Some(file),
        hash: Some(Integrity::Sha256(content.sha256())),
        size: Some(content.size()),
        native_code: engine.is_none(),
        ..app_package(purl, layout::APP.parse()?, Origin::File)
    };
    Ok(Resolved {
        server: package.purl.clone(),
        resolver: "none".to_owned(),
        locked: LockedPlatform {
            entry_point: Vec::new(),
            packages: engine.into_iter().chain([package]).collect(),
            toolchain: Vec::new(),
        },
    })
}

fn lay_out(sources: &Sources, layout: &Layout<'_>, locked: &mut LockedPlatform) -> Result<Tree> {
    let (engine, package) = match locked.packages.as_slice() {
        [package] => (None, package),
        [engine, package] => (Some(engine), package),
        _ => return Err(stale("a `binary:` source has one package, and a WASI module its engine too")),
    };
    let (place, expected) = Location::for_platform(layout.spec, layout.folder, layout.platform)?;
    if expected.is_some_and(|Checksum(expected)| package.hash != Some(Integrity::Sha256(expected))) {
        return Err(stale("its hash is not the spec's `sha256`"));
    }
    let content = match &place {
        Location::File(path) => local_file::read_pinned(path, package, &sources.spool)?,
        Location::Address(url) => sources.downloads.fetch(package, || sources.downloads.remote(url))?,
    };
    let (app, file): (TreePath, _) = (layout::APP.parse()?, place.file_name());
    if let Some(engine) = engine {
        let (mut tree, module) =
            (wasi::lay_out_engine(sources, engine)?, app.join(&format!("{}.wasm", layout.spec.name))?);
        locked.entry_point = wasi::entry_point(&module);
        return tree.insert(module, Node::File { executable: false, content }).map(|()| tree);
    }
    let unpacked = any_archive::unpack(&content, &app, &sources.spool);
    let (mut tree, program, content) = match unpacked.map_err(|error| error.context(format!("cannot unpack {file}")))? {
        Unpacked::File(content) => (Tree::default(), app.join(layout.spec.name.as_str())?, content),
        Unpacked::Archive(tree) => {
            let (program, content) = find_program(&tree, layout)?;
            (tree, program, content)
        }
    };
    check_runs_on(layout.platform, &file, &content)?;
    tree.insert(program.clone(), Node::File { executable: true, content })?;
    locked.entry_point = vec![program.to_string()];
    Ok(tree)
}

enum Location {
    File(PathBuf),
    /// It may hold a login, which goes no further than the request.
    Address(Url),
}

impl Location {
    fn for_platform(spec: &Spec, folder: &Path, platform: Platform) -> Result<(Self, Option<Checksum>)> {
        let (source, expected) =
            spec.binaries.get(&platform).map_or((&spec.source, spec.sha256), |binary| (&binary.source, binary.sha256));
        Ok((Self::parse(source, folder)?, expected))
    }

    fn parse(source: &Source, folder: &Path) -> Result<Self> {
        let Source::Binary(text) = source else {
            return Err(Error::malformed("a `source` under [binaries] must start with `binary:`"));
        };
        if !text.contains("://") {
            return Ok(Self::File(folder.join(text)));
        }
        let url = text.parse().ok().filter(|url: &Url| url.scheme() == "https");
        url.map(Self::Address).ok_or_else(|| {
            Error::malformed("the address of a `binary:` source must be an HTTPS one")
                .help("write `binary:https://…`, or download the file and name it")
        })
    }

    fn file_name(&self) -> String {
        let name = match self {
            Self::File(path) => path.file_name().map(|name| name.to_string_lossy().into_owned()),
            Self::Address(url) => address::file_name(url),
        };
        name.unwrap_or_else(|| "download".to_owned())
    }

    /// From the file's name or, as release pages have it, the folder's in an address.
    fn version(&self) -> Option<String> {
        let in_folder = || match self {
            Self::Address(url) => version_in(url.path_segments()?.nth_back(1)?),
            Self::File(_) => None,
        };
        version_in(&self.file_name()).or_else(in_folder)
    }
}

/// The first run of dotted numbers, as in `tool_v1.2.3_linux`.
fn version_in(name: &str) -> Option<String> {
    let runs = name.split(|character: char| !character.is_ascii_digit() && character != '.');
    runs.map(|run| run.trim_matches('.')).find(|run| run.contains('.')).map(str::to_owned)
}

/// The file that `bin` names, or else the only program for the platform, or the one named like the bundle.
fn find_program(tree: &Tree, layout: &Layout<'_>) -> Result<(TreePath, Content)> {
    let in_archive = |path: &TreePath| path.below(layout::APP).unwrap_or_default().to_owned();
    let mut programs = Vec::new();
    for (path, content) in tree.files() {
        let is_library = path.file_name().ends_with(".so") || path.file_name().contains(".so.");
        if !is_library && elf::is_native(content, layout.platform)? {
            programs.push((path, content));
        }
    }
    let wanted = layout.spec.bin.as_deref().unwrap_or(layout.spec.name.as_str()).trim_start_matches("./");
    let named = programs.iter().filter(|(path, _)| path.as_str().ends_with(&format!("/{wanted}")));
    let only = programs.first().filter(|_| programs.len() == 1 && layout.spec.bin.is_none());
    if let Some((path, content)) = only.or(named.min_by_key(|(path, _)| path.as_str().len())) {
        return Ok(((*path).clone(), (*content).clone()));
    }
    let names: Vec<String> = programs.iter().map(|(path, _)| in_archive(path)).collect();
    let Some(first) = names.first() else {
        return Err(Error::malformed(format!("the archive holds no program for {}", layout.platform))
            .help(other_build(layout.platform)));
    };
    let problem = match layout.spec.bin {
        Some(_) => format!("the archive holds no program `{wanted}`"),
        None => "the archive holds several programs".to_owned(),
    };
    Err(Error::other(problem)
        .with("programs", names.join(", "))
        .help(format!("choose one in the spec, as in `bin = \"{first}\"`")))
}

fn check_runs_on(platform: Platform, file: &str, content: &Content) -> Result<()> {
    if elf::is_native(content, platform)? {
        return Ok(());
    }
    let cause = match content.head(4)?.as_slice() {
        b"\x7fELF" => "it is built for another processor or system, or needs musl's loader",
        b"\0asm" => "it is a compressed WASI module; unpack it first",
        [b'#', b'!', ..] => "it is a script",
        _ => "it is neither a Linux executable nor a tar or zip archive",
    };
    Err(Error::malformed(format!("{file} is not a program for {platform}"))
        .with("cause", cause)
        .help(other_build(platform)))
}

fn other_build(platform: Platform) -> String {
    format!("use its static or glibc build for {platform}; name one for each platform under [binaries.\"{platform}\"]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_comes_from_the_name_or_its_folder() {
        let version = |text: &str| Location::parse(&Source::Binary(text.into()), Path::new("/v9.9")).unwrap().version();
        assert_eq!(version("tool_v1.20.3_x86_64.tar.gz").as_deref(), Some("1.20.3"));
        assert_eq!(version("https://a.test/download/v0.4/tool_x86_64.tar.gz?t=1.2").as_deref(), Some("0.4"));
        assert_eq!(version("tool"), None);
    }
}
