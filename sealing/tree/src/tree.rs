//! The tree itself. Whatever is inserted, nothing in it lies below a file or a link.

use std::collections::BTreeMap;
use std::ops::Bound;

use sealcask_manifests::{Entry, EntryKind, Error, Result, TreePath, bounds};

use crate::content::{Content, Spool};

/// As many links as the kernel follows in one path.
const MAX_LINK_HOPS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    Folder { open: bool },
    File { executable: bool, content: Content },
    Link { target: String },
}

impl Node {
    pub const FOLDER: Self = Self::Folder { open: false };

    /// A file that is not executable.
    pub fn file(spool: &Spool, bytes: impl AsRef<[u8]>) -> Result<Self> {
        Ok(Self::File { executable: false, content: spool.add_bytes(bytes.as_ref())? })
    }

    pub fn link(target: impl Into<String>) -> Self {
        Self::Link { target: target.into() }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn content(&self) -> Option<&Content> {
        if let Self::File { content, .. } = self { Some(content) } else { None }
    }

    /// The node as a manifest lists it.
    pub fn kind(&self) -> EntryKind {
        match self {
            Self::Folder { open } => EntryKind::Folder { open: *open },
            Self::File { executable, content } => EntryKind::File {
                executable: *executable,
                size: content.size(),
                sha256: content.sha256(),
                blake3: content.blake3(),
            },
            Self::Link { target } => EntryKind::Link { target: target.clone() },
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree {
    nodes: BTreeMap<TreePath, Node>,
}

impl Tree {
    /// Adds `node` and any missing parent. It replaces an earlier node, unless only one of the two is a folder.
    pub fn insert(&mut self, path: TreePath, node: Node) -> Result<()> {
        if self.nodes.get(&path).is_some_and(|earlier| earlier.is_folder() != node.is_folder()) {
            return Err(Error::malformed(format!("`{path}` is both a folder and a file or link")));
        }
        let mut missing = Vec::new();
        for parent in std::iter::successors(path.parent(), TreePath::parent) {
            match self.nodes.get(&parent) {
                Some(Node::Folder { .. }) => break,
                Some(Node::Link { .. }) => {
                    return Err(Error::malformed(format!("`{path}` goes through the link `{parent}`")));
                }
                Some(Node::File { .. }) => {
                    return Err(Error::malformed(format!("`{path}` lies below the file `{parent}`")));
                }
                None => missing.push((parent, Node::FOLDER)),
            }
        }
        self.nodes.extend(missing);
        self.nodes.insert(path, node);
        bounds::check_file_count(self.nodes.len())
    }

    /// Adds each link, to its target, where nothing is yet.
    pub fn add_links(&mut self, links: impl IntoIterator<Item = (String, impl Into<String>)>) -> Result<()> {
        links.into_iter().try_for_each(|(link, target)| match self.get(&link) {
            Some(_) => Ok(()),
            None => self.insert(link.parse()?, Node::link(target)),
        })
    }

    /// Lays `other` over this tree.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        other.nodes.into_iter().try_for_each(|(path, node)| self.insert(path, node))
    }

    /// Lays each tree over those before it.
    pub fn merged(trees: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut trees = trees.into_iter();
        let first = trees.next().unwrap_or_default();
        trees.try_fold(first, |mut whole, tree| whole.merge(tree).map(|()| whole))
    }

    /// The node at exactly `path`. No link is followed.
    pub fn get(&self, path: &str) -> Option<&Node> {
        self.nodes.get(path)
    }

    /// The file or folder that the absolute `path` leads to when this tree is the root.
    pub fn resolve(&self, path: &str) -> Option<(&TreePath, &Node)> {
        let mut pending: Vec<&str> = path.rsplit('/').collect();
        let (mut reached, mut hops) = (String::new(), 0);
        while let Some(component) = pending.pop() {
            let parent_length = reached.len();
            match component {
                "" | "." => {}
                ".." => reached.truncate(reached.rfind('/').unwrap_or(0)),
                name => {
                    reached.extend(["/", name]);
                    if let Node::Link { target } = self.get(&reached)? {
                        hops += 1;
                        if hops > MAX_LINK_HOPS {
                            return None;
                        }
                        reached.truncate(if target.starts_with('/') { 0 } else { parent_length });
                        pending.extend(target.rsplit('/'));
                    }
                }
            }
        }
        self.nodes.get_key_value(reached.as_str())
    }

    /// In the manifest's order.
    pub fn iter(&self) -> impl Iterator<Item = (&TreePath, &Node)> {
        self.nodes.iter()
    }

    pub fn files(&self) -> impl Iterator<Item = (&TreePath, &Content)> {
        self.iter().filter_map(|(path, node)| Some((path, node.content()?)))
    }

    /// Everything below `folder`, at any depth.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = (&TreePath, &Node)> + use<'_> {
        // `0` is the character after `/`.
        let (first, end) = (format!("{folder}/"), format!("{folder}0"));
        self.nodes.range::<str, _>((Bound::Included(first.as_str()), Bound::Excluded(end.as_str())))
    }

    /// Removes `path` and everything below it.
    pub fn remove(&mut self, path: &str) {
        let doomed: Vec<TreePath> = self.below(path).map(|(path, _)| path.clone()).collect();
        for path in doomed.iter().map(TreePath::as_str).chain([path]) {
            self.nodes.remove(path);
        }
    }

    /// The tree as a manifest lists it.
    pub fn entries(&self) -> Vec<Entry> {
        self.iter().map(|(path, node)| Entry { path: path.clone(), kind: node.kind() }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(nodes: &[(&str, Option<&str>)]) -> Result<Tree> {
        let mut tree = Tree::default();
        for (path, target) in nodes {
            tree.insert(path.parse()?, target.map_or(Node::FOLDER, |target| Node::Link { target: target.into() }))?;
        }
        Ok(tree)
    }

    #[test]
    fn nothing_can_be_put_through_a_link_in_either_order() {
        assert!(tree(&[("/a", Some("/etc")), ("/a/b/c", None)]).unwrap_err().message().contains("through the link"));
        assert!(tree(&[("/a/b/c", None), ("/a", Some("/etc"))]).is_err());
    }

    #[test]
    fn links_resolve_within_the_tree() {
        let tree =
            tree(&[("/usr/lib/x", None), ("/lib", Some("usr/lib")), ("/a/up", Some("../../lib")), ("/o", Some("/o"))]);
        let tree = tree.unwrap();
        assert_eq!(tree.resolve("/a/up/x").unwrap().0.as_str(), "/usr/lib/x");
        assert_eq!(tree.resolve("/o"), None);
    }

    #[test]
    fn removing_a_folder_spares_its_neighbours() {
        let mut all = tree(&[("/a/b", None), ("/a-b", None), ("/a0", None)]).unwrap();
        all.remove("/a");
        assert_eq!(all, tree(&[("/a-b", None), ("/a0", None)]).unwrap());
    }
}
