//! Finding libraries in a tree the way glibc's loader does, as ld.so(8) describes it.

use std::collections::{BTreeSet, HashSet, VecDeque};

use sealcask_manifests::{Platform, Result, TreePath};
use sealcask_tree::{Node, Tree};

use super::object::Object;

const DEFAULT_FOLDERS: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];

/// The outcome of loading one file.
#[derive(Default)]
pub(super) struct Loaded {
    /// Every file and link that was passed through.
    pub(super) reached: BTreeSet<TreePath>,
    /// Each library that was not found, and the file that asked for it.
    pub(super) missing: Vec<(String, TreePath)>,
}

/// `roots`, and every library, loader and link that loading them passes through.
pub(crate) fn needed_closure(
    tree: &Tree,
    platform: Platform,
    roots: impl IntoIterator<Item = TreePath>,
) -> Result<BTreeSet<TreePath>> {
    let mut closure = BTreeSet::new();
    for root in roots {
        closure.append(&mut load(tree, platform, &root)?.reached);
        closure.insert(root);
    }
    Ok(closure)
}

pub(super) fn load(tree: &Tree, platform: Platform, root: &TreePath) -> Result<Loaded> {
    let mut loaded = Loaded::default();
    let mut seen_names = HashSet::new();
    let start = tree.resolve(root.as_str()).map(|(path, _)| path.clone());
    loaded.reached.extend(chain_of_links(tree, root.as_str()));
    let mut pending: VecDeque<(TreePath, Vec<String>)> = start.map(|path| (path, Vec::new())).into_iter().collect();

    while let Some((path, inherited)) = pending.pop_front() {
        let Some(object) = object_at(tree, platform, path.as_str())? else { continue };
        let own_rpath = if object.runpath.is_empty() { expand(&object.rpath, &path) } else { Vec::new() };
        let rpath = [own_rpath, inherited].concat();
        let folders = if object.runpath.is_empty() { rpath.clone() } else { expand(&object.runpath, &path) };
        for name in object.interpreter.iter().chain(&object.needed).filter(|name| seen_names.insert((*name).clone())) {
            match find(tree, platform, &with_origin(name, &path), &folders)? {
                Some(found) => {
                    let chain = chain_of_links(tree, &found);
                    pending.extend(chain.first().map(|library| (library.clone(), rpath.clone())));
                    loaded.reached.extend(chain);
                }
                None => loaded.missing.push((name.clone(), path.clone())),
            }
        }
    }
    Ok(loaded)
}

fn object_at(tree: &Tree, platform: Platform, path: &str) -> Result<Option<Object>> {
    let content = tree.resolve(path).and_then(|(_, node)| node.content());
    Ok(content.map(|content| Object::read(content, platform)).transpose()?.flatten())
}

fn find(tree: &Tree, platform: Platform, name: &str, folders: &[String]) -> Result<Option<String>> {
    let candidates: Vec<String> = if name.contains('/') {
        vec![name.to_owned()]
    } else {
        folders.iter().map(String::as_str).chain(DEFAULT_FOLDERS).map(|folder| format!("{folder}/{name}")).collect()
    };
    for candidate in candidates {
        if candidate.starts_with('/') && object_at(tree, platform, &candidate)?.is_some() {
            return Ok(Some(candidate));
        }
    }
    Ok(None)
}

fn expand(folders: &[String], file: &TreePath) -> Vec<String> {
    folders.iter().map(|folder| with_origin(folder, file)).collect()
}

fn with_origin(text: &str, file: &TreePath) -> String {
    let origin = file.parent().map(|folder| folder.to_string()).unwrap_or_default();
    text.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)
}

/// The node at `path`, then what each link leads to, ending with a file.
fn chain_of_links(tree: &Tree, path: &str) -> Vec<TreePath> {
    let step = |path: &str| {
        let (folder, name) = path.rsplit_once('/')?;
        let folder = if folder.is_empty() { "" } else { tree.resolve(folder)?.0.as_str() };
        format!("{folder}/{name}").parse::<TreePath>().ok()
    };
    // A path that resolves has no loop in it.
    let first = tree.resolve(path).and_then(|_| step(path));
    std::iter::successors(first, |link| match tree.get(link.as_str())? {
        Node::Link { target } if target.starts_with('/') => step(target),
        Node::Link { target } => step(&with_origin(&format!("$ORIGIN/{target}"), link)),
        _ => None,
    })
    .collect()
}
