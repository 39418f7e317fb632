//! `binary:` sources: an executable, an archive that holds one, or a WASI module, from a file or an HTTPS address.

use sealcask_manifests::{Error, LockedPackage, LockedPlatform, Platform, Purl, Result, TreePath, layout};
use sealcask_tree::{Content, Node, Tree};

use crate::any_archive::{self, Unpacked};
use crate::ecosystem::{Ecosystem, Layout, Request, Resolved, stale};
use crate::one_file::{self, ECOSYSTEM, Location};
use crate::{Sources, elf, wasi};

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
    let (file, content) = one_file::read(sources, request.spec, request.folder, request.platform)?;
    // Every platform's file is the same server, so all take their version from `source`.
    let version = Location::parse(&request.spec.source, request.folder)?.version();
    let purl = Purl::new(ECOSYSTEM, request.spec.name.as_str(), version.as_deref().unwrap_or("0"));
    let engine = wasi::is_module(&file, &content)?.then(|| wasi::resolve_engine(sources, request)).transpose()?;
    let package = LockedPackage { native_code: engine.is_none(), ..one_file::pin(request, purl, file, &content)? };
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
    let (file, content) = one_file::read_pinned(sources, layout, package)?;
    let app: TreePath = layout::APP.parse()?;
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

/// The file that `bin` names, or else the only program for the platform, or the one named like the bundle.
pub(crate) fn find_program(tree: &Tree, layout: &Layout<'_>) -> Result<(TreePath, Content)> {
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
