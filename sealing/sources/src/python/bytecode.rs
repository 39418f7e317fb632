//! Compiling a tree's Python files with the bundled interpreter, in the jail.

use rayon::prelude::*;
use sealcask_jail::{Scratch, Step};
use sealcask_manifests::{Error, Result, TreePath};
use sealcask_tree::{Content, Node, Spool, Tree};

use super::target::Target;

const COMPILER: &str = include_str!("compile.py");
const BATCH_BYTES: u64 = 2 << 20;
/// A larger file is generated data, and compiling it could take more memory than the machine has.
const MAX_SOURCE_BYTES: u64 = 16 << 20;

type Batch<'a> = Vec<(&'a TreePath, &'a Content)>;

/// The `__pycache__` files for the modules of `tree`. `root` holds the interpreter, and none of the app:
/// sources reach it as data on stdin, so no `.pth` file or module of a package can run.
pub(super) fn compile(tree: &Tree, root: &Scratch, target: &Target, spool: &Spool) -> Result<Tree> {
    let compile = |batch: &Batch<'_>| compile_batch(batch, root, target, spool);
    Tree::merged(batches(tree).par_iter().map(compile).collect::<Result<Vec<_>>>()?)
}

/// What a process compiled earlier shows in what it writes (marshal marks interned strings), so each batch has a
/// process of its own, and the tree alone decides the batches, not the number of cores.
fn batches(tree: &Tree) -> Vec<Batch<'_>> {
    let (mut batches, mut room): (Vec<Batch<'_>>, u64) = (Vec::new(), 0);
    for (path, content) in
        tree.files().filter(|(path, file)| path.as_str().ends_with(".py") && file.size() <= MAX_SOURCE_BYTES)
    {
        match batches.last_mut() {
            Some(batch) if room > 0 => batch.push((path, content)),
            _ => {
                batches.push(vec![(path, content)]);
                room = BATCH_BYTES;
            }
        }
        room = room.saturating_sub(content.size());
    }
    batches
}

fn compile_batch(batch: &Batch<'_>, root: &Scratch, target: &Target, spool: &Spool) -> Result<Tree> {
    let mut input = Vec::new();
    for (path, content) in batch {
        for item in [path.as_str().as_bytes(), &content.bytes()?] {
            input.extend((item.len() as u32).to_le_bytes());
            input.extend(item);
        }
    }
    // Not `-I`, which would ignore the hash seed. The environment holds nothing else for Python.
    let output = Step::new(root, [&target.interpreter(), "-S", "-s", "-B", "-W", "ignore", "-c", COMPILER])
        .env("PYTHONHASHSEED", "0")
        // The compiler folds constants with libm, whose last bit can depend on the CPU's instructions.
        .env("GLIBC_TUNABLES", "glibc.cpu.hwcaps=-FMA,-FMA4,-AVX2")
        .stdin(input)
        .run()?;
    let failed = || {
        Error::other("the bundled Python cannot compile bytecode")
            .with("status", output.status)
            .with("stderr", String::from_utf8_lossy(&output.stderr))
    };
    if !output.status.success() {
        return Err(failed());
    }

    let (mut tree, mut rest) = (Tree::default(), output.stdout.as_slice());
    for (path, _) in batch {
        let (length, after) = rest.split_first_chunk().ok_or_else(failed)?;
        let (compiled, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(failed)?;
        rest = after;
        if let Some(path) = cache_path(path, target).filter(|_| !compiled.is_empty()) {
            tree.insert(path, Node::file(spool, compiled)?)?;
        }
    }
    Ok(tree)
}

/// `None` where the name would be too long.
fn cache_path(source: &TreePath, target: &Target) -> Option<TreePath> {
    let stem = source.file_name().strip_suffix(".py")?;
    source.parent()?.join(&format!("__pycache__/{stem}.cpython-3{}.pyc", target.minor())).ok()
}
