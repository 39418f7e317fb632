//! A spec's `writable` paths: links from the app into the server's home.

use sealcask_manifests::layout::{APP, HOME, SEEDS};
use sealcask_manifests::{Error, Result, Spec, TreePath};
use sealcask_tree::{Node, Tree};

#[rustfmt::skip]
const CODE_ENDINGS: [&str; 12] =
    [".js", ".mjs", ".cjs", ".ts", ".node", ".wasm", ".py", ".pyc", ".pth", ".so", "/package.json", "/node_modules"];

/// What a package ships in such a folder moves aside, and the jail links to it from the home.
pub(crate) fn add_links(tree: &mut Tree, spec: &Spec) -> Result<()> {
    for writable in &spec.permissions.writable {
        let advice =
            "`writable` may name new paths and folders of data, so that no code that was signed can be replaced";
        let link = writable.link();
        if let Some(packed) = tree.get(link.as_str()) {
            let seeds: Vec<(TreePath, Node)> =
                tree.below(link.as_str()).map(|(path, node)| (path.clone(), node.clone())).collect();
            if !writable.is_folder() || !packed.is_folder() || seeds.iter().any(|(path, node)| !is_data(path, node)) {
                return Err(
                    Error::malformed(format!("the writable path `{writable}` is packed in the app")).help(advice)
                );
            }
            tree.remove(link.as_str());
            for (path, node) in seeds {
                tree.insert(format!("{SEEDS}/{}", path.below(APP).unwrap_or_default()).parse()?, node)?;
            }
        }
        tree.insert(link.clone(), Node::link(format!("{HOME}/{}", writable.in_home())))
            .map_err(|error| error.help(advice))?;
    }
    Ok(())
}

fn is_data(path: &TreePath, node: &Node) -> bool {
    let is_plain = node.is_folder() || matches!(node, Node::File { executable: false, .. });
    is_plain && !CODE_ENDINGS.iter().any(|ending| path.as_str().ends_with(ending))
}
