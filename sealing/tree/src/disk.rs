//! Writing a tree out for a step that runs on it in the jail, and reading back what the step made.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rayon::prelude::*;
use sealcask_manifests::{Error, IoContext, Result, TreePath};

use crate::{Node, Spool, Tree};

impl Tree {
    /// Writes the tree into `root`, which must be an empty folder. Modes do not depend on the umask.
    pub fn write_to(&self, root: &Path) -> Result<()> {
        let (folders, others): (Vec<_>, Vec<_>) =
            self.iter().map(|(path, node)| (root.join(path.relative()), node)).partition(|(_, node)| node.is_folder());
        folders.iter().try_for_each(|(path, node)| write_node(path, node).cannot("write", path))?;
        others.par_iter().try_for_each(|(path, node)| write_node(path, node).cannot("write", path))
    }
}

fn write_node(path: &Path, node: &Node) -> io::Result<()> {
    let mode = Permissions::from_mode(node.kind().mode());
    match node {
        Node::Folder { .. } => fs::create_dir(path).and_then(|()| fs::set_permissions(path, mode)),
        Node::File { content, .. } => {
            let mut file = File::create_new(path)?;
            let buffer_bytes = content.size().clamp(1, 1 << 20) as usize;
            io::copy(&mut BufReader::with_capacity(buffer_bytes, content.reader()), &mut file)?;
            file.set_permissions(mode)
        }
        Node::Link { target } => symlink(target, path),
    }
}

/// Reads `folder`, which nothing writes to any more, as a tree at `at`. No link is followed.
pub fn read_folder(folder: &Path, at: &TreePath, spool: &Spool) -> Result<Tree> {
    let mut tree = Tree::default();
    let mut pending = vec![(folder.to_owned(), at.clone())];
    while let Some((on_disk, path)) = pending.pop() {
        let node = read_node(&on_disk, &path, spool)?;
        if node.is_folder() {
            for child in fs::read_dir(&on_disk).cannot("read", &on_disk)? {
                let child = child.cannot("read", &on_disk)?;
                pending.push((child.path(), path.join(utf8(child.file_name().as_ref(), &path)?)?));
            }
        }
        tree.insert(path, node)?;
    }
    Ok(tree)
}

fn read_node(on_disk: &Path, path: &TreePath, spool: &Spool) -> Result<Node> {
    let metadata = on_disk.symlink_metadata().cannot("read", on_disk)?;
    if metadata.is_dir() {
        Ok(Node::FOLDER)
    } else if metadata.is_symlink() {
        let target = fs::read_link(on_disk).cannot("read", on_disk)?;
        Ok(Node::Link { target: utf8(&target, path)?.to_owned() })
    } else if metadata.is_file() {
        let content = spool.add(File::open(on_disk).cannot("read", on_disk)?, metadata.len())?;
        Ok(Node::File { executable: metadata.permissions().mode() & 0o100 != 0, content })
    } else {
        Err(Error::malformed(format!("`{path}` is a device, a pipe or another special file")))
    }
}

fn utf8<'a>(name: &'a Path, found_at: &TreePath) -> Result<&'a str> {
    name.to_str().ok_or_else(|| Error::malformed(format!("the name `{}` at `{found_at}` is not UTF-8", name.display())))
}
