//! `shell = true`: bash and its tools, which come as `programs` do, at the paths where scripts look for them.

use memchr::memmem;
use sealcask_manifests::programs::SHELL;
use sealcask_manifests::{Error, Result};
use sealcask_tree::{Node, Spool, Tree};

use crate::programs::{BIN, PREFIX};

const START_UP_FILES: [&str; 5] =
    ["~/.bashrc\0", "~/.bash_profile\0", "~/.bash_login\0", "~/.profile\0", "~/.bash_logout\0"];

pub(crate) fn program() -> String {
    format!("{PREFIX}/bin/{SHELL}")
}

/// `tree` holds the programs already.
pub(crate) fn add_to(tree: &mut Tree, spool: &Spool) -> Result<()> {
    let program = program();
    let missing = || Error::malformed("the lock has no shell").help("run `sealcask lock --update`");
    let mut bytes = tree.get(&program).and_then(Node::content).ok_or_else(missing)?.bytes()?;
    // The server can write to its home, and bash would run these at a later launch. No flag or variable stops all of
    // them, so it is made to look in `/`, which is read-only.
    for file in START_UP_FILES {
        Vec::from_iter(memmem::find_iter(&bytes, file)).into_iter().for_each(|tilde| bytes[tilde] = b'/');
    }
    tree.insert(program.parse()?, Node::File { executable: true, content: spool.add_bytes(&bytes)? })?;
    tree.add_links([(format!("{BIN}/sh"), program)])?;
    let names = Vec::from_iter(tree.below(BIN).map(|(path, _)| path.file_name().to_owned()));
    let links = |folder| names.iter().map(move |name| (format!("{folder}/{name}"), format!("{BIN}/{name}")));
    tree.add_links(["/bin", "/usr/bin"].into_iter().flat_map(links))
}
