//! `mcpb:` sources: a zip that holds a server with its dependencies. The spec says how it is started.

use std::path::Path;

use sealcask_manifests::{
    Error, Layer, LockedPackage, LockedPlatform, Origin, Platform, Purl, Result, Spec, TreePath, json, layout, text,
};
use sealcask_tree::{Content, Node, Tree, unpack_zip};
use serde_json::Value;

use crate::binary::{self, BINARY};
use crate::ecosystem::{Ecosystem, Layout, Request, Resolved, app_package, stale};
use crate::{Sources, elf, npm, one_file, python};

const MAX_MANIFEST_BYTES: u64 = 4 << 20;

pub(crate) const MCPB: Ecosystem = Ecosystem { resolve, lay_out, ..BINARY };
pub(crate) const PYTHON_MCPB: Ecosystem = Ecosystem { variables: python::PYTHON.variables, needs_jail: true, ..MCPB };

pub(crate) fn is_python(spec: &Spec) -> bool {
    spec.runtime.as_ref().is_some_and(|runtime| runtime.starts_with("python"))
}

impl Sources {
    /// The `manifest.json` of the spec's `mcpb:` source.
    pub fn mcpb_manifest(&self, spec: &Spec, folder: &Path) -> Result<Value> {
        let (file, content) = one_file::read(self, spec, folder, Platform::HOST)?;
        unpack(self, &file, &content).map(|(_, manifest)| manifest)
    }
}

fn unpack(sources: &Sources, file: &str, content: &Content) -> Result<(Tree, Value)> {
    let unpack = || {
        let app: TreePath = layout::APP.parse()?;
        let tree = unpack_zip(content, &sources.spool, |member| app.join(member.name).map(Some))?;
        let manifest = tree.get(&format!("{app}/manifest.json")).and_then(Node::content);
        let manifest = manifest.filter(|it| it.size() <= MAX_MANIFEST_BYTES);
        let manifest =
            manifest.ok_or_else(|| Error::malformed("it has no manifest.json of at most 4MiB at its top"))?;
        let manifest = json::parse(text::decode(&manifest.bytes()?)?.text.as_bytes(), "its manifest.json")?;
        Ok((tree, manifest))
    };
    unpack().map_err(|error: Error| {
        error.context(format!("{file} is not an MCP Bundle")).help("get a fresh copy from its publisher")
    })
}

fn resolve(sources: &Sources, request: &Request<'_>) -> Result<Resolved> {
    let (file, content) = one_file::read(sources, request.spec, request.folder, request.platform)?;
    let (app, manifest) = unpack(sources, &file, &content)?;
    let version = manifest["version"].as_str().filter(|version| !version.is_empty()).unwrap_or("0");
    let purl = Purl::new(one_file::ECOSYSTEM, request.spec.name.as_str(), version);
    let server = LockedPackage {
        license: manifest["license"].as_str().map(str::to_owned),
        native_code: elf::any_is_native(app.files().map(|(_, content)| content), request.platform)?,
        ..one_file::pin(request, purl.clone(), file, &content)?
    };
    let wanted = &manifest["compatibility"]["runtimes"];
    let mut packages = match &request.spec.runtime {
        _ if is_python(request.spec) => python::resolve_runtime(sources, request, wanted["python"].as_str(), &app)?,
        Some(_) => npm::resolve_runtime(sources, request, wanted["node"].as_str())?,
        None => Vec::new(),
    };
    packages.extend(vendored(&app).chain([server]));
    let locked = LockedPlatform { entry_point: Vec::new(), packages, toolchain: Vec::new() };
    Ok(Resolved { server: purl, resolver: "none".to_owned(), locked })
}

/// They are listed so that advisories and revocations reach them.
fn vendored(app: &Tree) -> impl Iterator<Item = LockedPackage> {
    app.files().filter_map(|(path, content)| {
        let folder = path.parent()?;
        let in_modules = folder.as_str().rsplit_once("/node_modules/").map(|(_, name)| name);
        let is_package = in_modules.is_some_and(|name| name.matches('/').count() == usize::from(name.starts_with('@')));
        let ((purl, license), folder) = match path.file_name() {
            "package.json" if is_package => (npm::identify(content)?, folder),
            "METADATA" if folder.as_str().ends_with(".dist-info") => (python::identify(content)?, folder.parent()?),
            _ => return None,
        };
        Some(LockedPackage { license, ..app_package(purl, folder, Origin::Bundled) })
    })
}

fn lay_out(sources: &Sources, layout: &Layout<'_>, locked: &mut LockedPlatform) -> Result<Tree> {
    let server = locked.packages.iter().find(|package| package.origin == Origin::File).cloned();
    let server = server.ok_or_else(|| stale("it does not pin the bundle's file"))?;
    let (file, content) = one_file::read_pinned(sources, layout, &server)?;
    let (mut app, _) = unpack(sources, &file, &content)?;
    let mut runtime = Vec::from_iter(locked.packages.drain(..).filter(|package| package.layer != Layer::App));
    let (tree, program) = match &layout.spec.runtime {
        _ if is_python(layout.spec) => python::lay_out_runtime(sources, layout, &mut runtime, &app)?,
        Some(_) => npm::lay_out_runtime(sources, layout, &mut runtime)?,
        None => {
            let (program, content) = binary::find_program(&app, layout)?;
            app.insert(program.clone(), Node::File { executable: true, content })?;
            (Tree::default(), program.to_string())
        }
    };
    locked.packages = runtime.into_iter().chain(vendored(&app)).chain([server]).collect();
    locked.entry_point = vec![program];
    Tree::merged([app, tree])
}
