//! A folder of the user's as it stands, less what tools leave in it and what may be secret.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use memchr::memmem;
use sealcask_manifests::{ByteSize, Error, IoContext, Result, TreePath};
use sealcask_places::Places;
use sealcask_tree::{Node, Spool, Tree};

use crate::private_files::{self, OwnFolders};
use crate::{Progress, Sources, local_file};

const MAX_FILES: usize = 50_000;
const MAX_NAMED: usize = 50;
const MAX_BYTES: ByteSize = ByteSize(512 << 20);
#[rustfmt::skip]
const LITTER: [&str; 19] = [
    ".DS_Store", ".claude", ".codex", ".cursor", ".gemini", ".git", ".hg", ".idea", ".mypy_cache", ".nox",
    ".pytest_cache", ".ruff_cache", ".sealcask", ".tox", ".turbo", ".vscode", ".yarn", "__pycache__", "node_modules",
];
/// As the name of a data file, less its ending.
const PRIVATE_STEMS: [&str; 6] = ["credential", "credentials", "secret", "secrets", "token", "tokens"];
/// A client's config holds other servers' secrets, and changes with each pin.
const IN_A_CLIENTS_CONFIG: [&str; 4] =
    ["\"mcpServers\"", "[mcp_servers", "\"context_servers\"", "opencode.ai/config.json"];

pub struct OwnFiles {
    /// By their names relative to the folder.
    pub files: BTreeMap<String, PathBuf>,
    /// Those that may be secrets, and links that lead to no file in the folder.
    pub left_out: Vec<String>,
}

impl OwnFiles {
    /// What `all_files` packs.
    pub fn to_pack(folder: &Path, places: &Places) -> Result<Self> {
        let mut own = Self::list(folder, places, None, |_| true)?;
        let is_hidden = |path: &Path| path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        let is_either_hidden = |name: &String, real: &mut PathBuf| {
            is_hidden(name.as_ref()) || real.strip_prefix(folder).is_ok_and(is_hidden)
        };
        own.left_out.extend(own.files.extract_if(.., is_either_hidden).map(|(name, _)| name));
        Ok(own)
    }

    /// With `ignoring_from`, the `.gitignore` files from that folder down count. `folder` has no link in it.
    pub(crate) fn list(
        folder: &Path,
        places: &Places,
        ignoring_from: Option<&Path>,
        enters: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        let (own_folders, top) = (OwnFolders::in_project(places, folder), folder.to_owned());
        let mut walker = WalkBuilder::new(ignoring_from.unwrap_or(folder));
        walker.standard_filters(false).git_ignore(ignoring_from.is_some()).require_git(false).filter_entry(
            move |entry| {
                let path = entry.path();
                top.starts_with(path)
                    || (path.starts_with(&top) && !is_litter(path) && !own_folders.hold(path) && enters(path))
            },
        );
        let (mut own, own_folders) =
            (Self { files: BTreeMap::new(), left_out: Vec::new() }, OwnFolders::in_project(places, folder));
        // A link must not lead to what the walk passes over.
        let is_in_sight =
            |real: &Path| !own_folders.hold(real) && !real.ancestors().take_while(|it| *it != folder).any(is_litter);
        for entry in walker.build() {
            let entry = entry.map_err(|cause| Error::other("cannot list the project").with("cause", cause))?;
            let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy().into_owned();
            match entry.path().canonicalize().ok().filter(|real| real.is_file() && real.starts_with(folder)) {
                _ if entry.file_type().is_some_and(|kind| kind.is_dir()) => {}
                Some(real)
                    if entry.path().to_str().is_some()
                        && (real == entry.path() || is_in_sight(&real))
                        && !is_private(&name, &real, folder)? =>
                {
                    own.files.insert(name, real);
                }
                _ => own.left_out.push(name),
            }
            if own.files.len() + own.left_out.len() > MAX_FILES {
                return Err(too_large(folder, format!("{MAX_FILES} files")));
            }
        }
        Ok(own)
    }

    pub(crate) fn read(&self, root: &TreePath, spool: &Spool) -> Result<Tree> {
        let (mut tree, mut bytes) = (Tree::default(), 0);
        for (name, path) in &self.files {
            let metadata = path.metadata().cannot("read", path)?;
            bytes += metadata.len();
            if bytes > MAX_BYTES.0 {
                return Err(too_large(path, MAX_BYTES));
            }
            let executable = metadata.permissions().mode() & 0o100 != 0;
            tree.insert(root.join(name)?, Node::File { executable, content: local_file::read(path, spool)? })?;
        }
        Ok(tree)
    }
}

/// What `all_files` packs of `folder`, below `root`.
pub(crate) fn pack(sources: &Sources, folder: &Path, root: &TreePath) -> Result<Tree> {
    let own = OwnFiles::to_pack(folder, &sources.places)?;
    let mut named = own.left_out.clone();
    named.retain(|name| !name.starts_with(".git"));
    report_left_out(
        named,
        "they are hidden, may be secrets, or are links to no file of the project",
        &*sources.progress,
    );
    own.read(root, &sources.spool)
}

pub(crate) fn report_left_out(names: Vec<String>, why: &str, progress: &dyn Progress) {
    let rest = names.len().checked_sub(MAX_NAMED + 1).map(|rest| format!(" and {} more", rest + 1)).unwrap_or_default();
    if !names.is_empty() {
        progress.warning(&format!(
            "these are left out, since {why}: {}{rest}",
            names[..names.len().min(MAX_NAMED)].join(", ")
        ));
    }
}

fn too_large(path: &Path, limit: impl std::fmt::Display) -> Error {
    Error::malformed(format!("the project is past the limit of {limit}"))
        .in_file(path)
        .help("give the server a folder of its own, without its data")
}

fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    LITTER.contains(&&*name)
        || [".egg-info", ".log", ".swp", "~"].iter().any(|ending| name.ends_with(ending))
        || path.join("pyvenv.cfg").exists()
}

fn is_private(name: &str, real: &Path, folder: &Path) -> Result<bool> {
    let is_named_so = |name: &str| {
        let file = name.rsplit('/').next().unwrap_or(name).to_lowercase();
        let is_secret_data = !private_files::is_code(&file)
            && ![".tsx", ".jsx", ".mts", ".cts"].iter().any(|ending| file.ends_with(ending))
            && (PRIVATE_STEMS.contains(&file.trim_start_matches('.').split('.').next().unwrap_or_default())
                || file.starts_with("client_secret")
                || file.ends_with("mcp.json"));
        is_secret_data || private_files::has_private_name(name)
    };
    if is_named_so(name) || is_named_so(&real.strip_prefix(folder).unwrap_or(real).to_string_lossy()) {
        return Ok(true);
    }
    if private_files::is_code(name) {
        return Ok(false);
    }
    let mut head = Vec::new();
    let file = std::fs::File::open(real).cannot("read", real)?;
    std::io::Read::read_to_end(&mut std::io::Read::take(file, private_files::MAX_KEY_BYTES + 1), &mut head)
        .cannot("read", real)?;
    let may_be_config =
        [".json", ".jsonc", ".toml"].iter().any(|it| name.ends_with(it)) && !name.ends_with("package.json");
    Ok(private_files::starts_privately(name, &head)
        || may_be_config && IN_A_CLIENTS_CONFIG.iter().any(|sign| memmem::find(&head, sign.as_bytes()).is_some()))
}
