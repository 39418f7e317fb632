//! Writing a tree out, for a step that runs on it in the jail.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rayon::prelude::*;
use sealcask_manifests::{IoContext, Result};

use crate::{Node, Tree};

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
